"""How much default recording slows a PyTorch loop of 20 ms steps. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import random
import statistics
import tempfile
import time
from typing import Iterator

import stepscope
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEP_SECONDS, BLOCK, SETTLING, WIDTH = 0.020, 20, 3, 512


class Job:
    def __init__(self, batch_size: int) -> None:
        layers = [layer for _ in range(6) for layer in (nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU())]
        self.model = nn.Sequential(*layers, nn.Linear(WIDTH, 10))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0)
        steps = SETTLING + BLOCK
        data = TensorDataset(torch.randn(steps, batch_size, WIDTH), torch.randint(10, (steps, batch_size)))
        self.loader = DataLoader(data, batch_size=None)

    def time_block(self) -> float:
        """Seconds for each step, after the first few."""
        criterion, start = nn.CrossEntropyLoss(), 0.0
        for step, (inputs, labels) in enumerate(self.loader):
            loss = criterion(self.model(inputs), labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            if step + 1 == SETTLING:
                start = time.perf_counter()
        return (time.perf_counter() - start) / BLOCK


def calibrated_job() -> Job:
    batch_size = 128
    for _ in range(4):
        batch_size = max(round(batch_size * STEP_SECONDS / Job(batch_size).time_block()), 1)
    return Job(batch_size)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)  # for the verdicts
        try:
            with stepscope.record(folder) as recorded:
                if recorded is None:
                    raise OSError(f"cannot record in {folder}")
                yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def measure(threads: int, pairs: int) -> None:
    torch.set_num_threads(threads)
    job, order = calibrated_job(), random.Random(0)
    times: dict[bool, list[float]] = {False: [], True: []}
    for _ in range(pairs):
        for is_recorded in order.sample([False, True], 2):
            with recording() if is_recorded else contextlib.nullcontext():
                times[is_recorded].append(job.time_block())
    slowdowns = sorted(100 * (on / off - 1) for off, on in zip(times[False], times[True]))
    # The order statistics that hold the median with 95% confidence.
    low = max(int(pairs / 2 - 0.98 * math.sqrt(pairs)), 0)
    step_ms = 1000 * statistics.median(times[False])
    interval = f"{slowdowns[low]:.2f}% to {slowdowns[-1 - low]:.2f}%"
    print(f"| {threads} | {step_ms:.1f} ms | {statistics.median(slowdowns):.2f}% | {interval} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    pairs = parser.parse_args().pairs
    print("| PyTorch threads | Step | Slowdown | 95% interval |\n|---|---|---|---|")
    for threads in sorted({1, torch.get_num_threads()}):
        measure(threads, pairs)


if __name__ == "__main__":
    main()
