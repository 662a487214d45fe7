"""Each step waits for a tracking server, on as many threads as PyTorch likes."""

import json
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FIXED = "--fixed" in sys.argv


def post_metrics(values):
    json.dumps(values)
    time.sleep(0.012)


model = nn.Sequential(
    nn.Conv2d(3, 24, 3),
    nn.ReLU(),
    nn.Conv2d(24, 32, 3, 2),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 10),
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = TensorDataset(torch.randn(3840, 3, 32, 32), torch.randint(10, (3840,)))
for epoch in range(3):
    for step, (images, labels) in enumerate(DataLoader(data, 64, shuffle=True)):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        if not FIXED or step == 0:
            post_metrics({"epoch": epoch, "loss": loss.item()})
