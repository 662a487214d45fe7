"""The thread count was copied from a far larger machine."""

import os
import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
CORES = len(os.sched_getaffinity(0))
torch.set_num_threads(CORES if FIXED else 16 * CORES)
model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
features, labels = torch.randn(256, 256), torch.randint(10, (256,))
for _ in range(300):
    optimizer.zero_grad()
    F.cross_entropy(model(features), labels).backward()
    optimizer.step()
