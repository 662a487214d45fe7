#!/usr/bin/env python3
"""Runs the fuzz targets, and prints what each came to. Exits 1 if any found a fault."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SEEDS = Path(__file__).resolve().parent / "seeds"
LIMITS = ["-rss_limit_mb=3000", "-malloc_limit_mb=1000", "-timeout=300", "-max_len=65536", "-print_final_stats=1"]
# Each of these would take up to a third of the time. Leaks are still found, at the exit.
SAVINGS = ["-entropic=0", "-detect_leaks=0", "-print_funcs=0"]
# One input frees far less than this. Run alone, an input that failed gets whole stacks for its allocations.
ASAN_OPTIONS = "quarantine_size_mb=32 malloc_context_size=2"
# Addresses differ from run to run, so the values that the code compares are not fed back.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-reload=0"]


def fuzz(target, options):
    corpus, faults = options.folder / "corpus" / target, options.folder / "faults"
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    timed = [f"-max_total_time={options.seconds}", "--mostly-parse"]
    length = [f"-runs={options.runs}", *REPEATABLE] if options.runs else timed
    folders = [corpus, *filter(Path.is_dir, [SEEDS / target])]
    command = [options.fuzzer, f"--target={target}", f"-artifact_prefix={faults}/{target}-", *LIMITS, *SAVINGS]
    command += [*length, *folders]
    log, start = options.folder / f"{target}.log", time.monotonic()
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with log.open("wb") as out, tempfile.TemporaryDirectory(dir=memory) as scratch:
        env = {"ASAN_OPTIONS": ASAN_OPTIONS, **os.environ, "TMPDIR": scratch}
        process = subprocess.Popen(command, stdout=out, stderr=out, env=env)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    inputs = re.findall(r"number_of_executed_units: (\d+)", text) or ["?"]
    outcome = "FAULT\n" + text[-6000:] if process.returncode else "ok"
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(f"{target:16} {wall:6.0f} s {cpu:6.0f} s of CPU {inputs[-1]:>10} inputs  {outcome}", flush=True)
    return process.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("folder", type=Path, help="for the corpora, which grow from run to run, and for the faults")
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--runs", type=int, help="instead, so many inputs for each target, the same ones each time")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_intermixed_args()
    targets = options.targets or subprocess.check_output([options.fuzzer], text=True).split()
    with ThreadPoolExecutor(options.jobs) as pool:
        return not all([*pool.map(lambda target: fuzz(target, options), targets)])


if __name__ == "__main__":
    sys.exit(main())
