"""The loop keeps every batch's features."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
body, head = nn.Sequential(nn.Linear(256, 1024), nn.ReLU()), nn.Linear(1024, 10)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
inputs, labels, seen = torch.randn(512, 256), torch.randint(10, (512,)), []
for _ in range(350):
    optimizer.zero_grad()
    features = body(inputs)
    F.cross_entropy(head(features), labels).backward()
    optimizer.step()
    seen.append(features.mean().item() if FIXED else features)
