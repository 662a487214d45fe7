"""The process that uploads a run while it is recorded, and the last pass when it ends.

It is no child of the recorder or of the job, and only reads their files, so nothing that befalls it can reach them.
boto3 is imported late, since the job waits for `start`.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from .failure import ServiceError
from .s3_layout import NOTES_FOLDER

if TYPE_CHECKING:
    from .s3_upload import Upload

PERIOD_S = 5.0
POLL_S = 0.1
# For a pass that was cancelled to note what it sent, and to abort its multipart uploads.
GRACE_PERIOD_S = 2.0
NICENESS = 10


def _lease_file(folder: str, recorder: int) -> Path:
    """The uploader goes on while this file exists."""
    return Path(folder, NOTES_FOLDER, f"{recorder}@{socket.gethostname()}")


def _is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in (b"Z", b"X")
    except OSError:
        return False


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"stepscope: {message}\n", end="", file=sys.stderr, flush=True)


def _keep_sending(upload: Upload, ended: threading.Event) -> None:
    period = float(os.environ.get("STEPSCOPE_PRIVATE_UPLOAD_PERIOD", PERIOD_S))
    has_warned, location = False, upload.location
    while not ended.is_set():
        try:
            upload.send(is_last=False)
        except ServiceError as error:
            if not has_warned and not ended.is_set():
                _say(
                    f"warning: {location}: {error}; the job is recorded in {upload.folder}, and the upload keeps trying"
                )
            has_warned = True
        if upload.location != location and not ended.is_set():
            _say(f"{location} is in use, so this job is uploaded to {upload.location}")
            location = upload.location
        ended.wait(period)


def _follow(folder: str, uri: str, is_restart: bool, recorder: int) -> None:
    from .s3_upload import Upload

    upload, ended, lease = Upload(folder, uri, is_restart), threading.Event(), _lease_file(folder, recorder)
    sender = threading.Thread(target=_keep_sending, args=(upload, ended), daemon=True)
    sender.start()
    while lease.exists() and _is_alive(recorder):
        time.sleep(POLL_S)
    ended.set()
    upload.progress.is_cancelled = True
    sender.join(GRACE_PERIOD_S)
    if lease.exists():
        # The recorder was killed, and what it wrote last says most about why.
        try:
            finish(folder, uri, is_restart, recorder)
        except ServiceError as error:
            _say(f"warning: {uri}: {error}; finish the upload with: stepscope upload {folder} {uri}")


def start(folder: str, uri: str, is_restart: bool, recorder: int) -> None:
    lease = _lease_file(folder, recorder)
    lease.parent.mkdir(exist_ok=True)
    lease.touch()
    if os.fork():
        return
    try:
        os.setsid()
        # A scheduler that ends the job signals every process, and that is when the upload matters most.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        os.nice(NICENESS)
        # The caller reads the reply until its pipe closes. Descriptor 3 holds this package.
        os.closerange(4, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        _follow(folder, uri, is_restart, recorder)
    finally:
        os._exit(0)


def finish(folder: str, uri: str, is_restart: bool, recorder: int) -> str:
    """Gives the URI that the run has."""
    with contextlib.suppress(FileNotFoundError):
        _lease_file(folder, recorder).unlink()
    from .s3_upload import Upload

    upload = Upload(folder, uri, is_restart)
    upload.send(is_last=True)
    return str(upload.location)
