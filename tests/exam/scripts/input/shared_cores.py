"""Images are decoded in the training process, which computes on every core."""

import sys
import zlib

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv


def decode(blob):
    pixels = np.frombuffer(zlib.decompress(blob), np.uint8).reshape(3, 128, 128).astype(np.float32)
    for _ in range(2):
        pixels = (pixels[:, ::2, ::2] + pixels[:, 1::2, ::2] + pixels[:, ::2, 1::2] + pixels[:, 1::2, 1::2]) / 4
    return pixels / 255


class Images(Dataset):
    def __init__(self):
        noise = np.random.default_rng(0)
        self.blobs = [zlib.compress(noise.integers(0, 32, 3 * 128 * 128, np.uint8).tobytes()) for _ in range(50)]
        self.ready = [decode(blob) for blob in self.blobs] if FIXED else None

    def __len__(self):
        return 48 * 130

    def __getitem__(self, index):
        return torch.from_numpy(self.ready[index % 50] if FIXED else decode(self.blobs[index % 50])), index % 10


model = nn.Sequential(
    nn.Conv2d(3, 24, 3),
    nn.ReLU(),
    nn.Conv2d(24, 32, 3, 2),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 10),
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for images, labels in DataLoader(Images(), batch_size=48, shuffle=True):
    optimizer.zero_grad()
    F.cross_entropy(model(images), labels).backward()
    optimizer.step()
