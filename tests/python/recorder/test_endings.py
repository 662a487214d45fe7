"""How the job ended, and what is never claimed without evidence."""

import os
import signal
import sys

import pytest
from stand_ins import CGROUP_V1, CGROUP_V2, changing, write_files
from support import line_of, record, report, run, run_python, script, show, sql

KEEP_TEXT = ["--keep-text"]
STEP = "import os, signal, stepscope, sys\nwith stepscope.step(): pass\n"


def ending():
    job = report("run")["job"]
    return job["status"], {key: value for key, value in (job["ending"] or {}).items() if value is not None}


@pytest.mark.parametrize(
    ("code", "status", "wanted"),
    [
        ("", 0, ("finished", {"kind": "finished", "summary": "finished", "exit_status": 0})),
        ("sys.exit(3)", 3, ("failed", {"kind": "exit", "summary": "failed with exit status 3", "exit_status": 3})),
        (
            "os.kill(os.getpid(), 15)",
            143,
            ("killed", {"kind": "signal", "summary": "was killed by SIGTERM", "signal": 15}),
        ),
    ],
)
def test_plain_endings(code, status, wanted):
    record(STEP + code, status=status)
    assert ending() == wanted
    assert sql("select ending, ending_detail from captures where rank is null", "run") == [
        (wanted[1]["kind"], wanted[1]["summary"])
    ]


@pytest.mark.parametrize("start", [STEP, ""], ids=["after a step", "before the agent woke"])
def test_an_exception_has_its_type_message_and_the_users_line(start):
    job = start + "import json\ndef load():\n    return json.loads('{')\nload()\n"
    result = record(job, status=1, options=KEEP_TEXT)
    status, found = ending()
    place = {"file": os.path.abspath("train.py"), "line": line_of("json.loads"), "function": "load"}
    assert (status, found["kind"], found["exception"]) == ("failed", "exception", "JSONDecodeError")
    assert (found["location"], found["exit_status"], found["message"][:9]) == (place, 1, "Expecting")
    sentence = f"The job failed with JSONDecodeError in load (train.py:{place['line']}): Expecting"
    assert sentence in run("report", "run").stdout
    assert not start or sentence in result.stderr


def test_an_exception_that_leaves_a_record_block():
    run_python("""
        import stepscope
        try:
            with stepscope.record("run"), stepscope.step():
                raise KeyError("label")
        except KeyError:
            pass
    """)
    assert ending()[1]["summary"] == f"failed with KeyError at train.py:{line_of('raise')}"


def test_after_ctrl_c_python_still_ends_by_the_signal():
    record(STEP + "raise KeyboardInterrupt", status=-signal.SIGINT)
    assert ending()[1]["summary"] == "was killed by SIGINT"


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess; subprocess.run([sys.executable, '-c', 'import missing'])",
        "import code; code.InteractiveInterpreter().runsource('1 / 0')",
    ],
    ids=["a helper's", "one that was shown"],
)
def test_an_exception_that_did_not_end_the_job_is_not_its_ending(code):
    record(f"{STEP}{code}\nsys.exit(2)", status=2)
    assert ending()[1]["kind"] == "exit"
    assert "exception" not in [row["ending"] for row in show("captures", "run")]


def test_a_message_keeps_no_secret_and_may_be_any_text():
    record(
        "raise OSError('no access to https://me:hunter2@host/data?sig=hunter2 \\0\\udcff\\x1b[2J' + 'é' * 9999)",
        status=1,
        options=KEEP_TEXT,
    )
    assert ending()[1]["message"].startswith("no access to https://***@host/data?*** ")
    assert "\x1b" not in run("report", "run").stdout


LAUNCHER = """
    import os, subprocess, sys
    os.environ["WORLD_SIZE"] = "2"
    ranks = [subprocess.Popen([sys.executable, "rank.py"], env={**os.environ, "RANK": n}) for n in "01"]
    raise RuntimeError([rank.wait() for rank in ranks])
"""


def two_ranks(start, end_of_rank_1, env=None):
    """Rank 0 fails because rank 1 has gone, and the launcher because both have."""
    rank = f"""{start}import fcntl, os, time
if os.environ["RANK"] == "1":
    fcntl.flock(os.open("alive", os.O_CREAT), fcntl.LOCK_EX)
    os.mkdir("met")
    exec({end_of_rank_1!r})
    raise ValueError("bad label")
while not os.path.exists("met"): time.sleep(0.01)
fcntl.flock(os.open("alive", os.O_RDONLY), fcntl.LOCK_EX)
raise ConnectionError("closed by peer")
"""
    script(rank, "rank.py")
    record(LAUNCHER, status=1, env=env)
    return ending()[1]


@pytest.mark.parametrize("start", [STEP, ""], ids=["after a step", "before one"])
def test_the_first_rank_to_fail_is_the_cause(start):
    found = two_ranks(start, "")
    assert (found["exception"], found["rank"], found["exit_status"]) == ("ValueError", 1, 1)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 80.00 GiB of which 1.20 GiB is "
        "free. Of the allocated memory 70.50 GiB is allocated by PyTorch, and 512.00 MiB is reserved by PyTorch but "
        "unallocated.",
        "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 80.00 GiB total capacity; 70.50 GiB already allocated; "
        "1.20 GiB free; 71.00 GiB reserved in total by PyTorch)",
    ],
    ids=["now", "before 2.1"],
)
def test_cuda_out_of_memory_has_the_last_figures(message):
    record(f"{STEP}raise RuntimeError({message!r})", status=1)
    found = ending()[1]
    figures = [found[f"memory_{name}_bytes"] / 2**30 for name in ("used", "reserved", "limit")]
    assert (found["kind"], figures) == ("device_out_of_memory", [70.5, 71, 80])
    assert found["summary"] == (
        "ran out of GPU memory at train.py:3, with 70.5 GiB allocated and 71.0 GiB reserved of 80.0 GiB"
    )


HOST = {"proc/vmstat": "oom_kill 3\n", "proc/meminfo": f"MemTotal: {64 << 20} kB\nMemAvailable: {1 << 20} kB\n"}
V2_COUNTER = "sys/fs/cgroup/job/step/memory.events"
SIGKILL = "os.kill(os.getpid(), 9)"


def counted(counter):
    """The kernel's part of a kill, on the made-up root."""
    return changing({counter: "oom_kill 4\n"}, 0.3).rsplit("time.sleep", 1)[0]


@pytest.mark.parametrize(
    ("files", "counter", "gibibytes"),
    [
        (CGROUP_V2, V2_COUNTER, [6, 8]),
        (CGROUP_V1, "sys/fs/cgroup/memory/job/step/memory.oom_control", [6, 8]),
        ({}, "proc/vmstat", [63, 64]),
    ],
    ids=["v2", "v1", "kernel"],
)
def test_killed_for_memory(files, counter, gibibytes):
    record(STEP + counted(counter) + SIGKILL, status=137, env=write_files(HOST | files))
    status, found = ending()
    assert (status, found["kind"], found["signal"]) == ("killed", "out_of_memory", 9)
    assert [found[f"memory_{name}_bytes"] >> 30 for name in ("used", "limit")] == gibibytes
    assert "The job was killed for lack of memory" in run("report", "run").stdout


@pytest.mark.parametrize(
    ("code", "status", "kind"),
    [
        (SIGKILL, 137, "signal"),
        (counted("proc/vmstat") + SIGKILL, 137, "signal"),
        (counted(V2_COUNTER) + "raise ValueError", 1, "exception"),
        (counted(V2_COUNTER), 0, "finished"),
    ],
    ids=["no kill counted", "in another cgroup", "the job failed otherwise", "the job finished"],
)
def test_memory_is_not_blamed_without_evidence(code, status, kind):
    record(STEP + code, status=status, env=write_files(HOST | CGROUP_V2))
    found = ending()[1]
    assert (found["kind"], "memory_used_bytes" in found) == (kind, False)


def test_a_rank_that_is_killed_for_memory_under_a_launcher():
    found = two_ranks(STEP, counted(V2_COUNTER) + SIGKILL, write_files(HOST | CGROUP_V2))
    assert (found["kind"], found["rank"], found["memory_limit_bytes"]) == ("out_of_memory", 1, 8 << 30)


@pytest.mark.torch
def test_an_exception_in_a_loaders_worker_has_the_workers_line():
    job = """
        import torch
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index):
                raise ValueError("bad sample")
        list(torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork"))
    """
    run("record", "-o", "run", "--", sys.executable, script(job), status=1)
    found = ending()[1]
    assert (found["location"]["line"], found.get("message")) == (line_of("raise"), None)
    assert sql("select count(*) from context where name = 'torch'", "run") == [(1,)]


def test_a_rank_that_only_lost_its_peer_is_not_the_cause_and_nor_is_one_killed_afterwards():
    ends = ["raise OSError('Connection closed by peer')", "raise ValueError", "os.kill(os.getpid(), 15)"]
    for rank, code in enumerate(ends):
        record(STEP + code, status=None, env={"RANK": str(rank), "WORLD_SIZE": "3"})
    status, found = ending()
    assert (status, found["exception"], found["rank"], "signal" in found) == ("failed", "ValueError", 1, False)


def test_a_record_block_has_the_status_of_an_exit_and_markdown_tells_it():
    run_python("import contextlib, stepscope\nwith contextlib.suppress(SystemExit), stepscope.record('run'): exit(3)")
    ending = report("run")["job"]["ending"]
    assert ending["exit_status"] == 3
    assert f"The job {ending['summary']}." in run("report", "run", "--format", "markdown").stdout
