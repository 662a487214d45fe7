"""Jobs, traces and rules that give a finding on demand."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from support import EXECUTABLE, Trace, script

# Fires at once, and keeps firing.
ALWAYS = """
rules:
  stepped:
    sql: select min(step) as first, max(step) as last, count(*) as kept from steps having count(*) > 0
    summary: it has stepped
    severity: critical
"""

SAVE = "command:cat >> fired.jsonl"

# Steps until the file `end` appears, and says which signal stopped it.
ENDLESS = """
    import os, signal, sys, time, stepscope
    def note(number, frame):
        open("signals.txt", "a").write(f"{number}\\n")
        time.sleep(0.2)
        sys.exit(0)
    signal.signal(signal.SIGTERM, note)
    signal.signal(signal.SIGUSR1, note)
    for _ in range(int(os.environ.get("QUICK_STEPS", 0))):
        with stepscope.step():
            pass
    while not os.path.exists("end"):
        with stepscope.step():
            time.sleep(0.01)
"""


def always():
    return "--rule-file", script(ALWAYS, "rules.yaml")


def fired():
    path = Path("fired.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def input_bound_trace(path="trace.json"):
    """Six steps of 10 ms, of which 7 ms wait for data."""
    trace = Trace()
    for step, at in enumerate(range(0, 60_000, 10_000)):
        trace.step(step, at, at + 10_000).fetch(at, at + 7000).op("aten::mm", at + 7000, at + 10_000)
    return trace.write(path)


@contextlib.contextmanager
def watching(*arguments, name="watch.txt", env=None):
    """Both of its streams go to the file."""
    with open(name, "w") as out:
        command = [EXECUTABLE, "watch", "--interval-ms", "50", *arguments]
        watcher = subprocess.Popen(command, stdout=out, stderr=out, env={**os.environ, **(env or {})})
    try:
        yield watcher
    finally:
        watcher.kill()
        watcher.wait()
