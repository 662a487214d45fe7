"""The windows: which steps, or which seconds, get each kind of profiling."""

from __future__ import annotations

import enum
import json

from ._checks import check_argument, is_positive, is_regex, is_whole

# As far as the reader of the configuration file goes. It also tells seconds from milliseconds.
_LATEST_TIME = 4_000_000_000


class PythonProfiler(enum.Enum):
    CPROFILE = "cprofile"
    PYINSTRUMENT = "pyinstrument"


class cProfileTimer(enum.Enum):
    """DEFAULT takes each of the others in turn, in steps 9, 10 and 11."""

    TOTAL_TIME = "total_time"
    CPU_TIME = "cpu_time"
    OFF_CPU_TIME = "off_cpu_time"
    DEFAULT = "default"


def _describe_range(
    start_step: int | None, num_steps: int | None, start_unix_time: int | None, duration: float | None
) -> dict[str, object]:
    check_argument(start_step is None or is_whole(start_step, 0), "start_step", "a whole number from 0", start_step)
    check_argument(num_steps is None or is_whole(num_steps, 1), "num_steps", "a whole number from 1", num_steps)
    is_time = start_unix_time is None or (is_whole(start_unix_time, 0) and start_unix_time < _LATEST_TIME)
    check_argument(is_time, "start_unix_time", "whole seconds since 1970", start_unix_time)
    check_argument(duration is None or is_positive(duration), "duration", "seconds above 0", duration)
    if start_step is None and num_steps is None:
        times = {"StartTimeInSecSinceEpoch": start_unix_time, "Duration": duration}
        return {key: value for key, value in times.items() if value is not None}
    if start_unix_time is not None or duration is not None:
        raise AssertionError("a window is given in steps or in time, not in both")
    return {"StartStep": start_step or 0, "NumSteps": num_steps or 1}


class _Window:
    name: str
    _default_steps: tuple[int, int]  # the first, and how many

    def __init__(
        self,
        start_step: int | None = None,
        num_steps: int | None = None,
        start_unix_time: int | None = None,
        duration: float | None = None,
        profile_default_steps: bool = False,
    ) -> None:
        check_argument(
            isinstance(profile_default_steps, bool), "profile_default_steps", "a bool", profile_default_steps
        )
        if profile_default_steps or all(bound is None for bound in (start_step, num_steps, start_unix_time, duration)):
            start_step, num_steps = self._default_steps
        self._range = _describe_range(start_step, num_steps, start_unix_time, duration)

    def _to_json(self) -> dict[str, object]:
        return dict(self._range)

    def to_json_string(self) -> str:
        """A Python dict literal, laid out as the SDK does: its last comma keeps it from being JSON."""
        entries = (f'"{key}": {json.dumps(value, ensure_ascii=False)}, ' for key, value in self._to_json().items())
        return "{" + "".join(entries) + "}"


class DetailedProfilingConfig(_Window):
    """When the framework's own profiler runs, as `--detailed`. By default, in step 5."""

    name, _default_steps = "DetailedProfilingConfig", (5, 1)


class DataloaderProfilingConfig(_Window):
    """When the loader's work is timed, as `--dataloader`. By default, in step 7. `metrics_regex` leaves nothing out."""

    name, _default_steps = "DataloaderProfilingConfig", (7, 1)

    def __init__(
        self,
        start_step: int | None = None,
        num_steps: int | None = None,
        start_unix_time: int | None = None,
        duration: float | None = None,
        profile_default_steps: bool = False,
        metrics_regex: str = ".*",
    ) -> None:
        super().__init__(start_step, num_steps, start_unix_time, duration, profile_default_steps)
        check_argument(is_regex(metrics_regex), "metrics_regex", "a regular expression", metrics_regex)
        self.metrics_regex = metrics_regex

    def _to_json(self) -> dict[str, object]:
        return {**self._range, "MetricsRegex": self.metrics_regex}


class PythonProfilingConfig(_Window):
    """When Python is profiled, as `--python`. By default, in steps 9 to 11."""

    name, _default_steps = "PythonProfilingConfig", (9, 3)

    def __init__(
        self,
        start_step: int | None = None,
        num_steps: int | None = None,
        start_unix_time: int | None = None,
        duration: float | None = None,
        profile_default_steps: bool = False,
        python_profiler: PythonProfiler = PythonProfiler.CPROFILE,
        cprofile_timer: cProfileTimer = cProfileTimer.TOTAL_TIME,
    ) -> None:
        super().__init__(start_step, num_steps, start_unix_time, duration, profile_default_steps)
        timer = cProfileTimer.DEFAULT if profile_default_steps else cprofile_timer
        check_argument(
            isinstance(python_profiler, PythonProfiler), "python_profiler", "a PythonProfiler", python_profiler
        )
        check_argument(isinstance(timer, cProfileTimer), "cprofile_timer", "a cProfileTimer", timer)
        self.python_profiler = python_profiler
        self.cprofile_timer = timer if python_profiler is PythonProfiler.CPROFILE else None

    def _to_json(self) -> dict[str, object]:
        timer = {"cProfileTimer": self.cprofile_timer.value} if self.cprofile_timer else {}
        return {**self._range, "ProfilerName": self.python_profiler.value, **timer}


class HorovodProfilingConfig(_Window):
    """Accepted and written to the file, but it opens no window."""

    name, _default_steps = "HorovodProfilingConfig", (13, 1)


class SMDataParallelProfilingConfig(_Window):
    """Accepted and written to the file, but it opens no window."""

    name, _default_steps = "SMDataParallelProfilingConfig", (15, 1)
