"""What `make dist` built, installed as on a cluster. Its name keeps it for `make test-dist` alone."""

import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import pytest
from support import ROOT

NOBODY = 65534
GLIBC_SIGNALS = 0b11 << 31  # 32 and 33, which its threads use and no program can
JOB = """
import os, time, stepscope
for _ in range(20):
    with stepscope.step():
        time.sleep(0.002)
"""


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


class Account:
    """No root, and nothing on PATH but the environment that the wheel is in."""

    def __init__(self, home):
        self.home = home
        self.bin = home / "env" / "bin"
        self.options = {"cwd": home, "env": {"HOME": str(home), "PATH": str(self.bin)}, "text": True}
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            self.options.update(user=NOBODY, group=NOBODY, extra_groups=[])

    def run(self, *command):
        result = subprocess.run(command, capture_output=True, timeout=180, **self.options)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def account():
    with tempfile.TemporaryDirectory() as home:
        account = Account(Path(home))
        # Root's own Python may be closed to others.
        python = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable
        account.run(python, "-m", "venv", "--without-pip", "env")
        pip = [sys.executable, "-m", "pip", "--python", account.bin / "python"]
        subprocess.run([*pip, "install", "-q", "--no-index", built("*.whl")], check=True)
        (account.home / "train.py").write_text(JOB)
        account.run("stepscope", "record", "-o", "run", "--", "python", "train.py")
        yield account


def test_auditwheel_accepts_the_tag():
    assert built("*.whl").name.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    told = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", built("*.whl")], text=True)
    assert int(re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)_', told)[1]) <= 28


def test_the_sdist_holds_no_build():
    with tarfile.open(built("*.tar.gz")) as archive:
        assert [name for name in archive.getnames() if re.search(r"node_modules|/build/|\.so$", name)] == []


def test_it_records_and_reports(account):
    assert json.loads(account.run("stepscope", "report", "run", "--format", "json"))["job"]["steps"] == 20
    assert (account.home / "env/share/man/man1/stepscope.1").read_text().startswith(".TH STEPSCOPE")


def test_the_package_records_and_reads(account):
    program = (
        "import stepscope\nwith stepscope.record('own'): import train\nprint(len(stepscope.open('own').view('steps')))"
    )
    assert account.run("python", "-c", program) == "20\n"


def test_it_serves(account):
    with subprocess.Popen(["stepscope", "serve", "run", "--port", "0"], stdout=subprocess.PIPE, **account.options) as p:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<title>stepscope" in direct.open(p.stdout.readline().strip(), timeout=60).read()
        finally:
            p.terminate()


def test_the_launcher_leaves_no_trace_of_python_in_the_job(account):
    job = ["/bin/sh", "-c", 'echo "[$LC_CTYPE]"; /bin/grep SigIgn /proc/self/status']

    def seen_by(*command):
        locale, _, ignored = account.run(*command).split()
        return locale, int(ignored, 16) & ~GLIBC_SIGNALS

    assert seen_by("stepscope", "record", "-o", "shell", "--", *job) == seen_by(*job)


def test_it_runs_on_glibc_2_28(account):
    (libc,) = Path(os.environ["STEPSCOPE_TEST_SYSROOT"]).glob("*/sysroot/lib64/libc-2.28.so")
    (executable,) = account.home.glob("env/lib/*/site-packages/stepscope/bin/stepscope")
    old = [libc.with_name("ld-2.28.so"), "--inhibit-cache", "--library-path", libc.parent, executable]
    assert str(libc.parent) in subprocess.check_output([old[0], "--list", *old[1:]], text=True)
    told = subprocess.check_output([*old, "report", account.home / "run", "--format", "json"])
    assert json.loads(told)["job"]["steps"] == 20
