"""A job's system metrics and framework events as DataFrames."""

from __future__ import annotations

import datetime
import math
import os
import re
from typing import Any, Optional, Sequence, Tuple

from ..._frames import microseconds, numpy, pandas, plain_text, time_texts
from ..._readers import readers_of
from ..._source import PathName, Source
from ..._steps import is_of_training
from ...utils import TIME_FORMAT, convert_utc_datetime_to_microseconds

Window = Tuple[Optional[float], Optional[float]]

_ALL_TIME: Window = (None, None)
_NO_TIME: Window = (math.inf, math.inf)
_PINNING = {-1: "NA", 0: "False", 1: "True"}


def _as_list(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def _named(events: Any, names: Sequence[str] | None) -> Any:
    wanted = _as_list(names)
    return events[events["event_name"].isin(wanted) | events["event_phase"].isin(wanted)] if wanted else events


def _summed_durations(events: Any, counts: Any, key: str) -> dict[str, float]:
    durations = pandas.Series(microseconds((events["end_ns"] - events["start_ns"]).to_numpy()) * counts, events.index)
    sums: dict[str, float] = durations[counts > 0].groupby(events[key], observed=True).sum().to_dict()
    return sums


def _scaled(sums: dict[str, float]) -> dict[str, float]:
    largest = max(sums.values(), default=0) or 1
    return {name: value / largest for name, value in sums.items()}


def _split_steps(sums: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    steps = {name: value for name, value in sums.items() if name.startswith("Step:")}
    return {name: value for name, value in sums.items() if name not in steps}, steps


class PandasFrame:
    """Reads a SageMaker job's profiler output or a recorded run, on disk or on S3.

    Arguments are microseconds since 1970, and `*_us` columns count from `start_time`. While the job runs, each call
    sees its latest data. `use_in_memory_cache` and `scan_interval` have no effect.
    """

    def __init__(self, path: PathName, use_in_memory_cache: bool = False, scan_interval: int = 5_000_000_000) -> None:
        self.path = os.fsdecode(path)
        self._source = Source(path)
        self._source.require_run()
        self.system_metrics_reader, self.framework_metrics_reader = readers_of(self._source)
        about = self._source.about
        self.start_time = (about.first_system_file_ns or about.origin_ns) // 1000
        self._accumulated: dict[str, Any] = {}

    def get_all_system_metrics(self, selected_system_metrics: Sequence[str] | None = None) -> pandas.DataFrame:
        """A row for each reading. The selection is of exact names, such as "cpu0"."""
        self._source.refresh_unless_ended()
        return self._system_frame(_ALL_TIME, selected_system_metrics)

    def get_all_framework_metrics(self, selected_framework_metrics: Sequence[str] | None = None) -> pandas.DataFrame:
        """A row for each span. The selection is of exact names or tracks, such as "Step:ModeKeys.TRAIN"."""
        self._source.refresh_unless_ended()
        return self._framework_frame(_ALL_TIME, selected_framework_metrics)

    def get_all_dataloader_metrics(self, selected_framework_metrics: Sequence[str] | None = None) -> pandas.DataFrame:
        """The same spans with their loader's settings. The selection is of patterns to search for."""
        self._source.refresh_unless_ended()
        events, patterns = self.framework_metrics_reader._frame(), _as_list(selected_framework_metrics)
        if patterns:
            names = [*events["event_name"].cat.categories, *events["event_phase"].cat.categories]
            found = [name for name in names if any(re.search(pattern, name) for pattern in patterns)]
            events = _named(events, found) if found else events[:0]
        return pandas.DataFrame(
            {
                **self._time_columns(events),
                "duration_us": microseconds((events["end_ns"] - events["start_ns"]).to_numpy()),
                "pid": events["pid"].to_numpy(),
                "framework_metric": plain_text(events["metric"]),
                **{name: events[name].to_numpy() for name in ("step", "worker_id", "num_workers")},
                "pin_memory": events["pin_memory"].map(_PINNING).to_numpy(),
                "process": plain_text(events["event_phase"]),
                "node_id": plain_text(events["node_id"]),
            }
        )

    def get_profiler_data_by_time(
        self,
        start_time_us: float,
        end_time_us: float,
        cache_metrics: bool = False,
        selected_framework_metrics: Sequence[str] | None = None,
        selected_system_metrics: Sequence[str] | None = None,
        get_framework_metrics: bool = True,
        get_system_metrics: bool = True,
    ) -> tuple[pandas.DataFrame, pandas.DataFrame]:
        """The system and framework frames of a window. With `cache_metrics`, also the rows of earlier such calls."""
        self._source.refresh_unless_ended()
        window = (start_time_us, end_time_us)
        system = self._system_frame(window if get_system_metrics else _NO_TIME, selected_system_metrics)
        framework = self._framework_frame(window if get_framework_metrics else _NO_TIME, selected_framework_metrics)
        return self._accumulate(system, framework) if cache_metrics else (system, framework)

    def get_profiler_data_by_step(
        self, start_step: int, end_step: int, cache_metrics: bool = False
    ) -> tuple[pandas.DataFrame, pandas.DataFrame]:
        """The spans of those training steps, both included, and the readings from the first span to the last."""
        framework = self.get_all_framework_metrics()
        framework = framework[framework["step"].between(start_step, end_step)]
        framework = framework[is_of_training(framework)]
        start, end = framework["start_time_us"].min(), framework["end_time_us"].max()
        window = _NO_TIME if framework.empty else (start + self.start_time, end + self.start_time)
        system = self._system_frame(window, None)
        return self._accumulate(system, framework) if cache_metrics else (system, framework)

    def get_framework_metrics_by_timesteps(
        self, timestep_list: Sequence[str] = (), selected_framework_metrics: Sequence[str] | None = None
    ) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
        """Adds up the length of each span that is open at each of these times.

        Gives the sums by track, scaled so that the largest is 1; microseconds by name; and microseconds by step track.
        """
        times = self._sorted_times_ns(timestep_list)
        events = self._events_between(times, times, selected_framework_metrics)
        counts = times.searchsorted(events["end_ns"], "left") - times.searchsorted(events["start_ns"], "right")
        tracks, steps = _split_steps(_summed_durations(events, counts, "event_phase"))
        return _scaled(tracks), _split_steps(_summed_durations(events, counts, "event_name"))[0], steps

    def get_framework_metrics_by_begin_and_end_timesteps(
        self,
        begin_timestep_list: Sequence[str],
        end_timestep_list: Sequence[str],
        selected_framework_metrics: Sequence[str] | None = None,
    ) -> tuple[dict[str, float], dict[str, float]]:
        """The same for the spans that touch each interval, steps aside: by track and by name, both scaled."""
        begins, ends = self._sorted_times_ns(begin_timestep_list), self._sorted_times_ns(end_timestep_list)
        if len(begins) != len(ends):
            raise ValueError(f"{len(begins)} intervals begin, but {len(ends)} end")
        events = self._events_between(begins, ends, selected_framework_metrics)
        counts = begins.searchsorted(events["end_ns"], "right") - ends.searchsorted(events["start_ns"], "left")
        tracks, names = (
            _split_steps(_summed_durations(events, counts, key))[0] for key in ("event_phase", "event_name")
        )
        return _scaled(tracks), _scaled(names)

    def convert_datetime_to_timestamp(self, timestamp: str | datetime.datetime) -> int:
        """A time as the frames write it, in microseconds since 1970."""
        return convert_utc_datetime_to_microseconds(
            datetime.datetime.strptime(timestamp, TIME_FORMAT) if isinstance(timestamp, str) else timestamp
        )

    def _sorted_times_ns(self, texts: Sequence[str]) -> Any:
        return numpy.array(sorted(map(self.convert_datetime_to_timestamp, texts)), numpy.int64) * 1000

    def _events_between(self, begins_ns: Any, ends_ns: Any, names: Sequence[str] | None) -> Any:
        self._source.refresh_unless_ended()
        window: Window = (begins_ns[0] // 1000, ends_ns[-1] // 1000) if len(begins_ns) else _NO_TIME
        return _named(self.framework_metrics_reader._frame(*window, last_column="event_phase"), names)

    def _system_frame(self, window: Window, names: Sequence[str] | None) -> Any:
        readings = self.system_metrics_reader._frame(*window)
        if _as_list(names):
            readings = readings[readings["name"].isin(_as_list(names))]
        times = readings["time_ns"].to_numpy()
        columns = {
            "timestamp": time_texts(times),
            "timestamp_us": times // 1000 - self.start_time,
            "value": readings["value"].to_numpy(),
            "system_metric": plain_text(readings["name"]),
            "dimension": plain_text(readings["dimension"]),
            "nodeID": plain_text(readings["node_id"]),
            "type": plain_text(readings["type"]),
        }
        return pandas.DataFrame(columns, copy=False)

    def _framework_frame(self, window: Window, names: Sequence[str] | None) -> Any:
        events = _named(self.framework_metrics_reader._frame(*window, last_column="bytes"), names)
        columns = {
            **self._time_columns(events),
            "tid": events["tid"].to_numpy(),
            "pid": events["pid"].to_numpy(),
            "framework_metric": plain_text(events["metric"]),
            "step": events["step"].to_numpy(),
            "bytes": events["bytes"].to_numpy(),
            "process": plain_text(events["event_phase"]),
            "nodeID": plain_text(events["node_id"]),
        }
        return pandas.DataFrame(columns, copy=False)

    def _time_columns(self, events: Any) -> dict[str, Any]:
        starts, ends = events["start_ns"].to_numpy(), events["end_ns"].to_numpy()
        return {
            "start_time": time_texts(starts),
            "end_time": time_texts(ends),
            "start_time_us": microseconds(starts - 1000 * self.start_time),
            "end_time_us": microseconds(ends - 1000 * self.start_time),
        }

    def _accumulate(self, system: Any, framework: Any) -> tuple[Any, Any]:
        for name, frame in (("system", system), ("framework", framework)):
            # Equal events are numbered, so that only those which an earlier call gave are dropped.
            numbered = frame.assign(repeat=frame.groupby(list(frame.columns)).cumcount())
            parts = [part for part in (self._accumulated.get(name), numbered) if part is not None and len(part)]
            self._accumulated[name] = pandas.concat(parts or [numbered]).drop_duplicates(ignore_index=True)
        system, framework = (frame.drop(columns="repeat") for frame in self._accumulated.values())
        return system, framework
