"""A running median is taken over all that came before."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def running_median(history):
    return sorted(history)[len(history) // 2]


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
labels, history = torch.randint(10, (256,)), []
features = torch.randn(256, 256)
for _ in range(250):
    optimizer.zero_grad()
    losses = F.cross_entropy(model(features), labels, reduction="none")
    losses.mean().backward()
    optimizer.step()
    history += losses.tolist() * 2
    running_median(history[-512:] if FIXED else history)
