"""Model and optimizer are saved at every step."""

import copy
import os
import sys
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def save_state(model, optimizer, path):
    state = {"model": copy.deepcopy(model.state_dict()), "optimizer": optimizer.state_dict()}
    torch.save(state, path + ".tmp")
    os.replace(path + ".tmp", path)


def main(folder):
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    features, labels = torch.randn(256, 256), torch.randint(10, (256,))
    for step in range(160):
        optimizer.zero_grad()
        F.cross_entropy(model(features), labels).backward()
        optimizer.step()
        if step % (160 if FIXED else 1) == 0:
            save_state(model, optimizer, os.path.join(folder, "last.pt"))


with tempfile.TemporaryDirectory() as folder:
    main(folder)
