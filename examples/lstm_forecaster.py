"""An LSTM that forecasts an hourly series, with two common faults. Each flag mends one; see docs/tutorial.md."""

from __future__ import annotations

import argparse
import statistics
from typing import Iterator

import torch
from torch import nn

HISTORY, HORIZON, BATCH = 48, 12, 32


def make_series(hours: int) -> torch.Tensor:
    time = torch.arange(hours) * 2 * torch.pi
    return 20 + 5 * torch.sin(time / 24) + 3 * torch.sin(time / 168) + 0.3 * torch.randn(hours)


def standardise(series: torch.Tensor) -> torch.Tensor:
    return (series - series.median()) / series.std()


def windows(series: torch.Tensor, steps: int, scales_once: bool) -> Iterator[torch.Tensor]:
    scaled = standardise(series)
    for _ in range(steps):
        starts = torch.randint(len(series) - HISTORY - HORIZON, (BATCH,)).tolist()
        yield torch.stack([(scaled if scales_once else standardise(series))[at:][: HISTORY + HORIZON] for at in starts])


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 64, batch_first=True)
        self.head = nn.Linear(64, HORIZON)

    def forward(self, history: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(history.unsqueeze(-1))
        return self.head(states[:, -1])


def typical_error(errors: list[float]) -> float:
    return statistics.median(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale-once", action="store_true", help="standardise the series before the loop")
    parser.add_argument("--recent-errors", action="store_true", help="sum up the last batch's errors, not all so far")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Forecaster()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    errors: list[float] = []
    for batch in windows(make_series(5 * 365 * 24), options.steps, options.scale_once):
        error = (model(batch[:, :HISTORY]) - batch[:, HISTORY:]).abs()
        optimizer.zero_grad()
        error.mean().backward()
        optimizer.step()
        errors += error.flatten().tolist()
        progress = typical_error(errors[-error.numel() :] if options.recent_errors else errors)
    print(f"loss {error.mean().item():.4f}, typical error {progress:.4f}")


if __name__ == "__main__":
    main()
