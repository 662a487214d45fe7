"""A two-layer network in NumPy. No hook knows such a loop, so it marks its steps."""

from __future__ import annotations

import random
from typing import Iterator

import numpy as np
import stepscope

FEATURES, HIDDEN, BATCH = 256, 512, 128


def parse(line: str) -> list[float]:
    return [float(field) for field in line.split(",")]


def batches(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    generator = random.Random(0)
    lines = [",".join(f"{generator.gauss(0, 1):.6f}" for _ in range(FEATURES)) for _ in range(4 * BATCH)]
    for _ in range(count):
        inputs = np.array([parse(line) for line in generator.sample(lines, BATCH)])
        yield inputs, inputs[:, :4].sum(axis=1, keepdims=True)


def main() -> None:
    generator = np.random.default_rng(0)
    first = generator.normal(0, FEATURES**-0.5, (FEATURES, HIDDEN))
    second = generator.normal(0, HIDDEN**-0.5, (HIDDEN, 1))
    for inputs, targets in batches(500):
        with stepscope.step():
            hidden = np.maximum(inputs @ first, 0)
            error = (hidden @ second - targets) / BATCH
            first -= 0.01 * inputs.T @ (error @ second.T * (hidden > 0))
            second -= 0.01 * hidden.T @ error
    print(f"loss {float((error**2).sum()) * BATCH:.4f}")


if __name__ == "__main__":
    main()
