"""Two faults: a slow logger, and a collection every eighth step."""

import gc
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def send_to_dashboard(loss):
    time.sleep(0.02)


def tidy_up():
    gc.collect()


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
features, labels = torch.randn(384, 256), torch.randint(10, (384,))
for step in range(96):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(features), labels)
    loss.backward()
    optimizer.step()
    if not FIXED:
        send_to_dashboard(loss.item())
    if step % 8 == 4 and not FIXED:
        tidy_up()
