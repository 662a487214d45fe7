"""Plain Adam updates a wide model after each small batch."""

import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
model = nn.Sequential(*[layer for _ in range(4) for layer in (nn.Linear(1024, 1024), nn.Tanh())])
optimizer = torch.optim.AdamW(model.parameters(), fused=FIXED or None)
features = torch.randn(8, 1024)
for _ in range(220):
    optimizer.zero_grad()
    model(features).square().mean().backward()
    optimizer.step()
