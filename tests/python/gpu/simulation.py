"""Records a script on the simulated machine, with the real agent and the real NVML sampler."""

import atexit
import contextlib
import functools
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

from stand_ins import simulated_machine
from support import SITE, script

PATIENCE_S = 600


def _stop(server):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.communicate()


@functools.cache
def _server():
    server = subprocess.Popen(
        [sys.executable, Path(__file__).with_name("job_server.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd="/",
        env={**os.environ, "PYTHONPATH": str(SITE), "LD_PRELOAD": str(simulated_machine()), "CUDA_VISIBLE_DEVICES": ""},
        start_new_session=True,
    )
    atexit.register(_stop, server)
    return server


def simulate(text, ranks=1, **options):
    """Records into `run`, and returns each rank's truth. The script has the names of the simulator's two files."""
    script(text)
    environment = {name: os.environ[name] for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME")}
    environment.update(STEPSCOPE_PRIVATE_SYSTEM_ROOT=str(Path("no-system").resolve()), CUDA_VISIBLE_DEVICES="0,1,2,3")
    job = {"folder": os.getcwd(), "environment": environment, "ranks": ranks, "options": options}
    server = _server()
    print(json.dumps(job), file=server.stdin, flush=True)
    answer = server.stdout.readline() if select.select([server.stdout], [], [], PATIENCE_S)[0] else ""
    if not answer:
        _server.cache_clear()
    output = "".join(path.read_text() for path in Path().glob("output-*.txt"))
    assert answer and not any(json.loads(answer)) and " is off after" not in output, output
    return [json.loads(Path(f"truth-{rank}.json").read_text()) for rank in range(ranks)]
