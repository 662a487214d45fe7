"""Times stepscope.compat.smdebug's PandasFrame beside smdebug's own, and prints the ratios of time and memory."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from reading import STEPSCOPE
from sagemaker import make_tree

ROUNDS, PEER_ROUNDS = 6, 2
TIME_TARGET, MEMORY_TARGET = 10, 2

# One program for both, but for the package's name. Starting and importing are left out of the time and the memory.
PROGRAM = """
import importlib, json, os, sys, time
import pandas

def memory(key):
    return 1024 * int(next(line for line in open("/proc/self/status") if line.startswith(key)).split()[1])

package, tree, method = sys.argv[1:]
module = importlib.import_module(package + ".profiler.analysis.utils.profiler_data_to_pandas")
imported, start = memory("VmRSS"), time.perf_counter()
frame = getattr(module.PandasFrame(tree), method)()
seconds, peak = time.perf_counter() - start, memory("VmHWM")
compared = frame.drop(columns="tid", errors="ignore")  # smdebug's are random
digest = int(pandas.util.hash_pandas_object(compared, index=False).sum())
print(json.dumps([seconds, peak - imported, len(frame), digest]), flush=True)
os._exit(0)
"""


class Result(NamedTuple):
    seconds: float
    memory: int
    rows: int
    digest: int


def measure(python: Path, package: str, tree: Path, method: str) -> Result:
    # smdebug imports boto3, which must not look for a cloud.
    settings = {"AWS_EC2_METADATA_DISABLED": "true", "SMDEBUG_LOG_LEVEL": "error"}
    environment = {**os.environ, **settings, "PYTHONPATH": str(STEPSCOPE.parent / "site")}
    command = [str(python), "-W", "ignore", "-c", PROGRAM, package, str(tree), method]
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return Result(*json.loads(output.splitlines()[-1]))


def ratio_text(ratio: float, target: int) -> str:
    return f"{ratio:.1f} (>= {target}{'' if ratio >= target else ', missed'})"


def compare(name: str, python: Path, tree: Path, method: str) -> None:
    ours, theirs = [], []
    for round_number in range(ROUNDS):
        ours.append(measure(python, "stepscope.compat.smdebug", tree, method))
        if round_number % (ROUNDS // PEER_ROUNDS) == 0:
            theirs.append(measure(python, "smdebug", tree, method))
    if len({(result.rows, result.digest) for result in ours + theirs}) != 1:
        sys.exit(f"the {name} frames differ: {ours[0]} and smdebug's {theirs[0]}")
    time, peer_time = (statistics.median(result.seconds for result in results) for results in (ours, theirs))
    memory, peer_memory = (max(result.memory for result in results) for results in (ours, theirs))
    print(
        f"| {name} | {ours[0].rows} | {peer_time:.3g} s | {time:.3g} s | {ratio_text(peer_time / time, TIME_TARGET)} "
        f"| {peer_memory / 1e6:.0f} MB | {memory / 1e6:.0f} MB | {ratio_text(peer_memory / memory, MEMORY_TARGET)} |",
        flush=True,
    )


def main() -> None:
    home = Path(sys.argv[1])
    # Both run in smdebug's environment, and so on one version of pandas.
    python = home / "smdebug" / "bin" / "python"
    print("| Frame | Rows | smdebug | stepscope | Time ratio | smdebug | stepscope | Memory ratio |")
    print("|---" * 8 + "|")
    for name, table in (("system", "counters"), ("framework", "spans")):
        tree = make_tree(home / "traces" / f"sagemaker-{table}", table == "spans")
        compare(name, python, tree, f"get_all_{name}_metrics")


if __name__ == "__main__":
    main()
