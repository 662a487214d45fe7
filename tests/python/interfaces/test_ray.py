"""--ray on a real cluster, against the same commands on threads."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from ray_cluster import ray_cluster
from support import EXECUTABLE, corpus, record, run

pytestmark = pytest.mark.slow

# What workers find on their PATH. Each order that a test leaves for it is carried out once, after `skip` tasks.
WORKERS_STEPSCOPE = """#!/bin/sh
cd {folder}
echo >> tasks
if [ "$(wc -l < tasks)" -gt "$(cat skip)" ]; then
    rm kill-worker 2>/dev/null && kill -KILL $PPID $$
    rm kill-task 2>/dev/null && kill -KILL $$
    rm damage 2>/dev/null && {{ {executable} "$@" | tr '\\001' '\\002'; exit; }}
fi
exec {executable} "$@"
"""


class Cluster:
    def __init__(self, folder, address, environment):
        self.folder, self.address, self.environment = folder, address, environment
        # Under another name, so that workers do not take it for theirs.
        self.driver = shutil.copy(EXECUTABLE, folder / "driver")

    def run(self, *arguments, status=0, driver=None, env=None):
        command = [driver or self.driver, *map(str, arguments), "--ray", self.address]
        environment = {**os.environ, **self.environment, **(env or {})}
        result = subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment)
        assert result.returncode == status, result.stderr
        return result

    def order(self, *faults, skip=0):
        (self.folder / "tasks").write_text("")
        (self.folder / "skip").write_text(str(skip))
        for fault in faults:
            (self.folder / fault).touch()

    def tasks(self):
        return len((self.folder / "tasks").read_text())


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, shared_aws):
    folder = tmp_path_factory.mktemp("workers")
    (folder / "stepscope").write_text(WORKERS_STEPSCOPE.format(folder=folder, executable=EXECUTABLE))
    (folder / "stepscope").chmod(0o755)
    with ray_cluster({**shared_aws.environment, "PATH": f"{folder}:{os.environ['PATH']}"}) as (address, environment):
        yield Cluster(folder, address, environment)


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.order()
    return shared_cluster


def assert_same(cluster, *arguments):
    threaded, distributed = run(*arguments, "--no-cache"), cluster.run(*arguments)
    assert distributed.stdout == threaded.stdout
    assert [line for line in distributed.stderr.splitlines() if line.startswith("stepscope")] == [
        line for line in threaded.stderr.splitlines() if line.startswith("stepscope")
    ]
    return distributed.stdout


def every_view(*arguments):
    """A query that reads each view whole, but for those of single events, which are never mapped."""
    views = json.loads(run("show", "--format", "json").stdout)
    parts = []
    for name in sorted({view["view"] for view in views} - {"spans", "samples", "counters"}):
        header = run("sql", f'select * from "{name}" limit 0', *arguments, "--format", "csv").stdout.strip()
        cells = ", ".join(f'quote("{column}")' for column in header.split(","))
        parts.append(f"select '{name}', json_array({cells}) from \"{name}\"")
    return " union all ".join(parts)


def test_report_equals_the_threaded_one_though_a_worker_and_a_task_are_killed(cluster, tmp_path):
    shutil.copytree(corpus("v100-dlrm-8rank"), "job")
    Path("job").chmod(0o755)
    cut = next(Path("job").glob("worker3*"))
    whole = cut.read_bytes()
    cut.unlink()
    cut.write_bytes(whole[:-2000])
    cluster.order("kill-worker", "kill-task", skip=10)
    result = json.loads(assert_same(cluster, "report", "job", "--format", "json"))
    assert result["job"]["ranks"] == 8 and result["warnings"] and result["budget"]["straggler"] > 0
    assert not list(cluster.folder.glob("kill-*"))
    assert cluster.tasks() >= 2 * 8 + 2
    assert not (tmp_path / "cache").exists(), "the driver parsed a trace"


def test_every_view_equals_the_threaded_one(cluster):
    job = corpus("cpu-ddp-gloo-2rank")
    assert len(assert_same(cluster, "sql", every_view(job), job, "--format", "csv").splitlines()) > 500


def test_hosts_get_their_steps_and_phases_from_ranks_on_other_nodes(cluster):
    record("""
        import time, stepscope
        for _ in range(12):
            with stepscope.step():
                time.sleep(0.05)
        """)
    rows = json.loads(
        assert_same(cluster, "show", "system", "run", "--by", "phase", "--steps", "1:11", "--format", "json")
    )
    assert {row["phase"] for row in rows} == {"train"}
    assert cluster.tasks() >= 6


def test_workers_fetch_their_own_files_from_s3_though_one_is_killed(cluster, aws):
    uri = f"{aws.new_bucket()}/job"
    aws.put_folder(corpus("cpu-ddp-gloo-2rank"), uri)
    threaded = run("show", "budget", uri, "--format", "json").stdout
    aws.requests.clear()
    cluster.order("kill-worker", skip=1)
    # No worker can see the driver's copy there, as on another machine.
    unseen = {"XDG_CACHE_HOME": "/proc/self/cwd/cache"}
    assert cluster.run("show", "budget", uri, "--format", "json", env=unseen).stdout == threaded
    assert sum(request.method == "GET" and "rank0" in request.path for request in aws.requests) == 2
    assert not (cluster.folder / "kill-worker").exists()


def test_a_path_that_workers_cannot_see_is_an_error(cluster):
    shutil.copytree(corpus("cpu-ddp-gloo-2rank"), "job")
    message = cluster.run("report", "/proc/self/cwd/job", status=2).stderr
    assert "/proc/self/cwd/job/rank0.pt.trace.json.gz: the Ray worker on" in message and "cannot see it" in message


def test_a_damaged_reply_is_an_error(cluster):
    cluster.order("damage")
    assert "reply for it is damaged" in cluster.run("report", corpus("cpu-ddp-gloo-2rank"), status=2).stderr


def test_workers_with_another_build_are_an_error(cluster):
    build = run("_task", "other", status=2).stderr.split()[-1].encode()
    other = Path("other").resolve()
    other.write_bytes(Path(EXECUTABLE).read_bytes().replace(build, build[::-1]))
    other.chmod(0o755)
    message = cluster.run("report", corpus("cpu-ddp-gloo-2rank"), status=2, driver=other).stderr
    assert "only another build of stepscope" in message and build[::-1].decode() in message


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_cluster_that_cannot_be_reached_is_an_error():
    def refusal(address, python=sys.executable):
        return run("report", corpus("mi250-tiny"), "--ray", address, status=2, env={"STEPSCOPE_PYTHON": python}).stderr

    bare = Path("bare-python").resolve()
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    with closed_port() as address:
        assert f"--ray: cannot reach a Ray cluster at {address}: Connection refused" in refusal(address)
        assert "pip install" in refusal(address, str(bare))
    assert "'local' is not a Ray address" in refusal("local")
