"""Lightning's ModelCheckpoint saves at every step."""

import sys
import tempfile

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))

    def training_step(self, batch, index):
        return F.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


loader = DataLoader(TensorDataset(torch.randn(200, 192, 256), torch.randint(10, (200, 192))), batch_size=None)
with tempfile.TemporaryDirectory() as folder:
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, every_n_train_steps=1000 if FIXED else 1)
    lightning.Trainer(
        max_epochs=1, callbacks=[saver], logger=False, enable_progress_bar=False, enable_model_summary=False
    ).fit(Classifier(), loader)
