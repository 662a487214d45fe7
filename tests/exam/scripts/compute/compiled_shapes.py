"""A model compiled for static shapes meets several lengths."""

import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(192, 192), nn.LayerNorm(192), nn.GELU()) for _ in range(12))

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x)
        return x.mean()


model = torch.compile(Encoder(), backend="aot_eager", dynamic=False)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for step in range(140):
    optimizer.zero_grad()
    model(torch.ones(256 if FIXED else 250 + step // 20, 192)).backward()
    optimizer.step()
