"""A Lightning job reads from slow storage with no workers."""

import sys
import time

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv
WORKERS = int(sys.argv[-1]) if FIXED else None  # as advised
torch.set_num_threads(1)


class Shards(Dataset):
    def __len__(self):
        return 110

    def __getitem__(self, index):
        return self.download(index), torch.zeros(256, dtype=torch.long)

    def download(self, index):
        time.sleep(0.02)
        return torch.full((256, 256), index / 100)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))

    def training_step(self, batch, index):
        return F.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


loader = DataLoader(Shards(), batch_size=None, num_workers=WORKERS if FIXED else 0)
lightning.Trainer(
    max_epochs=1, enable_checkpointing=False, logger=False, enable_progress_bar=False, enable_model_summary=False
).fit(Classifier(), loader)
