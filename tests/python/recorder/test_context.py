"""The context view, and what is hidden even with --keep-text."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import record, run, run_python, script, show

JOB = "import numpy, stepscope\nwith stepscope.step(): pass"


def context(folder="run"):
    return {(row["topic"], row["name"]): row["value"] for row in show("context", folder)}


def folder_holds(text, folder="run"):
    return any(text.encode() in path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_the_command_versions_hardware_and_allowed_variables():
    env = {"NCCL_DEBUG": "INFO", "CUDA_VISIBLE_DEVICES": "", "MINE": "hunter2"}
    record(JOB, "--lr", "0.1", "a b", "it's", env=env, options=["--keep-text"])
    found = context()
    assert shlex.split(found["job", "command"]) == [sys.executable, "train.py", "--lr", "0.1", "a b", "it's"]
    wanted = {
        ("job", "folder"): os.getcwd(),
        ("version", "python"): platform.python_version(),
        ("version", "numpy"): numpy.__version__,
        ("version", "linux"): platform.release(),
        ("hardware", "cores"): str(os.cpu_count()),
        ("hardware", "memory_bytes"): str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")),
        ("environment", "NCCL_DEBUG"): "INFO",
        ("environment", "CUDA_VISIBLE_DEVICES"): "''",
    }
    assert {key: found.get(key) for key in wanted} == wanted
    assert ("git", "commit") not in found
    assert not folder_holds("hunter2")


def test_a_record_block_notes_its_own_command():
    run_python("import stepscope\nwith stepscope.record('run'): pass", "--token", "hunter2")
    assert context()["job", "command"].endswith(" train.py --token ***")


def test_the_commit_of_the_script_and_whether_it_was_changed():
    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", "-C", "code", *identity, *arguments], text=True).strip()

    os.mkdir("code")
    name = script("import time; time.sleep(0.5)", "code/train.py")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Train")
    Path("code/untracked").write_text("")
    for dirty in ("false", "true"):
        run("record", "-o", dirty, "--", sys.executable, name)
        found = context(dirty)
        assert (found["git", "commit"], found["git", "dirty"]) == (git("rev-parse", "HEAD"), dirty)
        script("import time; time.sleep(0.6)", name)
    block = """
        import os, pytest, stepscope
        os.chdir("code")
        with stepscope.record("../block"):
            for _ in range(2000):
                pytest.raises(ChildProcessError, os.wait)
    """
    run_python(block)
    assert context("block")["git", "commit"] == git("rev-parse", "HEAD")


SECRET_FORMS = [
    ["--token={}"],
    ["--hf-token", "{}"],
    ["--wandb_api_key", "{} and {}"],
    ["--password=a {}"],
    ["-apiKey", "{}"],
    ["db.password={}"],
    ["+logger.wandb.key={}"],
    ["AWS_SECRET_ACCESS_KEY={}"],
    ["--uri=postgres://me:{}@host/db"],
    ["https://me:a/b?{}@host"],
    ["https://{}@host/repo.git"],
    ["https://host/data?a=1&X-Amz-Signature={}"],
    ["--config", '{{"lr": 1, "api_key": "a {}"}}'],
    ["export A=1 HF_TOKEN={}; python train.py --secret '{} b' --auth {}"],
    ["-H", "Authorization: Bearer {}"],
    ["os.environ['WANDB_API_KEY'] = '{}'"],
    ["Command '['tool', '--api-key', '{}']' failed"],
    ["curl -H Authorization: token {}"],
    ["{{'api_keys': ['{}', '{}'], 'password': b'a {}'}}"],
    ["--notify=https://hooks.example/services/T0/B0/{}"],
    ["https://chat.example/api/webhooks/1/{}"],
    ["hf_{}abcdefghijkl"],
    ["{}0123456789abcdef0123456789abcdef"],
]


@settings(max_examples=10, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations(SECRET_FORMS), st.text("abcXYZ019", min_size=1, max_size=9), st.uuids())
def test_secrets_in_the_command_and_in_allowed_variables_are_hidden(forms, tail, folder):
    secret = "hunter" + tail
    arguments = [word.format(*[secret] * 3) for form in forms for word in form]
    env = {"XLA_FLAGS": f"--dump=s3://a:{secret}@b --fast"}
    run("record", "-o", folder, "--keep-text", "--", "true", *arguments, env=env)
    assert not folder_holds("hunter", str(folder))
    assert context(folder)["environment", "XLA_FLAGS"] == "--dump=s3://***@b --fast"


def test_what_is_no_secret_stays():
    plain = "--max-tokens 512 --tokenizer gpt2 --keypoints=17 --use-auth-token --author me s3://bucket/a.tar sk-learn"
    run("record", "-o", "run", "--keep-text", "--", "true", *plain.split())
    assert context()["job", "command"] == "true " + plain


def test_source_that_is_quoted_beside_a_finding_keeps_its_code_and_no_secret():
    job = """
        import stepscope, time
        def upload(token=None, key=None):
            key = token or "none"
            time.sleep(0.03)
            return dict(api_key="hunter2", url="https://me:hunter2@host")
        for _ in range(30):
            with stepscope.step(): upload()
    """
    arguments = ("--python", "2:4", "--python-profiler", "pyinstrument", "--", sys.executable, script(job))
    run("record", "-o", "run", "--keep-text", *arguments, "--token", "hunter2")
    quoted = "".join(path.read_text() for path in Path("run/excerpts").iterdir())
    assert 'key = token or "none"' in quoted and 'api_key="***"' in quoted
    assert not folder_holds("hunter2")
