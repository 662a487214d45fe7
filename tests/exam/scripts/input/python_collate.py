"""The collate function pads sequences element by element."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

FIXED = "--fixed" in sys.argv
WORKERS = int(sys.argv[-1]) if FIXED else None  # as advised
torch.set_num_threads(1)


def pad_batch(rows):
    padded = torch.zeros(len(rows), 80, 16)
    for i, row in enumerate(rows):
        for j in range(len(row)):
            padded[i, j] = row[j]
    return padded


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 192), nn.GELU(), nn.Linear(192, 192), nn.GELU(), nn.Linear(192, 1))

    def forward(self, batch):
        return self.layers(batch).mean()


def main():
    rows = [torch.randn(40 + i % 40, 16) for i in range(600)] * 12
    model = Tagger()
    optimizer = torch.optim.RMSprop(model.parameters())
    for batch in DataLoader(rows, 48, collate_fn=pad_batch, num_workers=WORKERS if FIXED else 0):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()


main()
