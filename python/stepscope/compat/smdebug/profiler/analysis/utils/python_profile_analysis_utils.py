"""What the analyses of Python profiles return."""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
import pstats
import sys
from typing import TYPE_CHECKING, Any

from stepscope._extras import require

from ...python_profile_utils import PythonProfileModes, StepPhase

if TYPE_CHECKING:
    import pandas

_FUNCTION_COLUMNS = ["function_name", "prim_calls", "total_calls", "total_time", "cumulative_time"]


class Metrics(enum.Enum):
    TOTAL_TIME = "tottime"
    CUMULATIVE_TIME = "cumtime"
    PRIMITIVE_CALLS = "pcalls"
    TOTAL_CALLS = "ncalls"


@dataclasses.dataclass(frozen=True)
class StepPythonProfileStats:
    """One profiled stretch. Outside the loop, its first step is -1 and its last is infinity."""

    profiler_name: str
    framework: str | None
    node_id: str
    start_mode: PythonProfileModes
    start_step: int
    start_phase: StepPhase
    start_time_since_epoch_in_micros: float
    end_mode: PythonProfileModes
    end_step: float
    end_phase: StepPhase
    end_time_since_epoch_in_micros: float
    stats_path: str


@dataclasses.dataclass(frozen=True)
class cProfileFunctionStats:
    """Times are in seconds; `total_time` leaves out the functions that it calls."""

    function_name: str
    prim_calls: int
    total_calls: int
    total_time: float
    cumulative_time: float
    callers: list[str]


class cProfileStats:
    """The sum of some segments. `ps` is a pstats.Stats."""

    def __init__(self, ps: pstats.Stats) -> None:
        self.ps: Any = ps

    @functools.cached_property
    def function_stats_list(self) -> list[cProfileFunctionStats]:
        name = pstats.func_std_string  # type: ignore[attr-defined]
        return [
            cProfileFunctionStats(name(function), primitive, calls, own, total, list(map(name, callers)))
            for function, (primitive, calls, own, total, callers) in self.ps.stats.items()
        ]

    def print_top_n_functions(self, by: Metrics, n: int = 10) -> None:
        self.ps.stream = sys.stdout
        self.ps.sort_stats(Metrics(by).value).print_stats(int(n))

    def get_function_stats(self) -> pandas.DataFrame:
        """A row for each function, with the fields of `function_stats_list` as columns."""
        rows = [[getattr(function, name) for name in _FUNCTION_COLUMNS] for function in self.function_stats_list]
        return require("pandas").DataFrame(rows, columns=_FUNCTION_COLUMNS)


@dataclasses.dataclass
class PyinstrumentStepStats:
    """One segment: a page for an IFrame, and pyinstrument's JSON."""

    html_file_path: str
    _json_path: str = dataclasses.field(repr=False)

    @functools.cached_property
    def json_stats(self) -> Any:
        with open(self._json_path, encoding="utf-8", errors="replace") as file:
            return json.load(file)
