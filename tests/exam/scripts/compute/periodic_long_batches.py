"""Every tenth batch is far longer than the rest."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
features, labels = torch.randn(2048, 256), torch.randint(10, (2048,))
for step in range(300):
    rows = 2048 if step % 10 == 9 and not FIXED else 128
    optimizer.zero_grad()
    F.cross_entropy(model(features[:rows]), labels[:rows]).backward()
    optimizer.step()
