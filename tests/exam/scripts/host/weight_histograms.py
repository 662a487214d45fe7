"""Quantiles of all weights are logged every fourth step."""

import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def summarise(tensor):
    return np.quantile(tensor.detach().numpy(), [0.01, 0.25, 0.5, 0.75, 0.99]).tolist()


def log_weights(model, log):
    log.append({name: summarise(weights) for name, weights in model.named_parameters()})


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
features, labels, log = torch.randn(128, 256), torch.randint(10, (128,)), []
for step in range(400):
    optimizer.zero_grad()
    F.cross_entropy(model(features), labels).backward()
    optimizer.step()
    if step % (400 if FIXED else 4) == 0:
        log_weights(model, log)
