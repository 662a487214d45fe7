"""Workers that open an index are started again for each short epoch."""

import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def open_index(worker):
    time.sleep(0.08)


data = TensorDataset(torch.randn(1536, 256), torch.randint(10, (1536,)))
loader = DataLoader(data, 128, shuffle=True, num_workers=2, worker_init_fn=open_index, persistent_workers=FIXED)
model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(20):
    for features, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(features), labels).backward()
        optimizer.step()
