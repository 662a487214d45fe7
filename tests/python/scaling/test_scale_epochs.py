"""Which recorded epochs are whole and steady. The jobs log what the hooks on PyTorch would, without importing it."""

import os
import subprocess
import sys

import pytest
from pytest import approx
from studies import has_note, scale
from support import SITE, pick, show

# An epoch has 24 samples, and a worker's batch 2. Each argument is a job: FOLDER/WORKERS.
JOBS = """
import itertools, os, sys, time, stepscope
from stepscope.agent.core import native
from stepscope.agent import recorder

def phase(kind, samples=0):
    recorder._current.library.end(recorder._current.begin(kind, str(kind)), samples, 0)

def loader(workers):
    phase(native.INPUT_START)
    for _ in range(12 // workers):
        phase(native.INPUT, 2)
        yield
    phase(native.INPUT_END)

def train(batches, warm_up=0):
    for number, _ in enumerate(batches):
        recorder._current.become_rank()
        time.sleep(0.001 + (0 if number else warm_up))
        phase(native.UPDATE)

def capped(workers):
    train(itertools.islice((batch for _ in range(3) for batch in loader(workers)), 8))
    list(loader(6))  # another iterator's end says nothing of this one

def cycled(workers):
    train(itertools.islice(itertools.cycle(loader(workers)), 16))

def once(workers):
    train(loader(workers), warm_up=0.05)

def marked(workers):
    for _ in loader(workers):
        with stepscope.step():
            phase(native.UPDATE)

def profiled(workers):
    train(loader(workers))
    second = loader(workers)
    window = recorder._current.begin(native.WINDOW, "window")
    train(itertools.islice(second, 1), warm_up=0.02)
    recorder._current.end(window)
    train(second)
    train(loader(workers))

for job in sys.argv[1:]:
    name, workers = job.split("/")
    os.environ.update(RANK="0", WORLD_SIZE=workers)
    with stepscope.record(job):
        globals()[name](int(workers))
"""
SIZES = {"capped": (1, 2, 3), "cycled": (1,), "once": (1, 2, 4), "marked": (2,), "profiled": (2, 4)}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    jobs = [f"{name}/{size}" for name, sizes in SIZES.items() for size in sizes]
    subprocess.run(
        [sys.executable, "-c", JOBS, *jobs],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(SITE)},
        check=True,
        timeout=180,
    )
    return folder


def test_a_sweep_with_a_limit_on_steps_goes_by_steps(studies):
    study = scale(studies / "capped")
    # 8 of 12 steps; 6 and 2 of 6; 4 and 4, of which the second never finds the iterator's end.
    assert pick(study["points"], "epochs", "samples_per_epoch") == [(0, None), (1, 24), (2, 24)]
    assert pick(study["strategies"], "per", "scaling", "baseline_workers") == [("step", "weak", 1)]
    assert study["forecasts"] and has_note(study, "An epoch is left out")


def test_a_lone_epoch_is_whole_if_it_ends_with_its_iterator(studies):
    assert [pick(scale(studies / name)["points"], "epochs") for name in ("marked", "cycled")] == [[1], [0]]


def test_a_selection_leaves_out_the_epochs_that_it_cuts(studies):
    assert pick(scale(studies / "profiled/2", "--steps", "1:11")["points"], "epochs") == [0]


def test_with_one_epoch_advice_goes_by_the_steady_pace(studies):
    study = scale(studies / "once")
    one, _, four = study["points"]
    assert four["speedup"] == approx(one["epoch_time_s"] / four["epoch_time_s"]) and four["steady_epoch_time_s"] is None
    assert four["steady_speedup"] == approx(four["samples_per_s"] / one["samples_per_s"])
    assert f"{four['steady_speedup']:.2f}x as fast" in study["strategies"][0]["verdict"]
    [advice] = study["recommendations"]
    [chosen] = [point for point in study["points"] if point["workers"] == advice["workers"]]
    assert (
        advice["time_s"] == approx(24 / chosen["samples_per_s"]) and advice["efficiency"] == chosen["steady_efficiency"]
    )
    forecast = study["forecasts"][0]
    assert forecast["epoch_time_s"] * forecast["speedup"] == approx(24 / one["samples_per_s"])
    assert has_note(study, "use times after warm-up") and study["strategies"][0]["steady"] is True


def test_counted_samples_win_over_the_options(studies):
    study = scale(studies / "once", "--scaling", "weak", "--epoch-samples", 1000)
    assert study["points"] == scale(studies / "once")["points"]
    assert has_note(study, "--scaling is ignored") and has_note(study, "--epoch-samples is ignored")


def test_an_epoch_with_profiled_steps_is_not_steady(studies):
    study = scale(studies / "profiled")
    last = show("epochs", studies / "profiled/4")[-1]
    assert pick(study["points"], "epochs", "steady_epoch_time_s")[1] == (3, approx(last["duration_ns"] / 1e9))
    assert f"{study['points'][1]['steady_speedup']:.2f}x as fast" in study["strategies"][0]["verdict"]
    assert has_note(study, "profiled steps is left out of the steady times")
