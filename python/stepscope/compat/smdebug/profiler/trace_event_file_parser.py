"""The framework's events. The core does the parsing."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any


@dataclasses.dataclass
class TraceEvent:
    """A span, in microseconds since 1970. `event_phase` is its track. A `pid` or `tid` that is not known is -1."""

    start_time: float
    end_time: float
    duration: float
    event_name: str
    event_phase: str
    node_id: str
    file_type: str
    pid: int
    tid: int
    phase_pid: int
    _step: int = dataclasses.field(repr=False)
    _args: str | None = dataclasses.field(repr=False)
    phase: str = "X"

    @property
    def phase_tid(self) -> int:
        return self.tid

    @functools.cached_property
    def event_args(self) -> dict[str, Any] | None:
        args: dict[str, Any] = json.loads(self._args, strict=False) if self._args else {}
        if self._step >= 0:
            args["step_num"] = self._step
        return args or None
