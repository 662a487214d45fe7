"""A plain generator tokenizes each batch as it is needed."""

import random
import re
import sys
import zlib

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
random.seed(0)
WORDS = ["".join(random.choices("abcdefgh", k=6)) for _ in range(2000)]
TEXTS = [" ".join(random.choices(WORDS, k=400)) for _ in range(128)]


def tokenize(text):
    pieces = [word[i : i + 3] for word in re.findall(r"\w+", text) for i in (0, 1, 2, 3)]
    return [zlib.crc32(piece.encode()) % 4096 for piece in pieces][:64]


READY = [tokenize(text) for text in TEXTS] if FIXED else None


def batches(count):
    for step in range(count):
        chosen = [(step * 32 + i) % len(TEXTS) for i in range(32)]
        yield torch.tensor([READY[i] if FIXED else tokenize(TEXTS[i]) for i in chosen])


model = nn.Sequential(
    nn.Embedding(4096, 96), nn.TransformerEncoderLayer(96, 4, 192, 0, batch_first=True), nn.Linear(96, 1)
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for tokens in batches(150):
    loss = model(tokens).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
