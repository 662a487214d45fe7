"""Sequences of uneven length, accumulation, clipping and a schedule."""

import random

import torch
import torch.nn.functional as F
from torch import nn

random.seed(0)
model = nn.Sequential(
    nn.Embedding(1000, 128),
    *[nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(2)],
    nn.Linear(128, 1000),
)
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)
for _ in range(60):
    for _ in range(2):
        tokens = torch.randint(1000, (16, random.randint(16, 96)))
        F.cross_entropy(model(tokens).transpose(1, 2), tokens).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
