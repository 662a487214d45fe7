"""What the readers of system metrics and of framework events share."""

from __future__ import annotations

import math
from typing import Any, Sequence

from ._source import PathName, Source, logger
from .utils import TimeUnits, convert_utc_timestamp_to_microseconds

PYTHON_TIMELINE = "PythontimelineMetrics"

_LATEST_NS = 2**62


def _bounded(time: float, latest: int = _LATEST_NS) -> float:
    return max(min(time, latest), -latest)


def window_options(start_us: float | None, end_us: float | None) -> dict[str, int | None]:
    """The core's half-open window for one that includes both ends. None is no bound."""
    start, end = (None if us is None else math.floor(_bounded(us, _LATEST_NS // 1000)) for us in (start_us, end_us))
    return {"start": None if start is None else 1000 * start, "end": None if end is None else 1000 * (end + 1)}


class MetricsReaderBase:
    """Reads a SageMaker job's profiler output or a recorded run, on disk or on S3. Times are microseconds since 1970.

    The run is kept in memory in compact form whatever `use_in_memory_cache` says.
    """

    def __init__(self, path: PathName | Source, use_in_memory_cache: bool = False) -> None:
        self._source = path if isinstance(path, Source) else Source(path)

    def refresh_event_file_list(self) -> None:
        """Makes later calls see what the job has written since."""
        self._source.refresh()

    def get_timestamp_of_first_available_file(self) -> int:
        """The time in the first file's name; for a recorded run, of its first data. 0 while there is none."""
        return self._file_times_ns()[0] // 1000

    def get_timestamp_of_latest_available_file(self) -> int:
        """The time in the last file's name; for a recorded run, of its last data. 0 while there is none."""
        return self._file_times_ns()[1] // 1000

    def get_events(
        self,
        start_time: float,
        end_time: float,
        unit: TimeUnits = TimeUnits.MICROSECONDS,
        event_type: str | None = None,
        file_suffix_filter: Sequence[str] | None = None,
    ) -> list[Any]:
        """The events that touch the window, with both its ends. `event_type` is a system metric's type."""
        start, end = (convert_utc_timestamp_to_microseconds(_bounded(time), unit) for time in (start_time, end_time))
        return self._events(start, end, event_type, file_suffix_filter)

    def get_events_by_step(
        self,
        start_step: int,
        end_step: int,
        event_type: str | None = None,
        file_suffix_filter: Sequence[str] | None = None,
    ) -> list[Any]:
        """The events from the start of one training step until that of the other. Empty if either is missing."""
        start, end = self._get_time_interval_for_step(start_step, end_step)
        return self._events(start, end, event_type, file_suffix_filter) if end else []

    def _get_time_interval_for_step(self, start_step: int, end_step: int) -> tuple[int, int]:
        from ._steps import is_of_training

        events = self._source.table("events", last_column="file_type").to_pandas(categorical=True)
        events = events[events["step"].isin([start_step, end_step]) & (events["file_type"] == PYTHON_TIMELINE)]
        events = events.assign(start_time_us=events["start_ns"] // 1000, end_time_us=events["end_ns"] // 1000)
        events = events.rename(columns={"metric": "framework_metric", "node_id": "nodeID"})
        starts = events[is_of_training(events)].groupby("step")["start_time_us"].min()
        if start_step in starts.index and end_step in starts.index:
            return int(starts[start_step]), int(starts[end_step]) - 1
        logger.warning(
            "%s has no training step %s", self._source.path, end_step if start_step in starts.index else start_step
        )
        return 0, 0

    def _file_times_ns(self) -> tuple[int, int]:
        raise NotImplementedError

    def _events(self, start_us: int, end_us: int, event_type: str | None, suffixes: Sequence[str] | None) -> list[Any]:
        raise NotImplementedError

    def _frame(self, start_us: float | None = None, end_us: float | None = None) -> Any:
        """The same events as columns, with text as Categoricals."""
        raise NotImplementedError
