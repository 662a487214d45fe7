"""The recorder's own CPU use at 10 Hz, and what it adds before the job starts. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Idle processes with idle threads. On a host that never starts a process, the tree would not be searched again.
JOB = """
import os, sys, threading
for _ in range(int(sys.argv[1]) - 1):
    if os.fork() == 0:
        break
for _ in range(int(sys.argv[2]) - 1):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
sys.stdin.read()
"""
SETTLING_SECONDS, STARTS = 8, 41


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def share_of_a_core(stepscope: str, processes: int, threads: int, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, "-I", "-c", JOB, str(processes), str(threads)]
        command = [stepscope, "record", "-o", folder, "--interval-ms", "100", "--", *job]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
            time.sleep(SETTLING_SECONDS)
            used, start = cpu_seconds(recorder.pid), time.monotonic()
            for _ in range(seconds):
                subprocess.run(["sleep", "1"], check=True)
            return (cpu_seconds(recorder.pid) - used) / (time.monotonic() - start)


def seconds_to_first_line(prefix: list[str]) -> float:
    job = [sys.executable, "-c", "import time; print(time.monotonic())"]
    start = time.monotonic()
    return float(subprocess.check_output([*prefix, *job], stderr=subprocess.DEVNULL)) - start


def added_at_start(stepscope: str) -> float:
    differences = []
    for _ in range(STARTS):
        with tempfile.TemporaryDirectory() as folder:
            recorded = seconds_to_first_line([stepscope, "record", "-o", folder, "--"])
            differences.append(recorded - seconds_to_first_line([]))
    return statistics.median(differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stepscope", default="build/release/stepscope")
    parser.add_argument("--seconds", type=int, default=10)
    arguments = parser.parse_args()
    print("| Job | Recorder's share of a core at 10 Hz |\n|---|---|")
    for processes, threads in [(1, 1), (5, 8), (73, 16)]:
        share = share_of_a_core(arguments.stepscope, processes, threads, arguments.seconds)
        print(f"| {processes} x {threads} threads | {share:.2%} |", flush=True)
    print(f"\nThe job's first line runs {1000 * added_at_start(arguments.stepscope):.1f} ms later (median).")


if __name__ == "__main__":
    main()
