"""A small image classifier whose loader decodes in the training process. Try --workers 2 afterwards."""

from __future__ import annotations

import argparse
import random
import zlib

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIDE = 32


def decode(blob: bytes) -> torch.Tensor:
    pixels = bytearray(zlib.decompress(blob))
    for index in range(1, len(pixels)):
        pixels[index] = (pixels[index] + pixels[index - 1]) % 256
    return torch.frombuffer(pixels, dtype=torch.uint8).view(3, SIDE, SIDE) / 255


class Images(Dataset):
    """Dark and bright noise, stored as compressed differences between neighbouring pixels."""

    def __init__(self, count: int) -> None:
        generator = random.Random(0)
        self.count = count
        self.blobs = []
        for index in range(16):
            pixels = [generator.randrange(128) + 100 * (index % 2) for _ in range(3 * SIDE * SIDE)]
            self.blobs.append(zlib.compress(bytes((b - a) % 256 for a, b in zip([0, *pixels], pixels))))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return decode(self.blobs[index % 16]), index % 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=0)
    workers = parser.parse_args().workers
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(Images(6400), batch_size=64, shuffle=True, num_workers=workers)
    for epoch in range(2):
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
