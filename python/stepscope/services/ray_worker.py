"""The Ray task: hands its bytes to the stepscope executable on the worker's node, and returns what that writes.

This module travels with the task, so it imports nothing else of stepscope.
"""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
from typing import NamedTuple

# How `stepscope _task` refuses another build's task. Releases that have no such command exit so too.
OTHER_BUILD = 2


class Program(NamedTuple):
    """The stepscope that asks."""

    executable: str
    version: str
    build: str


def _candidates(program: Program) -> list[str]:
    paths = [program.executable, shutil.which("stepscope"), os.path.join(os.path.dirname(sys.executable), "stepscope")]
    # In a notebook, the executable that asks is Python.
    named = [path for path in paths if path and os.path.basename(path) == "stepscope"]
    return [path for path in dict.fromkeys(named) if os.access(path, os.X_OK)]


def _describe_mismatch(program: Program, others: list[str]) -> str:
    found = f"only another build of stepscope ({others[0]})" if others else "no stepscope"
    return (
        f"the worker on {socket.gethostname()} has {found}; it needs version {program.version}, build "
        f"{program.build}, beside its Python, on its PATH, or at the same path as here"
    )


def _run(program: Program, task: bytes) -> bytes | str:
    others = []
    for path in _candidates(program):
        try:
            done = subprocess.run(
                [path, "_task", program.build],
                input=task,
                capture_output=True,
                env={**os.environ, "STEPSCOPE_PRIVATE_PYTHON": sys.executable},
            )
        except OSError:
            continue  # built for another kind of machine
        if done.returncode == 0:
            return done.stdout
        if done.returncode < 0:
            raise ChildProcessError(f"stepscope was killed by signal {-done.returncode} on {socket.gethostname()}")
        if done.returncode != OTHER_BUILD:
            return f"{path} failed on {socket.gethostname()}: {done.stderr.decode(errors='replace').strip()}"
        others.append(path)
    return _describe_mismatch(program, others)


def run_task(program: Program, task: bytes) -> tuple[str, bytes | str]:
    """The node's id, and the reply or why there is none. An exception means that another try may succeed."""
    import ray

    return ray.get_runtime_context().get_node_id(), _run(program, task)
