"""For the few adapters that read a run's files themselves."""

from __future__ import annotations

from . import _library


def local_path(path: str) -> str:
    """A local path as it is, or that of an s3:// URI's mirror, brought up to date."""
    return _library.call("local_path", {"path": path}).text if path.startswith("s3://") else path
