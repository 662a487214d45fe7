"""Records come from slow storage, with no workers."""

import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv
WORKERS = int(sys.argv[-1]) if FIXED else None  # as advised


class Store:
    def read(self, key):
        time.sleep(0.0012)
        return np.full(256, key % 7, np.float32)


class Records(Dataset):
    store = Store()

    def __len__(self):
        return 1600

    def __getitem__(self, key):
        return self.store.read(key), key % 10


def train(epochs):
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(Records(), 32, num_workers=WORKERS if FIXED else 0, persistent_workers=FIXED)
    for _ in range(epochs):
        for features, labels in loader:
            loss = F.cross_entropy(model(features), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


if __name__ == "__main__":
    torch.set_num_threads(1)
    train(epochs=2)
