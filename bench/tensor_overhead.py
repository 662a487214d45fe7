"""How much recording with the default `--tensors` slows a PyTorch loop. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import itertools
import statistics

import torch
from overhead import Job, calibrated_job, recording, slowdown, take_turns
from torch.utils.data import DataLoader

STEP_SECONDS = 0.020
INTERVAL = 100  # the default one. Saves are closer within the first
WARM_STEPS = 5


def long_job(first_timed_step: int) -> Job:
    """A block times one whole interval. To get there soon, most steps before it have a single sample."""
    job = calibrated_job(STEP_SECONDS)
    batches = list(job.loader)
    skipped = max(first_timed_step - WARM_STEPS, 0)
    hurried = [[tensor[:1] for tensor in batches[0]]] * skipped
    whole = itertools.islice(itertools.cycle(batches), first_timed_step - skipped + INTERVAL)
    job.loader = DataLoader([*hurried, *whole], batch_size=None)
    job.settling, job.timed = first_timed_step, INTERVAL
    return job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds, cores = parser.parse_args().rounds, torch.get_num_threads()
    print("| Steps | Step | Threads | Slowdown |\n|---|---|---|---|")
    for first, threads, own_rounds in ((INTERVAL + 1, 1, rounds), (INTERVAL + 1, cores, rounds), (1, 1, rounds // 2)):
        torch.set_num_threads(threads)
        pairs = take_turns(long_job(first), {"tensors": lambda: recording(tensors=True)}, max(own_rounds, 1))["tensors"]
        step_ms = 1000 * statistics.median(off for off, _ in pairs)
        print(f"| {first} to {first + INTERVAL - 1} | {step_ms:.1f} ms | {threads} | {slowdown(pairs)} |", flush=True)


if __name__ == "__main__":
    main()
