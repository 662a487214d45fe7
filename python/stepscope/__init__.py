"""stepscope: a profiler for machine-learning training.

`stepscope record -- python train.py` needs none of this. `record` does the same from inside a program, and `step` and
`span` mark what no hook recognises. `open` reads a run or a trace for analysis; docs/python.md is the manual.
Names that are not in `__all__` are private, except for the `compat` package.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

from ._recording import record

# Under `stepscope record`, the agent that the recorder brought along is the one at work.
if TYPE_CHECKING or "_stepscope_agent" not in sys.modules:
    from .agent.marks import span, step
else:
    from _stepscope_agent.marks import span, step

if TYPE_CHECKING:
    from ._errors import Error, QueryError, ReadError, ReadWarning, SeveralRunsError, WriteError
    from ._run import Run, diff, open, runs, views
    from ._table import Table
else:
    # A training script imports this package for `step` and `span`, and should not pay for the rest.
    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext stepscope` calls. It adds the magics `%stepscope` and `%%stepscope`."""
    from ._notebook.magics import register

    register(shell)


_HOMES = {
    **dict.fromkeys(["Error", "QueryError", "ReadError", "ReadWarning", "SeveralRunsError", "WriteError"], "._errors"),
    **dict.fromkeys(["Run", "diff", "open", "runs", "views"], "._run"),
    "Table": "._table",
}

__all__ = [
    "Error",
    "QueryError",
    "ReadError",
    "ReadWarning",
    "Run",
    "SeveralRunsError",
    "Table",
    "WriteError",
    "diff",
    "open",
    "record",
    "runs",
    "span",
    "step",
    "views",
]
__version__ = "0.1.0"
