"""What the analysis API raises and warns with."""

from __future__ import annotations

from typing import Sequence


class Error(Exception):
    """The base of stepscope's exceptions."""

    __module__ = "stepscope"


class ReadError(Error, OSError):
    """A path is missing, unreadable, or holds no run. For a missing one it is a FileNotFoundError too."""

    __module__ = "stepscope"


class MissingPathError(ReadError, FileNotFoundError):
    pass


class WriteError(Error, OSError):
    """A result could not be written to its file."""

    __module__ = "stepscope"


class QueryError(Error, ValueError):
    """A view, query, selection or setting is wrong, or the run is closed."""

    __module__ = "stepscope"


class SeveralRunsError(Error, ValueError):
    """The paths hold several runs. `names` lists what `open(..., run=NAME)` takes."""

    __module__ = "stepscope"

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.names = list(names)

    def __str__(self) -> str:
        shown = ", ".join(map(repr, self.names[:20])) + (", ..." if len(self.names) > 20 else "")
        return f"the paths hold {len(self.names)} runs; choose one with run=NAME: {shown}"


class ReadWarning(UserWarning):
    """Part of the input was damaged or missing. What is whole has been kept."""

    __module__ = "stepscope"
