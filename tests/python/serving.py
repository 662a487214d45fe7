"""Starts `stepscope serve` on a port that the system chooses, and builds the runs that its tests look at."""

import contextlib
import http.client
import json
import os
import subprocess
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import EXECUTABLE, Trace

HOSTILE = '</script><img src=x onerror="window.pwned=1"><!--'


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        self.port = urlsplit(self.url).port
        self.token = dict(parse_qsl(urlsplit(self.url).query))

    def send(self, target, method="GET", **options):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)) as connection:
            connection.request(method, target, **options)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def get(self, path, headers=None, /, **parameters):
        return self.send(f"{path}?{urlencode({**parameters, **self.token})}", headers=headers or {})

    def ask(self, question, /, **parameters):
        response = self.get(f"/api/{question}", **parameters)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def stop(self):
        """Returns what it wrote on stderr."""
        self.process.terminate()
        errors = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, errors
        return errors


@contextlib.contextmanager
def serve(*arguments, env=None):
    clean = {name: value for name, value in os.environ.items() if name not in ("SSH_CONNECTION", "SLURM_JOB_ID")}
    process = subprocess.Popen(
        [EXECUTABLE, "serve", "--port", "0", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**clean, **(env or {})},
    )
    try:
        server = Server(process)
        yield server
        if process.returncode is None:
            server.stop()
    finally:
        process.kill()


def rows_of(table):
    return [dict(zip((column["name"] for column in table["columns"]), row)) for row in table["rows"]]


def training_trace(rank=None, steps=20, fetch=400, slow_step=None, name="aten::mm"):
    """Steps of 600 us and a fetch, each with an operator, two kernels, Python calls and an allocation."""
    trace, start = Trace(pid=100 + (rank or 0), rank=rank), 0
    for number in range(steps):
        ready = start + (10 * fetch if number == slow_step else fetch)
        trace.step(number, start, ready + 600).fetch(start + 2, ready - 2)
        trace.span("python_function", "train.py(3): main", start, ready + 600)
        trace.span("python_function", "train.py(9): decode", start + 4, ready - 4)
        trace.op(name, ready, ready + 100).op("aten::relu", ready + 100, ready + 150)
        trace.work("volta_h884gemm_64x64", (ready + 10, ready + 20), ready + 30, ready + 330)
        trace.work("relu_kernel", (ready + 110, ready + 120), ready + 330, ready + 430)
        trace.update(ready + 450, ready + 590)
        sizes = {"Bytes": 1000, "Addr": number, "Total Allocated": 1000 * (number + 1), "Total Reserved": 64000}
        args = {"Device Type": 1, "Device Id": 0, **sizes}
        trace.events.append({"ph": "i", "name": "[memory]", "pid": trace.pid, "tid": 1, "ts": ready + 5, "args": args})
        start = ready + 600
    return trace


# Runs until the file `stop` exists, or else for the given number of steps.
MARKED_JOB = """
    import os, sys, time
    import stepscope

    def prepare(password="hunter2"):
        until = time.thread_time() + 0.02
        while time.thread_time() < until: sum(range(200))  # the slow line

    for number in range(int(sys.argv[1])):
        with stepscope.step():
            prepare()
        if os.path.exists("stop"):
            break
"""
