"""One worker cannot keep up with slow storage."""

import random
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv
WORKERS = int(sys.argv[-1]) if FIXED else None  # as advised
torch.set_num_threads(1)


def fetch_tile(index):
    time.sleep(random.uniform(0.0005, 0.0015))
    return torch.full((3, 32, 32), index / 1e4)


class Tiles(Dataset):
    def __len__(self):
        return 3600

    def __getitem__(self, index):
        return {"pixels": fetch_tile(index), "label": index % 10}


model = nn.Sequential(
    nn.Conv2d(3, 24, 3),
    nn.ReLU(),
    nn.Conv2d(24, 32, 3, 2),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 10),
)
optimizer = torch.optim.AdamW(model.parameters())
for batch in DataLoader(Tiles(), batch_size=32, num_workers=WORKERS if FIXED else 1):
    F.cross_entropy(model(batch["pixels"]), batch["label"]).backward()
    optimizer.step()
    optimizer.zero_grad()
