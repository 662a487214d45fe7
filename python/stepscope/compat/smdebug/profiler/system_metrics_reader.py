"""CPU, GPU, memory, disk and network readings."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from ._source import PathName, Source
from .metrics_reader_base import MetricsReaderBase, window_options


class SystemProfilerEvent(NamedTuple):
    type: str
    name: str
    dimension: str
    value: float
    node_id: str
    timestamp: float  # seconds since 1970


class SystemMetricsReader(MetricsReaderBase):
    """Its events are SystemProfilerEvents."""

    def _file_times_ns(self) -> tuple[int, int]:
        about = self._source.about
        return about.first_system_file_ns, about.last_system_file_ns

    def _events(self, start_us: int, end_us: int, event_type: str | None, suffixes: Sequence[str] | None) -> list[Any]:
        table = self._source.table("system", **window_options(start_us, end_us))
        columns = [table[name] for name in SystemProfilerEvent._fields[:-1]]
        events = map(SystemProfilerEvent, *columns, [time / 10**9 for time in table["time_ns"]])
        return [event for event in events if event_type in (None, event.type)]

    def _frame(self, start_us: float | None = None, end_us: float | None = None) -> Any:
        return self._source.table("system", **window_options(start_us, end_us)).to_pandas(categorical=True)


class LocalSystemMetricsReader(SystemMetricsReader):
    def __init__(self, trace_root_folder: PathName | Source, use_in_memory_cache: bool = False) -> None:
        super().__init__(trace_root_folder, use_in_memory_cache)


class S3SystemMetricsReader(SystemMetricsReader):
    def __init__(self, s3_trial_path: PathName | Source, use_in_memory_cache: bool = False) -> None:
        super().__init__(s3_trial_path, use_in_memory_cache)
