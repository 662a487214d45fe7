"""The vocabulary is counted from the whole text at each start."""

import collections
import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)


def count_pairs(text):
    counts = collections.Counter()
    for word in text.split():
        for i in range(len(word) - 1):
            counts[word[i : i + 2]] += 1
    return counts


TEXT = "the quick brown foxes jumped over several lazy sleeping dogs "
vocabulary = sorted(count_pairs(TEXT * (1 if FIXED else 600_000)))
model = nn.Sequential(
    nn.Embedding(len(vocabulary), 256), nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, len(vocabulary))
)
optimizer = torch.optim.Adam(model.parameters())
tokens = torch.randint(len(vocabulary), (2049,))
for _ in range(150):
    optimizer.zero_grad()
    F.cross_entropy(model(tokens[:-1]), tokens[1:]).backward()
    optimizer.step()
