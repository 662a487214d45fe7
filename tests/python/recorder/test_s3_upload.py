"""`record -o s3://...` and `stepscope upload`, against moto on loopback."""

import contextlib
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from alerting import ENDLESS, watching
from aws_server import refusal
from support import EXECUTABLE, record, report, run, run_python, script, show

pytestmark = pytest.mark.slow

FEW_STEPS = "import stepscope\nfor _ in range(3):\n    with stepscope.step(): pass\n"


@pytest.fixture(autouse=True)
def eager_uploader(monkeypatch):
    monkeypatch.setenv("STEPSCOPE_PRIVATE_UPLOAD_PERIOD", "0.05")


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def recording(uri):
    with open("record.txt", "w") as out:
        command = [EXECUTABLE, "record", "-o", uri, "--interval-ms", "20", "--", sys.executable, script(ENDLESS)]
        recorder = subprocess.Popen(command, stderr=out)
    try:
        yield recorder
    finally:
        Path("end").touch()
        recorder.wait()


def assert_is_whole(aws, uri, folder):
    names = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    wanted = {name: (folder / name).read_bytes() for name in names if not name.startswith(("agent/", ".upload/"))}
    assert {name: found.value for name, found in aws.objects(uri).items()} == wanted


def test_a_job_is_watched_through_s3_while_its_logs_go_up_in_pieces(aws):
    uri = f"{aws.new_bucket()}/runs/a"

    def log_uploads():
        return [
            sent for sent in aws.requests if sent.method == "PUT" and "/hosts/" in sent.path and ".log" in sent.path
        ]

    with watching(uri) as watcher:
        wait_until(lambda: "waiting for a run" in Path("watch.txt").read_text())
        with recording(uri) as recorder:
            wait_until(lambda: len(log_uploads()) > 20 and any(".from-" in name for name in aws.objects(uri)))
            found = report(uri)
            assert (found["job"]["status"], found["warnings"]) == ("running", [])
        assert recorder.returncode == 0 and watcher.wait(120) == 0
    [folder] = Path("stepscope-runs").glob("[!.]*")
    assert f"uploaded to {uri}; the local copy is {folder}" in Path("record.txt").read_text()
    assert_is_whole(aws, uri, folder)
    assert sum(sent.size for sent in log_uploads()) <= 4 * next(folder.glob("hosts/*.log")).stat().st_size
    assert Path("watch.txt").read_text().endswith(run("report", folder).stdout)
    assert any(request.range for request in aws.requests)


def test_an_outage_spares_the_job_and_the_upload_can_be_finished(aws, monkeypatch):
    uri = f"{aws.new_bucket()}/my run"
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with recording(uri) as recorder:
        wait_until(lambda: any(".from-" in name for name in aws.objects(uri)))
        aws.fault = lambda request: refusal(503, "ServiceUnavailable")
        wait_until(lambda: "keeps trying" in Path("record.txt").read_text())
    said = Path("record.txt").read_text()
    assert recorder.returncode == 0 and said.count("keeps trying") == 1
    [folder] = Path("stepscope-runs").glob("[!.]*")
    (folder / "large.dat").write_bytes(random.Random(1).randbytes(17 << 20))
    aws.fault = None
    run(*shlex.split(said.rpartition("finish the upload with: stepscope ")[2]))
    assert_is_whole(aws, uri, folder)
    assert sum("partNumber" in request.query for request in aws.requests) == 3


def test_the_run_of_a_killed_recorder_is_still_sent(aws):
    uri = f"{aws.new_bucket()}/a"
    with recording(uri) as recorder:
        wait_until(lambda: any(".from-" in name for name in aws.objects(uri)))
        recorder.kill()
    wait_until(lambda: not list(Path().glob("stepscope-runs/*/.upload/*@*")))
    wait_until(lambda: not any(".from-" in name for name in aws.objects(uri)))


def test_one_jobs_recorders_join_and_another_job_gets_a_sibling(aws):
    uri = f"{aws.new_bucket()}/a"
    for rank in "01":
        Path(rank).mkdir()
        job = {"RANK": rank, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1234"}
        run("record", "-o", uri, "--", sys.executable, "-c", FEW_STEPS, env=job, cwd=rank)
    result = run_python(f"import stepscope\nwith stepscope.record({uri!r}):\n    exec({FEW_STEPS!r})")
    assert f"uploaded to {uri}-2;" in result.stderr
    assert [(row["run"], row["ranks"]) for row in show("runs", uri[:-2])] == [("a", 2), ("a-2", 1)]
    assert "the bucket does not exist" in record(FEW_STEPS, folder="s3://absent/a").stderr
    assert "s3://BUCKET/PREFIX" in record(FEW_STEPS, folder="s3://", status=125).stderr
