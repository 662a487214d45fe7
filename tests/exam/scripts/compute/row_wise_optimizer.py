"""A home-made optimizer normalises each row of a gradient by itself."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


class Normalised(torch.optim.Optimizer):
    def __init__(self, weights):
        super().__init__(weights, {"lr": 1e-3})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weights in group["params"]:
                if FIXED or weights.ndim == 1:
                    weights.addcdiv_(weights.grad, weights.grad.norm(dim=-1, keepdim=True) + 1e-8, value=-group["lr"])
                    continue
                for row, gradient in zip(weights, weights.grad):
                    row -= group["lr"] * gradient / (gradient.norm() + 1e-8)


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = Normalised(model.parameters())
features, labels = torch.randn(256, 256), torch.randint(10, (256,))
for _ in range(150):
    optimizer.zero_grad()
    F.cross_entropy(model(features), labels).backward()
    optimizer.step()
