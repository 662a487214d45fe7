"""Both cores make spectrograms, so more workers cannot help."""

import os
import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def spectrogram(wave):
    frames = np.lib.stride_tricks.sliding_window_view(wave, 512)[::48] * np.hanning(512)
    return np.log1p(np.abs(np.fft.rfft(frames))[:, :256].mean(0)).astype(np.float32)


class Clips(Dataset):
    def __init__(self):
        self.waves = np.random.default_rng(0).normal(size=(32, 16000))
        self.ready = [spectrogram(wave) for wave in self.waves] if FIXED else None

    def __len__(self):
        return 64 * 110

    def __getitem__(self, index):
        return self.ready[index % 32] if FIXED else spectrogram(self.waves[index % 32]), index % 10


model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
optimizer = torch.optim.Adam(model.parameters())
for features, labels in DataLoader(Clips(), 64, num_workers=len(os.sched_getaffinity(0))):
    optimizer.zero_grad()
    F.cross_entropy(model(features), labels).backward()
    optimizer.step()
