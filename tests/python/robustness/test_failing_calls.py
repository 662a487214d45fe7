"""Each allocation and each write fails in turn, the disk fills, and the process is killed at each write."""

import json
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest
from injection import HELPERS, INPUT_SEEDS, SEEDS, TRIES_EVERY_CALL, command_for, each_fault, name_of_seed, unpack_seed
from support import pick, run, show

SAMPLE = SEEDS / "sample.json"
JOB = (HELPERS / "threaded_job", 3)


def assert_right_or_says_why(*arguments, **options):
    for sound, result in each_fault("allocation", *arguments, "--threads=1", "--no-cache", **options):
        # A page says when it was read.
        is_same = len({re.sub(r'"edition":\d+', "", one.stdout) for one in (sound, result)}) == 1
        if result.returncode == 0:
            assert is_same or "out of memory" in result.stderr, result.fault
        else:
            assert result.returncode == 2 and "stepscope: error: " in result.stderr, result.fault


@pytest.mark.parametrize("seed", INPUT_SEEDS, ids=name_of_seed)
def test_no_failed_allocation_changes_what_is_read(seed):
    folder = unpack_seed(seed)
    if command_for(seed) == "scale":
        assert_right_or_says_why("scale", folder, "--format=json")
    else:
        assert_right_or_says_why("report", folder, "--run", show("runs", folder)[0]["run"], "--format=json")


@pytest.mark.parametrize(
    "arguments",
    [
        ("report", SAMPLE),
        ("report", SAMPLE, "--format=markdown"),
        ("report", SAMPLE, "--rule-file", SEEDS / "rule_file" / "1"),
        ("export", SAMPLE, "-o", "-"),
        ("diff", SAMPLE, SAMPLE),
        ("sql", "select name, median(duration_ns) from spans where name regexp 'a' group by 1", SAMPLE),
        *[("report", SAMPLE, "--format=html")] * TRIES_EVERY_CALL,
    ],
    ids=lambda arguments: arguments[0],
)
def test_no_failed_allocation_changes_a_commands_output(arguments):
    assert_right_or_says_why(*arguments)


def test_no_failed_allocation_changes_a_view():
    for view in pick(json.loads(run("show", "--format=json").stdout), "view"):
        assert_right_or_says_why("show", view, SAMPLE, "--format=csv")


def empty_the_cache():
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)


@pytest.mark.parametrize("kind", ["allocation", "write", "full", "kill"])
def test_a_fault_leaves_nothing_wrong_in_the_cache(kind):
    arguments = ("show", "spans", SAMPLE, "--threads=1")
    for sound, result in each_fault(kind, *arguments, prepare=empty_the_cache, every=kind != "allocation"):
        if kind in ("write", "full"):
            assert (result.returncode, result.stdout, result.stderr) == (0, sound.stdout, sound.stderr), result.fault
        assert run(*arguments).stdout == sound.stdout, result.fault


@pytest.mark.parametrize("command", [("export",), ("report", "--format=html")])
@pytest.mark.parametrize("room", [0, 100, 4097])
def test_a_full_disk_is_an_error_and_leaves_the_old_output(command, room):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    Path("out").write_text("old")
    assert "out: File too large" in run(*command, SAMPLE, "-o", "out", status=2, preexec_fn=limit_files).stderr
    assert (os.listdir(), Path("out").read_text()) == (["out"], "old")


def remove_the_run():
    shutil.rmtree("run", ignore_errors=True)


@pytest.mark.parametrize("program", ["stepscope", "threaded_job"])
@pytest.mark.parametrize("kind", ["allocation", "write", "full"])
def test_no_fault_of_the_recording_harms_the_job(kind, program):
    for sound, result in each_fault(kind, "record", "-o", "run", "--", *JOB, program=program, prepare=remove_the_run):
        if result.returncode in (125, 126):
            assert kind == "allocation" and not result.stdout and "memory" in result.stderr, result.fault
            continue
        assert (result.returncode, result.stdout) == (0, sound.stdout), result.fault
        steps = run("show", "steps", "run", "--format=json", status=None)
        assert steps.returncode in (0, 2), result.fault
        if steps.returncode or len(json.loads(steps.stdout)) != JOB[1]:
            assert "warning: " in result.stderr, result.fault
