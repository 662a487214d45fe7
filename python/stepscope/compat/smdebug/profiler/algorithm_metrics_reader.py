"""Steps, passes, operators, loader requests and the framework's other spans."""

from __future__ import annotations

from typing import Any, Sequence

from ._source import PathName, Source
from .metrics_reader_base import PYTHON_TIMELINE, MetricsReaderBase, window_options
from .trace_event_file_parser import TraceEvent

_FILE_ENDINGS = {
    PYTHON_TIMELINE: "_pythontimeline.json",
    "DetailedframeworkMetrics": "_model_timeline.json",
    "": "_horovod_timeline.json",
    "SMDataParallelMetrics": "_smdataparallel_timeline.json",
    "TFProfilerMetrics": ".trace.json.gz",
}
_COLUMNS = ("start_ns", "end_ns", "event_name", "event_phase", "node_id", "file_type", "pid", "tid", "step", "args")


def _microseconds(nanoseconds: int) -> float:
    return nanoseconds / 1000 if nanoseconds % 1000 else nanoseconds // 1000


class AlgorithmMetricsReader(MetricsReaderBase):
    """Its events are TraceEvents."""

    def _file_times_ns(self) -> tuple[int, int]:
        about = self._source.about
        return about.first_framework_file_ns, about.last_framework_file_ns

    def _events(self, start_us: int, end_us: int, event_type: str | None, suffixes: Sequence[str] | None) -> list[Any]:
        endings = ("",) if suffixes is None else (suffixes,) if isinstance(suffixes, str) else tuple(suffixes)
        chosen = {file_type for file_type, ending in _FILE_ENDINGS.items() if ending.endswith(endings)}
        table = self._source.table("events", **window_options(start_us, end_us))
        track_numbers = {track: number for number, track in enumerate(dict.fromkeys(table["event_phase"]), 1)}
        return [
            TraceEvent(
                _microseconds(start),
                _microseconds(end),
                _microseconds(end - start),
                name,
                track,
                node,
                file_type,
                pid,
                tid,
                track_numbers[track],
                step,
                args,
            )
            for start, end, name, track, node, file_type, pid, tid, step, args in zip(*(table[key] for key in _COLUMNS))
            if file_type in chosen
        ]

    def _frame(
        self, start_us: float | None = None, end_us: float | None = None, last_column: str = "pin_memory"
    ) -> Any:
        table = self._source.table("events", last_column=last_column, **window_options(start_us, end_us))
        return table.to_pandas(categorical=True)


class LocalAlgorithmMetricsReader(AlgorithmMetricsReader):
    def __init__(self, trace_root_folder: PathName | Source, use_in_memory_cache: bool = False) -> None:
        super().__init__(trace_root_folder, use_in_memory_cache)


class S3AlgorithmMetricsReader(AlgorithmMetricsReader):
    def __init__(self, s3_trial_path: PathName | Source, use_in_memory_cache: bool = False) -> None:
        super().__init__(s3_trial_path, use_in_memory_cache)
