"""The loop collects garbage every other step, to be on the safe side."""

import gc
import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def free_memory():
    gc.collect()


model = nn.Sequential(
    nn.Conv2d(3, 24, 3),
    nn.ReLU(),
    nn.Conv2d(24, 32, 3, 2),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 10),
)
optimizer = torch.optim.Adam(model.parameters())
images, labels = torch.randn(96, 3, 32, 32), torch.randint(10, (96,))
for step in range(70):
    optimizer.zero_grad()
    F.cross_entropy(model(images), labels).backward()
    optimizer.step()
    if step % 2 and not FIXED:
        free_memory()
