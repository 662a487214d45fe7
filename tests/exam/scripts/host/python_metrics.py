"""A ranking metric is worked out in Python at each step."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def area_under_curve(scores, labels):
    positives = [score for score, label in zip(scores, labels) if label]
    negatives = [score for score, label in zip(scores, labels) if not label]
    wins = sum(p > n for p in positives for n in negatives)
    return wins / max(len(positives) * len(negatives), 1)


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.history = []

    def step(self, features, labels):
        scores = self.model(features)[:, 0]
        F.binary_cross_entropy_with_logits(scores, labels).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        if not FIXED:
            self.history.append(area_under_curve(scores.tolist(), labels.tolist()))


trainer = Trainer()
features, labels = torch.randn(1200, 64), torch.randint(2, (1200,)).float()
for _ in range(180):
    trainer.step(features, labels)
