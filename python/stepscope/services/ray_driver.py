"""Schedules the executable's tasks on a Ray cluster. src/engine/ray/cluster.c has the other end of the socket."""

from __future__ import annotations

import contextlib
import logging
import os
import queue
import socket
import struct
import sys
import threading
from typing import Any
from urllib.parse import urlsplit

from . import ray_worker
from .failure import ServiceError, describe

SOCKET_DESCRIPTOR = 4
NUMBER, TASK_HEAD = struct.Struct("=Q"), struct.Struct("=QQ")
CONNECT_SECONDS, RETRIES = 10, 3
# Replies are taken in order, so enough tasks must be under way for a slow one not to idle the other cores.
TASKS_PER_CORE, MIN_WINDOW = 4, 16


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ServiceError(f"'{address}' is not a Ray address; give HOST:PORT, ray://HOST:PORT or auto")
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        raise ServiceError(f"cannot reach a Ray cluster at {address}: {describe(error)}") from None


def _short_message(error: BaseException) -> str:
    """Ray's errors about a task hold the whole traceback of its cause."""
    return " ".join(str(getattr(error, "cause", None) or error).split())[:600] or type(error).__name__


def _connect(address: str) -> Any:
    _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Something that listens but is not Ray should cost seconds.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise ServiceError(f"cannot join the Ray cluster at {address}: {_short_message(error)}") from None
    ray.cloudpickle.register_pickle_by_value(ray_worker)
    return ray


class _Scheduler:
    def __init__(self, ray: Any, program: ray_worker.Program, channel: socket.socket) -> None:
        self._ray, self._program, self._channel = ray, program, channel
        self._task = ray.remote(num_cpus=1, max_retries=RETRIES, retry_exceptions=[ChildProcessError])(
            ray_worker.run_task
        )
        self._nodes: dict[int, str] = {}
        self._under_way: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self._failure: str | None = None

    def _submit(self, key: int, task: bytes) -> Any:
        if key not in self._nodes:
            return self._task.remote(self._program, task)
        near_its_cache = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            self._nodes[key], soft=True
        )
        return self._task.options(scheduling_strategy=near_its_cache).remote(self._program, task)

    def _deliver_replies(self) -> None:
        while not self._failure:
            key, reference = self._under_way.get()
            try:
                self._nodes[key], reply = self._ray.get(reference)
                if isinstance(reply, str):
                    self._failure = reply
                else:
                    self._channel.sendall(NUMBER.pack(len(reply)) + reply)
            except Exception as error:
                self._failure = f"a task failed: {_short_message(error)}"
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        """Until either side hangs up."""
        threading.Thread(target=self._deliver_replies, daemon=True).start()
        with self._channel.makefile("rb") as tasks, contextlib.suppress(ConnectionError):
            while len(head := tasks.read(TASK_HEAD.size)) == TASK_HEAD.size:
                key, size = TASK_HEAD.unpack(head)
                self._under_way.put((key, self._submit(key, tasks.read(size))))
        if self._failure:
            raise ServiceError(self._failure)


def serve(address: str, executable: str, version: str, build: str) -> None:
    with socket.socket(fileno=SOCKET_DESCRIPTOR) as channel:
        ray = _connect(address)
        cores = int(ray.cluster_resources().get("CPU", 0))
        if not cores:
            print("stepscope: warning: the Ray cluster has no CPUs; waiting for a node to join", file=sys.stderr)
        channel.sendall(NUMBER.pack(max(TASKS_PER_CORE * cores, MIN_WINDOW)))
        _Scheduler(ray, ray_worker.Program(executable, version, build), channel).run()
