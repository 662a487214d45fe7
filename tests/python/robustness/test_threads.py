"""Keeps many threads busy at once. `make test-threads` runs these under ThreadSanitizer, which fails on any race."""

import gzip
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from injection import HELPERS
from live import running, stderr_so_far, wait_until
from serving import serve, training_trace
from support import EXECUTABLE, pick, report, run, show
from xspace import Plane, write_xspace

JOB = os.environ.get("STEPSCOPE_TEST_THREADED_JOB", HELPERS / "threaded_job")


def assert_threads_agree(*arguments):
    for _ in ("fills the cache", "reads it"):
        assert run(*arguments, "--threads=4").stdout == run(*arguments, "--threads=1", "--no-cache").stdout


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_one_trace_in_many_chunks(pack):
    Path("trace").write_bytes(pack(training_trace(steps=1000).text().encode()))
    assert_threads_agree("show", "ops", "trace")


def test_many_ranks():
    for rank in range(8):
        training_trace(rank, steps=10).write(f"logs/{rank}.json")
    assert_threads_agree("report", "logs")


def test_many_lines_of_an_xplane():
    plane = Plane("/host:CPU")
    for number in range(12_000):
        plane.event(f"thread {number % 8}", f"op{number % 7}", number, number + 1, note="x" * 100)
    assert_threads_agree("show", "ops", write_xspace("a.xplane.pb", plane))


def test_the_recorder_with_a_job_of_many_threads_and_a_config_that_changes():
    Path("config.json").write_text("{}")
    with running("--interval-ms=10", "--config=config.json", "--max-disk=50M", command=(JOB, "1500")) as job:
        Path("draft").write_text('{"stall_seconds": 600}')
        os.replace("draft", "config.json")
        watcher = subprocess.run([EXECUTABLE, "watch", "run"], capture_output=True, text=True, timeout=180)
        assert (job.wait(180), watcher.returncode) == (0, 0), stderr_so_far() + watcher.stderr
    assert "Sanitizer" not in stderr_so_far()
    assert report("run")["job"]["steps"] == 1500
    assert sum(pick([row for row in show("ops", "run") if row["name"].startswith("help")], "calls")) == 4500


def test_the_server_with_many_clients_while_its_run_grows():
    training_trace(0, steps=5).write("logs/0.json")
    questions = [(name, {}) for name in ("runs", "about", "overview", "steps", "bands", "flame", "memory", "counters")]
    questions += [("timeline", {"pixels": 50}), ("view", {"name": "ops"}), ("sql", {"query": "select * from budget"})]
    with serve("logs", "--threads=2") as server, ThreadPoolExecutor(8) as pool:

        def ask_all_at_once():
            answers = list(pool.map(lambda question: server.ask(question[0], **question[1]), questions * 2))
            return json.dumps(answers[2]["report"]["sources"])

        assert "1.json" not in ask_all_at_once()
        os.replace(training_trace(1, steps=5).write("draft"), "logs/1.json")
        wait_until(lambda: "1.json" in ask_all_at_once(), 180)
