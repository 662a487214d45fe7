"""How much each profiler slows a PyTorch loop. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import math
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BLOCK_SECONDS, SETTLING_SECONDS, PEER_TURN = 0.3, 0.1, 5
Tool = Callable[[], contextlib.AbstractContextManager[object]]


class Job:
    def __init__(self, width: int, depth: int, batch_size: int, step_seconds: float) -> None:
        layers = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())]
        self.model = nn.Sequential(*layers, nn.Linear(width, 10))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0)
        self.settling, self.timed = round(SETTLING_SECONDS / step_seconds), round(BLOCK_SECONDS / step_seconds)
        shape = (self.settling + self.timed, batch_size)
        self.loader = DataLoader(TensorDataset(torch.randn(*shape, width), torch.randint(10, shape)), batch_size=None)
        self.around_step: Tool = contextlib.nullcontext

    def time_block(self) -> float:
        """Seconds for each step, after the first few."""
        criterion, start = nn.CrossEntropyLoss(), 0.0
        for step, (inputs, labels) in enumerate(self.loader):
            with self.around_step():
                loss = criterion(self.model(inputs), labels)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
            if step + 1 == self.settling:
                start = time.perf_counter()
        return (time.perf_counter() - start) / self.timed


def calibrated_job(step_seconds: float) -> Job:
    width, batch_size = 512 if step_seconds > 0.01 else 128, 128
    for _ in range(4):
        batch_size = max(round(batch_size * step_seconds / Job(width, 6, batch_size, step_seconds).time_block()), 1)
    return Job(width, 6, batch_size, step_seconds)


@contextlib.contextmanager
def silence() -> Iterator[None]:
    with open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@contextlib.contextmanager
def recording(*, tensors: bool = False) -> Iterator[None]:
    import stepscope
    from stepscope.agent.sampling import sampler

    # A job pays this once. Here every short block would.
    sampler._ALLOWANCE_NS = 0
    with tempfile.TemporaryDirectory() as folder, silence(), stepscope.record(
        folder, tensors=tensors or None
    ) as recorded:
        if recorded is None:
            raise OSError(f"cannot record in {folder}")
        yield


@contextlib.contextmanager
def torch_profiler() -> Iterator[None]:
    with silence(), torch.profiler.profile():
        yield


@contextlib.contextmanager
def pyinstrument() -> Iterator[None]:
    from pyinstrument import Profiler

    with Profiler():
        yield


@contextlib.contextmanager
def py_spy() -> Iterator[None]:
    command = [
        str(Path(sys.executable).with_name("py-spy")),
        "record",
        "-p",
        str(os.getpid()),
        "-f",
        "raw",
        "-o",
        os.devnull,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
        if not (spy.stdout and spy.stdout.readline()):
            raise OSError("py-spy cannot attach to this process")
        yield
        spy.send_signal(signal.SIGINT)
        spy.communicate()


def take_turns(job: Job, tools: dict[str, Tool], rounds: int) -> dict[str, list[tuple[float, float]]]:
    """For each tool, pairs of step times without it and with it. The peers sit most rounds out."""
    pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in tools}
    order = random.Random(0)
    for number in range(rounds):
        for name, tool in list(tools.items())[: None if number % PEER_TURN == 0 else 1]:
            times = {}
            for is_on in order.sample([False, True], 2):
                with tool() if is_on else contextlib.nullcontext():
                    times[is_on] = job.time_block()
            pairs[name].append((times[False], times[True]))
    return pairs


def describe(values: list[float], unit: str) -> str:
    values = sorted(values)
    # The order statistics that hold the median with 95% confidence.
    low = max(int(len(values) / 2 - 0.98 * math.sqrt(len(values))), 0)
    return f"{statistics.median(values):.1f}{unit} ({values[low]:.1f} to {values[-1 - low]:.1f})"


def slowdown(pairs: list[tuple[float, float]]) -> str:
    return describe([100 * (on / off - 1) for off, on in pairs], "%")


def inside_traceml(step_seconds: float, rounds: int, result: Path) -> None:
    traceml_ai = importlib.import_module("traceml_ai")  # only its own environment has it

    traceml_ai.init(mode="auto")
    job = calibrated_job(step_seconds)

    @contextlib.contextmanager
    def tracing() -> Iterator[None]:
        job.around_step = lambda: traceml_ai.trace_step(job.model)
        yield
        job.around_step = contextlib.nullcontext

    result.write_text(slowdown(take_turns(job, {"traceml": tracing}, rounds)["traceml"]))


def free_port() -> str:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def under_traceml(home: Path, step_seconds: float, threads: int, rounds: int) -> str:
    """It runs only under its own launcher. Its environment borrows PyTorch from this one."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        places = ["--logs-dir", folder, "--aggregator-port", free_port(), "--master-port", free_port()]
        arguments = [str(home), "--rounds", str(rounds), "--in-traceml", str(step_seconds), str(result)]
        environment = {**os.environ, "PYTHONPATH": sysconfig.get_path("purelib"), "OMP_NUM_THREADS": str(threads)}
        command = [str(home / "traceml" / "bin" / "traceml"), "run", __file__, *places, "--args", *arguments]
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if not result.exists():
            sys.exit(f"traceml failed:\n{done.stdout}{done.stderr}")
        return result.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--in-traceml", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_traceml:
        return inside_traceml(float(options.in_traceml[0]), options.rounds, Path(options.in_traceml[1]))
    tools: dict[str, Tool] = {"stepscope": recording}
    if not options.no_peers:
        tools |= {"torch.profiler": torch_profiler, "pyinstrument": pyinstrument, "py-spy": py_spy}
    names = [*tools, *["traceml-ai"] * (not options.no_peers)]
    print(f"| Step | Threads | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for step_seconds, threads in ((0.020, 1), (0.020, torch.get_num_threads()), (0.002, 1)):
        torch.set_num_threads(threads)
        pairs = take_turns(calibrated_job(step_seconds), tools, options.rounds)
        cells = [slowdown(own) for own in pairs.values()]
        if not options.no_peers:
            cells.append(under_traceml(options.home, step_seconds, threads, options.rounds // PEER_TURN))
        step_ms = 1000 * statistics.median(off for off, _ in pairs["stepscope"])
        print(f"| {step_ms:.1f} ms | {threads} | {' | '.join(cells)} |", flush=True)
    # A step with next to no work shows the hooks alone.
    pairs = take_turns(Job(2, 1, 1, 0.0004), {"stepscope": recording}, options.rounds // 2)
    print(f"\nHooks, for each step: {describe([1e6 * (on - off) for off, on in pairs['stepscope']], ' us')}")


if __name__ == "__main__":
    main()
