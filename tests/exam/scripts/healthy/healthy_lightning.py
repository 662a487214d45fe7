"""Lightning, with its checkpoint after each epoch."""

import tempfile

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))

    def training_step(self, batch, index):
        return F.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


loader = DataLoader(TensorDataset(torch.randn(100, 512, 256), torch.randint(10, (100, 512))), batch_size=None)
with tempfile.TemporaryDirectory() as folder:
    lightning.Trainer(
        default_root_dir=folder, max_epochs=3, logger=False, enable_progress_bar=False, enable_model_summary=False
    ).fit(Classifier(), loader)
