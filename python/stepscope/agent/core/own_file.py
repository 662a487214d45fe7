"""Descriptors of ours in the job's process, with the cautions of src/base/io/own_file.h."""

from __future__ import annotations

import ctypes
import fcntl
import os

HIGH_DESCRIPTOR = 200
_CLOSE_ON_EXEC = 1


def _identity(fd: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class OwnFile:
    def __init__(self, low: int) -> None:
        try:
            self._fd: int = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
        except OSError:
            self._fd = os.dup(low)  # the process may not have so many
        finally:
            os.close(low)
        self._identity = _identity(self._fd)

    def is_ours(self) -> bool:
        return _identity(self._fd) == self._identity

    def fileno(self) -> int:
        if not self.is_ours():
            raise OSError("the job has closed a file descriptor that stepscope was using")
        return self._fd

    def close(self) -> None:
        if self.is_ours():
            os.close(self._fd)


def memory_file(name: str) -> OwnFile:
    # Not os.memfd_create, which Pythons built for old systems lack. Many of conda's are.
    fd = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return OwnFile(fd)
