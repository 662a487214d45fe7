"""Kills, a clock that jumps, logs that are cut or flipped, and commands that share a cache."""

import json
import os
import random
import shutil
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from injection import HELPERS
from live import kill, running, wait_until
from serving import training_trace
from support import EXECUTABLE, ROOT, SITE, pick, record, report, run, show, sql

HOUR_NS = 3600 * 10**9


def steps_so_far():
    return json.loads(run("show", "steps", "run", "--format=json", status=None).stdout or "[]")


@pytest.mark.parametrize("seed", range(6))
def test_a_kill_at_any_moment_keeps_what_was_flushed(seed):
    with running(command=(HELPERS / "threaded_job", str(10**9))) as job:
        if seed % 2:
            wait_until(steps_so_far)
        time.sleep(random.Random(seed).uniform(0, 0.3))
        flushed = steps_so_far()[:-1]
        kill(job)
    steps = steps_so_far()
    assert pick(steps, "step") == list(range(len(steps)))
    assert pick(steps[: len(flushed)], "duration_ns") == pick(flushed, "duration_ns")
    if steps:
        wait_until(lambda: report("run")["job"]["status"] == "killed")


JUMPING_JOB = """
    import os, sys, time

    def jump(moment):
        if moment == sys.argv[1]:
            with open("draft", "w") as draft:
                draft.write(sys.argv[2])
            os.rename("draft", os.environ["CLOCK_JUMP"])

    if sys.argv[1] == "start":
        while not any(name.endswith(".log") for name in os.listdir("run/hosts")):
            time.sleep(0.01)
        time.sleep(0.05)
        jump("start")
        os.execv(sys.executable, [sys.executable, sys.argv[0], "never", ""])
    import stepscope
    for number in range(6):
        with stepscope.step():
            time.sleep(0.01)
        jump(f"step {number}")
"""


@pytest.mark.parametrize("seconds", [7200, -7200])
@pytest.mark.parametrize("moment", ["start", "step 2"])
def test_a_clock_that_jumps_changes_no_length(moment, seconds):
    env = {"LD_PRELOAD": str(HELPERS / "libjumping_clock.so"), "CLOCK_JUMP": os.path.abspath("jump")}
    record(JUMPING_JOB, moment, seconds, env={**env, "PYTHONPATH": str(SITE)})
    assert Path("jump").exists()
    job, steps = report("run")["job"], show("steps", "run")
    assert (job["status"], len(steps)) == ("finished", 6)
    times = [job[f"{phase}_ns"] for phase in ("initialization", "training", "finalization")]
    assert all(0 <= ns < HOUR_NS for ns in [*times, *pick(steps, "start_ns"), *pick(steps, "duration_ns")]), times


def block_ends(log):
    ends = [32]
    while ends[-1] < len(log):
        ends.append(ends[-1] + 12 + struct.unpack_from("<I", log, ends[-1] + 8)[0])
    return ends


@pytest.mark.parametrize("folder", ["processes", "hosts"])
def test_a_log_that_is_cut_or_flipped_at_any_offset_says_so(folder):
    shutil.copytree(ROOT / "tests/data/first-format", "run")
    (path,) = Path("run", folder).glob("*.log")
    whole, sound = path.read_bytes(), report("run")
    for offset in range(len(whole)):
        flipped = whole[:offset] + bytes([whole[offset] ^ 1 << offset % 8]) + whole[offset + 1 :]
        for damaged in (whole[:offset], flipped):
            path.write_bytes(damaged)
            result = report("run", "--threads=1")
            is_named = any(str(path) in warning for warning in result["warnings"])
            # Between two blocks, a cut looks just like a kill.
            assert is_named or result == sound or len(damaged) in block_ends(whole)[:-1], offset
            assert (result["job"]["steps"] or 0) <= sound["job"]["steps"], offset


@pytest.mark.parametrize(("mode", "status"), [("rb", "killed"), ("ab", "running")])
def test_a_reader_that_got_the_writers_process_id_is_not_taken_for_it(mode, status):
    shutil.copytree(ROOT / "tests/data/first-format", "run")
    (path,) = Path("run/hosts").glob("*.log")
    path.write_bytes(path.read_bytes()[: block_ends(path.read_bytes())[-2]])
    manifest = json.loads(path.with_suffix(".json").read_text())
    path.with_suffix(".json").write_text(json.dumps({**manifest, "pid": os.getpid(), "host": os.uname().nodename}))
    with path.open(mode):
        assert sql("select status from captures where rank is null", "run") == [(status,)]


def test_commands_that_share_a_cache_agree_while_it_is_evicted_and_damaged():
    paths = [training_trace(steps=300 + number).write(f"{number}.json") for number in range(5)]
    right = {path: run("show", "ops", path, "--no-cache").stdout for path in paths}
    cache = Path(os.environ["XDG_CACHE_HOME"], "stepscope")

    def read_many(seed):
        rng = random.Random(seed)
        for path in rng.choices(paths, k=25):
            result = run("show", "ops", path, env={"STEPSCOPE_CACHE_MB": "1"})
            assert (result.stdout, result.stderr) == (right[path], "")
            for entry in list(cache.glob("*.capture"))[:1] * (rng.random() < 0.3):
                Path(f"junk{seed}").write_bytes(rng.randbytes(rng.randrange(2000)))
                os.replace(f"junk{seed}", entry)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_many, range(4)))


def test_a_pipe_in_place_of_any_file_of_a_run_blocks_nothing():
    source = ROOT / "tests/data/first-format"
    for number, path in enumerate(path for path in source.rglob("*") if path.is_file()):
        pipe = Path(shutil.copytree(source, str(number)), path.relative_to(source))
        pipe.unlink()
        os.mkfifo(pipe)
        assert subprocess.run([EXECUTABLE, "report", str(number)], capture_output=True, timeout=60).returncode == 0
