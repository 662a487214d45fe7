"""Runs `stepscope serve` for as long as the kernel lives."""

from __future__ import annotations

import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from typing import Sequence

from .._errors import Error

# The server has a session of its own, so that interrupting a cell does not end it. A second process in that session
# ends it when the pipe from the kernel closes, however the kernel went.
_WITH_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


def _executable() -> str:
    """The one that was installed with this package, if that can be told."""
    package = pathlib.Path(__file__).resolve().parents[1]
    folders = [package / "bin", package.parent / "bin", sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    found = shutil.which("stepscope", path=os.pathsep.join(map(str, folders)))
    if not found:
        raise Error("the stepscope command is not on the PATH")
    return found


class Server:
    def __init__(self, arguments: Sequence[str]) -> None:
        """Returns once it listens, and raises Error with its message if it ends instead."""
        with tempfile.TemporaryFile() as messages:
            self._process = subprocess.Popen(
                ["sh", "-c", _WITH_LIFELINE, "sh", _executable(), "serve", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                start_new_session=True,
                env={**os.environ, "STEPSCOPE_PRIVATE_NOTEBOOK": "1"},
            )
            assert self._process.stdout
            try:
                self.url = self._process.stdout.readline().decode().strip()
                messages.seek(0)
                self.messages = messages.read().decode(errors="replace")
                if not self.url.startswith("http"):
                    raise Error(self.messages.strip() or "`stepscope serve` exited before it printed its URL")
            except BaseException:
                self.stop()
                raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        # Closing the pipe is not enough while a forked worker holds it too.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.communicate()
