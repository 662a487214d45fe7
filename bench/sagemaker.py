"""Times `stepscope report` beside smdebug's PandasFrame on generated SageMaker trees, and prints the ratios."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from reading import STEPSCOPE, Case

ROUNDS, PEER_ROUNDS, TARGET = 6, 2, 30
START = 1_700_000_040  # a whole minute

# It must find the rows that stepscope does. It prints its own time, which leaves out starting and importing.
PANDAS_FRAME = """
import os, sys, time
from smdebug.profiler.analysis.utils.profiler_data_to_pandas import PandasFrame
start = time.perf_counter()
frame = PandasFrame(sys.argv[1])
rows = len(frame.get_all_system_metrics() if sys.argv[2] == "counters" else frame.get_all_framework_metrics())
elapsed = time.perf_counter() - start
assert rows == int(sys.argv[3]), rows
print(elapsed, flush=True)
os._exit(0)
"""


def hour_of(second: int) -> str:
    return time.strftime("%Y%m%d%H", time.gmtime(second))


def system_lines(minute: int, cores: int, gpus: int, chance: random.Random) -> Iterator[str]:
    series = [("cpu", f"cpu{n}", what) for n in range(cores) for what in ("CPUUtilization", "I/OWaitPercentage")]
    series += [("gpu", f"gpu{n}", what) for n in range(gpus) for what in ("GPUUtilization", "GPUMemoryUtilization")]
    series += [
        ("memory", "MemoryUsedPercent", ""),
        ("i/o", "IOPS", ""),
        ("network", "ReceiveBytesPerSecond", "Algorithm"),
    ]
    for tick in range(120):
        stamps = {
            kind: minute + tick / 2 + chance.random() / 200 for kind in ("cpu", "gpu", "memory", "i/o", "network")
        }
        for kind, name, dimension in series:
            yield (
                f'{{"Type":"{kind}","Name":"{name}","Dimension":"{dimension}","Value":{chance.uniform(0, 100):.2f},'
                f'"NodeId":"algo-1","Timestamp":{stamps[kind]:.6f}}}\n'
            )


def write_system(tree: Path, minutes: int, cores: int, gpus: int) -> None:
    chance = random.Random(1)
    for minute in range(START, START + 60 * minutes, 60):
        path = tree / "system" / "incremental" / hour_of(minute) / f"{minute}.algo-1.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(system_lines(minute, cores, gpus, chance)))


def write_timelines(tree: Path, minutes: int) -> None:
    """A PyTorch job of 40 modules at 10 steps a second, in a file for each minute."""
    chance = random.Random(2)
    tracks = ["DataLoaderIter", "Forward-SubModuleInternal", "Forward", "Step:ModeKeys.TRAIN"]
    for minute in range(minutes):
        names = [{"start_time_since_epoch_in_micros": START * 10**6}, *({"name": track} for track in tracks)]
        events = [{"name": "process_name", "ph": "M", "pid": pid, "args": args} for pid, args in enumerate(names)]
        for step in range(600 * minute, 600 * (minute + 1)):
            wait = chance.randrange(5_000, 20_000)
            first = now = step * 100_000 + wait
            spans = [(1, "DataLoaderIter::GetNext", first - wait, wait)]
            for module in range(40):
                spans.append((2, f"layer{module // 4}.conv{module % 4}", now, chance.randrange(200, 900)))
                now += spans[-1][3]
            spans += [(3, "Net", first, now - first), (4, tracks[3], first, now - first)]
            args = {"pid": 51, "step_num": str(step)}
            events += [
                {"name": name, "pid": pid, "ph": "X", "ts": ts, "dur": dur, "args": args}
                for pid, name, ts, dur in spans
            ]
        path = (
            tree
            / "framework"
            / "pevents"
            / hour_of(START + 60 * minute)
            / f"{START * 10**6 + now}_51-algo-1_pythontimeline.json"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("[\n" + ",\n".join(map(json.dumps, events)) + "\n]")


def make_tree(folder: Path, has_timelines: bool) -> Path:
    marker = folder / "system" / "training_job_end.ts"
    if not marker.exists():
        if has_timelines:
            # With no system file at all, PandasFrame searches forward from 1970.
            write_system(folder, minutes=1, cores=1, gpus=0)
            write_timelines(folder, minutes=20)
        else:
            write_system(folder, minutes=40, cores=64, gpus=8)
            (folder / "framework").mkdir(exist_ok=True)
        marker.touch()
    return folder


def count_rows(tree: Path, table: str) -> int:
    query = [str(STEPSCOPE), "sql", f"select count(*) as n from {table}", str(tree), "--format", "json"]
    return int(json.loads(subprocess.run(query, check=True, capture_output=True).stdout)[0]["n"])


def main() -> None:
    home = Path(sys.argv[1])
    # smdebug imports boto3, which must not look for a cloud.
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", SMDEBUG_LOG_LEVEL="error")
    print("| Tree | Size | `report` | `PandasFrame` | Ratio | Target | Memory ratio |\n|---|---|---|---|---|---|---|")
    for name, table in (("system files", "counters"), ("timelines", "spans")):
        tree = make_tree(home / "traces" / f"sagemaker-{table}", table == "spans")
        ours = Case([STEPSCOPE, "report", tree, "--no-cache", "--threads", 2])
        peer = Case(
            [home / "smdebug" / "bin" / "python", "-c", PANDAS_FRAME, tree, table, count_rows(tree, table)],
            is_peer=True,
        )
        for round_number in range(ROUNDS):
            ours.run()
            if round_number % (ROUNDS // PEER_ROUNDS) == 0:
                peer.run()
        size, ratio = sum(path.stat().st_size for path in tree.rglob("*.json")), peer.time / ours.time
        print(
            f"| {name} | {size / 1e6:.0f} MB | {ours.time:.3g} s | {peer.time:.3g} s | {ratio:.0f} "
            f"| >= {TARGET}{'' if ratio >= TARGET else ', missed'} | {peer.memory / ours.memory:.0f} |"
        )


if __name__ == "__main__":
    main()
