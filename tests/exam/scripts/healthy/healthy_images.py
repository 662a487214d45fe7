"""A CNN with a worker, and validation and a checkpoint after each epoch."""

import os
import tempfile

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)


def make_loader(size, **options):
    return DataLoader(TensorDataset(torch.randn(size, 3, 32, 32), torch.randint(10, (size,))), 64, **options)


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
training, held_out = make_loader(3840, shuffle=True, num_workers=1, persistent_workers=True), make_loader(960)
with tempfile.TemporaryDirectory() as folder:
    for _ in range(3):
        model.train()
        for images, labels in training:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            print(sum(F.cross_entropy(model(images), labels).item() for images, labels in held_out))
        torch.save(model.state_dict(), os.path.join(folder, "model.pt"))
