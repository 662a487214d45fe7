"""Two models and two optimizers, with small batches."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
generator = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 784), nn.Tanh())
critic = nn.Sequential(nn.Linear(784, 512), nn.LeakyReLU(), nn.Linear(512, 1))
generating, judging = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
for (real,) in DataLoader(TensorDataset(torch.rand(64 * 300, 784)), 64, shuffle=True):
    fake = generator(torch.randn(len(real), 64))
    judging.zero_grad()
    (F.softplus(critic(fake.detach())).mean() + F.softplus(-critic(real)).mean()).backward()
    judging.step()
    generating.zero_grad()
    F.softplus(-critic(fake)).mean().backward()
    generating.step()
