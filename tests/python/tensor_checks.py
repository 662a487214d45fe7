"""For the tests of saving tensors: runs jobs, and reads what they saved with the real smdebug."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import SITE, show

DEV_HOME = Path(sys.prefix).parent

_READER = """
import json, logging, sys
import smdebug.trials.trial
from smdebug import modes
from smdebug.exceptions import TensorUnavailableForStep
from smdebug.trials import create_trial
smdebug.trials.trial.time.sleep = lambda seconds: None
trial = create_trial(sys.argv[1])
def describe(tensor, step, mode):
    found = {"workers": tensor.workers(step, mode)}
    try:
        value = tensor.value(step, mode)
        found.update(value=value.tolist(), dtype=value.dtype.name)
    except TensorUnavailableForStep:
        reductions = tensor.reduction_values(step, mode).items()
        found.update({"abs_" * is_abs + name: value.item() for (name, is_abs), value in reductions})
    return found
def history(tensor):
    used = [mode for mode in modes if mode in trial.modes() or mode == modes.GLOBAL]
    return {mode.name: {step: describe(tensor, step, mode) for step in tensor.steps(mode)} for mode in used}
tensors = {name: history(trial.tensor(name)) for name in trial.tensor_names() if not name.startswith("unreadable")}
collections = {name: trial.tensor_names(collection=name) for name in trial.collections()}
with open(sys.argv[2], "w") as file:
    json.dump({"tensors": tensors, "collections": collections, "workers": trial.workers()}, file, default=str)
"""


def train(folder, text, **env):
    """Returns the last line that the job printed. No hook may fail."""
    (folder / "train.py").write_text(textwrap.dedent(text))
    env = {**os.environ, "PYTHONPATH": f"{SITE}:{Path(__file__).parent}", "TF_CPP_MIN_LOG_LEVEL": "3", **env}
    command = [sys.executable, "train.py"]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    faults = [line for line in result.stderr.splitlines() if " is off after" in line]
    assert not faults, faults
    return result.stdout.splitlines()[-1]


def rows_of(folder, name, mode=None):
    return [row for row in show("tensors", folder) if row["name"] == name and mode in (None, row["mode"])]


def read_with_smdebug(trial):
    python, answer = DEV_HOME / "smdebug" / "bin" / "python", trial.with_name(trial.name + "-as-read.json")
    if not python.exists():
        message = f"smdebug is not at {python}; run `make frameworks`"
        pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)
    command, env = [python, "-c", _READER, trial, answer], {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    return json.loads(answer.read_text())


def assert_same_figures(arrays, convert, cases):
    """Inside a job. With no accelerator here, the operators that would run on one run on the CPU, against NumPy."""
    import numpy as np
    from stepscope.agent.tensors.arrays import NumpyArrays
    from stepscope.agent.tensors.values import SavedTensor, TensorInfo

    draw = np.random.default_rng(0)
    for case in range(cases):
        size, scale = int(draw.choice([3, 1500, 70_001]) if case else 1500), 10.0 ** draw.integers(-25, 25)
        x = (draw.normal(draw.choice([0, 100]), size=size) * scale).astype("float32")
        if case % 2 == 0:
            x[draw.integers(1, size, size=3)] = [np.nan, -np.inf, 0]
        finite = x[np.isfinite(x)].astype("float64")
        wanted = [finite.size, np.isnan(x).sum(), (x == 0).sum(), finite.min(), finite.max()]
        wanted += [finite.mean(), finite.var(), abs(finite).sum()]
        for adapter, tensor in ((arrays, convert(x)), (NumpyArrays(np), x)):
            value = SavedTensor(TensorInfo("x", 0), [], adapter, x.shape, "float32")
            value.summary = adapter.summary(tensor)
            value.receive()
            np.testing.assert_allclose(value.stats, wanted, rtol=1e-3)
            counts = np.histogram(finite, 32)[0] if np.ptp(finite) else [finite.size] + [0] * 31
            np.testing.assert_allclose(value.bins, counts, atol=1 + 0.005 * size * (size > 65_536))
