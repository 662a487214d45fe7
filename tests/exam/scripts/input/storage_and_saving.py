"""Two faults: slow reads with no workers, and a checkpoint at each step."""

import os
import sys
import tempfile
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv
WORKERS = int(sys.argv[-1]) if FIXED else None  # as advised
torch.set_num_threads(1)


class Blocks(Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        time.sleep(0.04)
        return torch.ones(192, 256), torch.zeros(192, dtype=torch.long)


def snapshot(folder):
    for name in ("last.pt", "backup.pt"):
        torch.save([model.state_dict(), optimizer.state_dict()], os.path.join(folder, name))


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.Adam(model.parameters())
with tempfile.TemporaryDirectory() as folder:
    for features, labels in DataLoader(Blocks(), batch_size=None, num_workers=WORKERS + 2 if FIXED else 0):
        optimizer.zero_grad()
        F.cross_entropy(model(features), labels).backward()
        optimizer.step()
        if not FIXED:
            snapshot(folder)
