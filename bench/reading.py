"""Times stepscope beside its peers on long traces, and prints the ratios. docs/benchmarks.md has the method."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORPUS = Path(os.environ.get("STEPSCOPE_CORPUS", ROOT.parent / "shared" / "corpus"))
STEPSCOPE = ROOT / "build" / "release" / "stepscope"
ROUNDS, PEER_ROUNDS = 9, 3

# Each peer prints its own time, so that starting Python, importing and freeing are not held against it.
JSON_LOAD = """
import gc, json, os, sys, time
gc.disable()
start = time.perf_counter()
trace = json.load(open(sys.argv[1]))
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""
HTA = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
print(time.perf_counter() - start)
"""


@dataclass
class Case:
    command: list[object]
    is_peer: bool = False
    times: list[float] = field(default_factory=list)
    memory: int = 0

    def run(self) -> None:
        start = time.perf_counter()
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(list(map(str, self.command)), stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            elapsed = time.perf_counter() - start
            if status:
                sys.exit(f"failed: {self.command}")
            output.seek(0)
            self.times.append(float(output.read().split()[-1]) if self.is_peer else elapsed)
        self.memory = max(self.memory, usage.ru_maxrss * 1024)

    @property
    def time(self) -> float:
        return statistics.median(self.times)


def grow(folder: Path, name: str, *size: str) -> Path:
    """Each trace is alone in a folder, since HTA reads every file in one."""
    path = folder / name / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        source = CORPUS / "kineto" / "a100-ddp-nccl-args" / "nccl_data.json.gz"
        draft = path.with_name("draft-" + name)
        subprocess.run(
            [sys.executable, CORPUS.parent / "tools" / "grow-trace", source, draft, *size],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        draft.rename(path)
    return path


def make_cases(home: Path, large: Path) -> dict[str, Case]:
    medium = grow(home / "traces", "200M.json", "--bytes", "200M")
    packed = grow(home / "traces", "200M.json.gz", "--bytes", "200M")
    short, long = (grow(home / "traces", f"{tiles}-tiles.json", "--tiles", str(tiles)) for tiles in (10, 100))

    def cold(*arguments: object, threads: int = 2) -> Case:
        return Case([STEPSCOPE, *arguments, "--no-cache", "--threads", threads])

    return {
        "json.load, 1 GB": Case([sys.executable, "-c", JSON_LOAD, large], is_peer=True),
        "HTA, 208 MB": Case([home / "hta" / "bin" / "python", "-c", HTA, medium.parent], is_peer=True),
        "simdjson, 1 GB": Case([ROOT / "build" / "simdjson_parse", large], is_peer=True),
        "report, 1 GB, one thread": cold("report", large, threads=1),
        "report, 1 GB": cold("report", large),
        "report, 1 GB, cached": Case([STEPSCOPE, "report", large, "--threads", 2]),
        "kernels, 1 GB": cold("show", "kernels", large),
        "kernels, 1 GB, cached": Case([STEPSCOPE, "show", "kernels", large, "--threads", 2]),
        "report, 208 MB": cold("report", medium),
        "report, 208 MB, gzip": cold("report", packed),
        "report, 10 tiles": cold("report", short),
        "report, 100 tiles": cold("report", long),
    }


def print_ratios(cases: dict[str, Case], large_size: int) -> None:
    def slower(name: str, than: str) -> float:
        return cases[name].time / cases[than].time

    ratios = [
        ("json.load over report, one thread", slower("json.load, 1 GB", "report, 1 GB, one thread"), ">=", 5),
        ("One thread over two", slower("report, 1 GB, one thread", "report, 1 GB"), ">=", 1.5),
        ("Peak memory over the file's size", cases["report, 1 GB"].memory / large_size, "<=", 0.5),
        ("HTA over report, time", slower("HTA, 208 MB", "report, 208 MB"), ">=", 60),
        ("HTA over report, memory", cases["HTA, 208 MB"].memory / cases["report, 208 MB"].memory, ">=", 10),
        ("Cold over cached, kernels", slower("kernels, 1 GB", "kernels, 1 GB, cached"), ">=", 4),
        ("Cold over cached, report", slower("report, 1 GB", "report, 1 GB, cached"), ">=", 4),
        ("Gzip over plain", slower("report, 208 MB, gzip", "report, 208 MB"), "<=", 1.5),
        ("Ten times the trace", slower("report, 100 tiles", "report, 10 tiles"), "<=", 11),
    ]
    print("\n| Ratio | Measured | Target |\n|---|---|---|")
    for name, value, relation, target in ratios:
        is_met = value >= target if relation == ">=" else value <= target
        print(f"| {name} | {value:.3g} | {relation} {target}{'' if is_met else ', missed'} |")
    distance = slower("report, 1 GB, one thread", "simdjson, 1 GB")
    print(f"| Report on one thread over simdjson's bare parse | {distance:.3g} | |")


def main() -> None:
    home = Path(sys.argv[1])
    if not CORPUS.is_dir():
        sys.exit(f"the trace corpus is not at {CORPUS}; set STEPSCOPE_CORPUS")
    os.environ["XDG_CACHE_HOME"] = cache = tempfile.mkdtemp()
    large = grow(home / "traces", "1G.json", "--bytes", "1G")
    cases = make_cases(home, large)
    for round_number in range(ROUNDS):
        for case in cases.values():
            if not case.is_peer:
                # Untimed, as hyperfine's warm-up is: it fills the page cache and stepscope's own.
                case.run()
                case.times.pop()
            if not case.is_peer or round_number % (ROUNDS // PEER_ROUNDS) == 0:
                case.run()
    shutil.rmtree(cache)
    print("| Case | Median | Range | Peak memory |\n|---|---|---|---|")
    for name, case in cases.items():
        spread = f"{min(case.times):.3g} to {max(case.times):.3g}"
        print(f"| {name} | {case.time:.3g} s | {spread} | {case.memory / 1e6:.0f} MB |")
    print_ratios(cases, large.stat().st_size)


if __name__ == "__main__":
    main()
