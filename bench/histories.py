"""Times opening a trial and reading one tensor's history, with stepscope.compat.smdebug and with smdebug."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from frames import ratio_text
from reading import ROOT, STEPSCOPE

STEPS = 10_000
ROUNDS, PEER_ROUNDS = 6, 2
TARGET = 20

# A small network's loss, and the weights, biases and gradients of its layers. smdebug's own writer needs an older
# NumPy, so this is the tests'.
WRITER = """
import json, sys
import numpy
from trials import Trial

shapes = {"CrossEntropyLoss_output_0": ()}
for prefix in ("", "gradient/"):
    for layer in range(int(sys.argv[3])):
        shapes.update({f"{prefix}Net_fc{layer}.weight": (8, 8), f"{prefix}Net_fc{layer}.bias": (8,)})
trial, draw = Trial(sys.argv[1], has_checksums=False), numpy.random.default_rng(0)
everything = {"name": "all", "include_regex": [], "tensor_names": list(shapes), "save_histogram": False}
described = {"collections": {"all": everything}, "_meta": {"num_workers": 1}}
trial.put("collections/000000000/worker_0_collections.json", json.dumps(described).encode())
for step in range(int(sys.argv[2])):
    trial.save(step, {name: draw.random(shape, numpy.float32) for name, shape in shapes.items()})
trial.end()
"""

# One program for both, but for the package's name. Starting and importing are left out of the time.
READER = """
import hashlib, importlib, json, os, sys, time
import numpy

package, folder, name, way = sys.argv[1:]
create_trial = importlib.import_module(package + ".trials").create_trial
start = time.perf_counter()
tensor = create_trial(folder).tensor(name)
history = tensor.values() if way == "values" else {step: tensor.value(step) for step in tensor.steps()}
seconds = time.perf_counter() - start
described = [(step, value.dtype.str, value.shape, value.tobytes()) for step, value in history.items()]
print(json.dumps([seconds, len(history), hashlib.sha256(repr(described).encode()).hexdigest()]), flush=True)
os._exit(0)
"""


class Result(NamedTuple):
    seconds: float
    steps: int
    digest: str


def make_trial(home: Path, steps: int, layers: int) -> Path:
    folder = home / "traces" / f"trial-{steps}-{layers}"
    if not (folder / "training_job_end.ts").exists():
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "python")}
        subprocess.run([sys.executable, "-c", WRITER, *map(str, (folder, steps, layers))], env=environment, check=True)
    return folder


def measure(python: Path, package: str, *arguments: object) -> Result:
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",  # smdebug imports boto3, which must not look for a cloud
        "SMDEBUG_LOG_LEVEL": "error",
        "SMDEBUG_TRAINING_END_DELAY_REFRESH": "0",  # or it would sleep for a second once the job has ended
        "PYTHONPATH": str(STEPSCOPE.parent / "site"),
    }
    command = [str(python), "-W", "ignore", "-c", READER, package, *map(str, arguments)]
    output = subprocess.run(command, env={**os.environ, **settings}, check=True, stdout=subprocess.PIPE).stdout
    return Result(*json.loads(output.splitlines()[-1]))


def compare(label: str, python: Path, *arguments: object) -> None:
    ours, theirs = [], []
    for round_number in range(ROUNDS):
        ours.append(measure(python, "stepscope.compat.smdebug", *arguments))
        if round_number % (ROUNDS // PEER_ROUNDS) == 0:
            theirs.append(measure(python, "smdebug", *arguments))
    if len({(result.steps, result.digest) for result in ours + theirs}) != 1:
        sys.exit(f"the histories differ: {ours[0]} and smdebug's {theirs[0]}")
    time, peer_time = (statistics.median(result.seconds for result in results) for results in (ours, theirs))
    row = f"| {label} | {ours[0].steps} | {peer_time:.3g} s | {time:.3g} s | {ratio_text(peer_time / time, TARGET)} |"
    print(row, flush=True)


def main() -> None:
    home, steps = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else STEPS
    # Both run in smdebug's environment, and so on one version of Python and of NumPy.
    python = home / "smdebug" / "bin" / "python"
    bare, full = make_trial(home, steps, 0), make_trial(home, steps, 5)
    print("| History | Steps | smdebug | stepscope | Ratio |")
    print("|---" * 5 + "|")
    compare("the loss, of 21 tensors, by `values()`", python, full, "CrossEntropyLoss_output_0", "values")
    compare("a weight, of 21 tensors, by `value(step)`", python, full, "Net_fc2.weight", "value")
    compare("the loss, saved alone, by `values()`", python, bare, "CrossEntropyLoss_output_0", "values")


if __name__ == "__main__":
    main()
