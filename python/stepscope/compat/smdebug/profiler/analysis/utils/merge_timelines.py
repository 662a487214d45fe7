"""A window of all workers' events and system metrics as one Chrome trace, in smdebug's layout."""

from __future__ import annotations

import enum
import itertools
import json
import os
import re
from typing import Any, Dict, Iterator, Mapping, Sequence

from ..._readers import readers_of
from ..._source import PathName, Source, is_uri
from ...system_metrics_reader import SystemProfilerEvent
from ...trace_event_file_parser import TraceEvent

Record = Dict[str, Any]

# A track is numbered from the base of the first of these that its name holds, which orders the viewer's rows.
_TRACK_BASES = {
    "Step:": 1,
    "Forward": 10_000,
    "Backward": 20_000,
    "DataIterator": 30_000,
    "Dataset": 40_000,
    "/device": 50_000,
    "/host": 60_000,
    "gpu_functions": 70_000,
    "cpu_functions": 80_000,
    "Horovod": 90_000,
    "": 1_000_000,
}
_LOW_GPU_PERCENT = 85
_TICK_SECONDS = 0.02
_DEFAULT_FILTER: Mapping[str, Sequence[float]] = {"lowgpu": ()}


class MergeUnit(enum.Enum):
    TIME = "time"
    STEP = "step"


class _Tracks:
    """Numbers tracks and threads as they appear, and keeps the records that name them."""

    def __init__(self) -> None:
        self.names: list[Record] = []
        self._next = {part: itertools.count(base) for part, base in _TRACK_BASES.items()}
        self._tracks: dict[str, int] = {}
        self._threads: dict[tuple[str, str, int, int], int] = {}

    def pid(self, track: str) -> int:
        if track not in self._tracks:
            pid = self._tracks[track] = next(next(numbers for part, numbers in self._next.items() if part in track))
            self.names.append({"name": "process_name", "ph": "M", "pid": pid, "args": {"name": track}})
            self.names.append({"name": "process_sort_index", "ph": "M", "pid": pid, "args": {"sort_index": pid}})
        return self._tracks[track]

    def tid(self, event: TraceEvent) -> int:
        key = (event.event_phase, event.node_id, event.pid, event.tid)
        if key not in self._threads:
            tid = self._threads[key] = len(self._threads) + 1
            name = {"name": f"{event.node_id}_{max(event.tid, 0)}"}
            self.names.append({"name": "thread_name", "ph": "M", "pid": self.pid(key[0]), "tid": tid, "args": name})
        return self._threads[key]


def _span(event: TraceEvent, tracks: _Tracks) -> Record:
    place = {"pid": tracks.pid(event.event_phase), "tid": tracks.tid(event)}
    record = {"name": event.event_name, **place, "ph": "X", "ts": event.start_time, "dur": event.duration}
    return {**record, "args": event.event_args} if event.event_args else record


def _series(sample: SystemProfilerEvent) -> str:
    return f"{sample.name}_{sample.dimension}_{sample.node_id}"


def _point(name: str, kind: str, pid: int, sample: SystemProfilerEvent, args: Record) -> Record:
    return {"name": name, "pid": pid, "tid": 0, "ph": kind, "ts": round(sample.timestamp * 1e6), "args": args}


def _ticks(samples: list[SystemProfilerEvent]) -> Iterator[list[SystemProfilerEvent]]:
    tick: list[SystemProfilerEvent] = []
    for sample in sorted(samples, key=lambda sample: (sample.node_id, sample.timestamp)):
        if tick and (sample.node_id != tick[0].node_id or sample.timestamp - tick[0].timestamp > _TICK_SECONDS):
            yield tick
            tick = []
        tick.append(sample)
    yield tick


def _system_records(samples: list[SystemProfilerEvent], low_percent: float, tracks: _Tracks) -> Iterator[Record]:
    for sample in samples:
        yield _point(_series(sample), "C", tracks.pid("sys_metrics"), sample, {"value": sample.value})
    for tick in _ticks(samples):
        low = [sample for sample in tick if sample.dimension == "GPUUtilization" and sample.value < low_percent]
        if low:
            name, values = "sys_metrics_bottlenecks", {_series(sample): sample.value for sample in tick}
            yield {**_point(name, "i", tracks.pid(name), low[0], values), "s": "t"}


class MergedTimeline:
    """Writes into `output_directory`, a local folder, which by default is the current one."""

    def __init__(
        self, path: PathName, file_suffix_filter: Sequence[str] | None = None, output_directory: PathName | None = None
    ) -> None:
        self.path = os.fsdecode(path)
        self.file_suffix_filter = file_suffix_filter
        self.out_dir = os.curdir if output_directory is None else os.fsdecode(output_directory)
        if is_uri(self.out_dir):
            raise ValueError(f"output_directory must be a local folder, not {self.out_dir}")
        self._source = Source(path)
        self._system_reader, self.framework_metrics_reader = readers_of(self._source)

    def merge_timeline(
        self,
        start: float,
        end: float,
        unit: MergeUnit | str = MergeUnit.TIME,
        sys_metrics_filter: Mapping[str, Sequence[float]] | None = _DEFAULT_FILTER,
    ) -> str:
        """Writes a window, of microseconds since 1970 or of steps without the last, and returns the file's path.

        System metrics are counters, with a mark wherever a GPU is below 85%. {"lowgpu": (50,)} marks those below 50%,
        and None leaves system metrics out.
        """
        if set(sys_metrics_filter or ()) - {"lowgpu"}:
            raise ValueError(f"the only filter is 'lowgpu', not {sys_metrics_filter!r}")
        self._source.refresh_unless_ended()
        self._source.require_run()
        reader, tracks = self.framework_metrics_reader, _Tracks()
        if MergeUnit(unit) is MergeUnit.STEP:
            start, end = reader._get_time_interval_for_step(int(start), int(end))
        events = reader.get_events(start, end, file_suffix_filter=self.file_suffix_filter)
        events.sort(key=lambda event: event.start_time)
        records = [_span(event, tracks) for event in events]
        if sys_metrics_filter:
            low_percent = (sys_metrics_filter["lowgpu"] or (_LOW_GPU_PERCENT,))[0]
            records += _system_records(self._system_reader.get_events(start, end), low_percent, tracks)
        records.sort(key=lambda record: record["ts"])
        node = re.sub(r"[^\w.-]|_", "-", events[0].node_id) if events else "none"
        os.makedirs(self.out_dir, exist_ok=True)
        path = os.path.join(self.out_dir, f"{end:.0f}_{node}_merged_timeline.json")
        with open(path, "w", encoding="utf-8") as file:
            file.write("[\n" + ",\n".join(map(json.dumps, tracks.names + records)) + "\n]\n")
        return path
