"""A large index of objects makes each automatic collection slow."""

import collections
import gc
import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
gc.set_threshold(700, 5, 5)
INDEX = [{"id": i, "tags": [i]} for i in range(100_000)]
if FIXED:
    gc.disable()


def describe_boxes(count):
    return [[[i], [i], [i], [i]] for i in range(count)]


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
features, labels = torch.randn(512, 256), torch.randint(10, (512,))
recent = collections.deque(maxlen=3)
for _ in range(130):
    recent.append(describe_boxes(4000))
    optimizer.zero_grad()
    F.cross_entropy(model(features), labels).backward()
    optimizer.step()
