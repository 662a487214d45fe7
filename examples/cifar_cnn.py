"""A CNN on CIFAR-sized images, with three common faults. Each flag mends one; see docs/tutorial.md."""

from __future__ import annotations

import argparse
import os
import tempfile

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CLASSES, SIDE, BATCH = 10, 32, 64


def normalise_each_pixel(image: torch.Tensor) -> torch.Tensor:
    return torch.tensor([[[(value - 128) / 64 for value in row] for row in plane] for plane in image.tolist()])


def normalise(image: torch.Tensor) -> torch.Tensor:
    return (image.float() - 128) / 64


class Images(Dataset):
    """A pattern for each class under noise, so that nothing needs to be downloaded."""

    def __init__(self, count: int, is_vectorised: bool) -> None:
        patterns = torch.randint(64, (CLASSES, 3, SIDE, SIDE), dtype=torch.uint8)
        self.labels = torch.randint(CLASSES, (count,))
        self.images = patterns[self.labels] + torch.randint(192, (count, 3, SIDE, SIDE), dtype=torch.uint8)
        self.transform = normalise if is_vectorised else normalise_each_pixel

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.transform(self.images[index]), self.labels[index]


def make_model() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 8 * 8, 64), nn.ReLU(), nn.Linear(64, CLASSES)),
    )


def log_weights(model: nn.Module, path: str) -> None:
    with open(path, "a") as log:
        for name, weights in model.named_parameters():
            print(name, weights.detach().quantile(torch.tensor([0.05, 0.5, 0.95])).tolist(), file=log)


@torch.no_grad()
def validate(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    model.eval()
    guesses = torch.cat([model(batch).argmax(1) for batch in images.split(BATCH)])
    model.train()
    return float((guesses == labels).float().mean())


def train(options: argparse.Namespace, folder: str) -> None:
    data = Images((options.steps + 16) * BATCH, options.vectorised)
    held_out = normalise(data.images[-16 * BATCH :]), data.labels[-16 * BATCH :]
    loader = DataLoader(data, batch_size=BATCH, sampler=range(options.steps * BATCH))
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step, (images, labels) in enumerate(loader, 1):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % options.log_every == 0:
            log_weights(model, os.path.join(folder, "weights.log"))
        if step % options.validate_every == 0:
            accuracy = validate(model, *held_out)
            if step % 100 == 0:
                print(f"step {step}: loss {loss.item():.4f}, accuracy {accuracy:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectorised", action="store_true", help="normalise whole images at once")
    parser.add_argument("--log-every", type=int, default=1, metavar="STEPS")
    parser.add_argument("--validate-every", type=int, default=5, metavar="STEPS")
    parser.add_argument("--steps", type=int, default=200)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        train(parser.parse_args(), folder)


if __name__ == "__main__":
    main()
