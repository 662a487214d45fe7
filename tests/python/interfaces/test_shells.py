"""Completions in the real shells, and the man page in the real roff."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from support import EXECUTABLE, SITE, run

CASES = [
    ("stepscope repo", "report"),
    ("stepscope report --fail", "--fail-on"),
    ("stepscope report --format mark", "markdown"),
    ("stepscope show --steps 1:2 kernel_me", "kernel_metrics"),
    ("stepscope show kernels unus", "unusual.json"),
    ("stepscope record -- python unus", "unusual.json"),
]
SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(stepscope completions bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(stepscope completions zsh)"'),
}


@pytest.fixture(autouse=True)
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{SITE / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", os.getcwd())
    Path("unusual.json").touch()


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 65536).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_terminal(shell):
    command, set_up = SHELLS[shell]
    terminal, follower = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), follower)
    with subprocess.Popen(["setsid", "--ctty", *command], env={**os.environ, "TERM": "dumb"}, **streams) as process:
        try:
            os.write(terminal, f"{set_up}; echo $((6 * 7))ready\n".encode())
            read_until(terminal, "42ready")
            for typed, wanted in CASES:
                # Ctrl-A goes to the start of the line, so that it is printed and not run.
                os.write(terminal, f"{typed}\t\x01echo $((6 * 7))line \n".encode())
                assert read_until(terminal, r"42line (.*)\r\n")[1].split() == [*typed.split()[:-1], wanted]
        finally:
            process.kill()


def test_fish_completes():
    for typed, wanted in CASES:
        script = f"stepscope completions fish | source; complete --do-complete '{typed}'"
        found = subprocess.check_output(["fish", "--no-config", "-c", script], text=True)
        assert [line.split("\t")[0] for line in found.splitlines()] == [wanted]


def test_an_unknown_shell_is_refused():
    assert "one of: bash zsh fish" in run("completions", "csh", status=2).stderr


def test_the_man_page_has_every_option_and_example_and_no_roff_warning():
    roff = ["groff", "-man", "-ww", "-Tascii", "-rLL=500n", "-P-cbou"]
    page = subprocess.run(roff, input=run("man").stdout, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout, re.M)
    assert {"record", "report", "man"} <= set(commands)
    for command in commands:
        options, examples = subprocess.check_output([EXECUTABLE, command, "--help"], text=True).split("Examples:\n")
        section = re.search(rf"^   stepscope {command} .*?(?=^ {{0,3}}\S)", page.stdout, re.M | re.S)[0]
        for text in [*re.findall(r"^ .{5}(--(?!help)[\w-]+)", options, re.M), *examples.splitlines()]:
            assert text.strip() in section
