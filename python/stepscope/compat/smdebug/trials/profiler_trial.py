"""A job's profiler data, for rules that follow it window by window."""

from __future__ import annotations

import os
from typing import Any

from ..exceptions import NoMoreProfilerData
from ..profiler._readers import readers_of
from ..profiler._source import DEFAULT_TIMEOUT, PathName, Source


class ProfilerTrial:
    """Waits for the job's first data. Times are microseconds since 1970, and each wait lasts `timeout` seconds at most.

    `output_dir`, if given, is made for a rule's own files.
    """

    def __init__(
        self, name: str, trial_dir: PathName, output_dir: PathName | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self.name, self.path = name, os.fsdecode(trial_dir)
        self._source, self._timeout = Source(trial_dir), timeout
        self.system_metrics_reader, self.framework_metrics_reader = readers_of(self._source)
        self._source.wait_for("profiler data", lambda: self._latest_us() != 0, timeout)
        about = self._source.about
        firsts = (about.first_system_file_ns, about.framework_start_ns)
        self.first_timestamp = min(filter(None, firsts), default=0) // 1000
        self.output_dir = None if output_dir is None else os.fsdecode(output_dir)
        self.temp_dir = self.output_dir and os.path.join(self.output_dir, ".sagemaker-ignore")
        if self.temp_dir:
            os.makedirs(self.temp_dir, exist_ok=True)

    def job_finished(self) -> bool:
        self._source.refresh_unless_ended()
        return self._source.about.has_ended

    def get_latest_timestamp(self) -> int:
        """The time up to which both kinds of data have come; after the job's end, that of its last data."""
        self._source.refresh_unless_ended()
        return self._latest_us()

    def wait_for_data(self, end_time: float, start_time: float) -> None:
        """Returns once the data reaches `end_time` or the job is over; raises NoMoreProfilerData past its end."""
        source = self._source
        source.wait_for(
            f"data up to {end_time}", lambda: source.about.has_ended or self._latest_us() >= end_time, self._timeout
        )
        if source.about.has_ended and start_time > self._latest_us():
            raise NoMoreProfilerData(end_time)

    def get_system_metrics(self, start_time: float, end_time: float) -> list[Any]:
        return self.system_metrics_reader.get_events(start_time, end_time)

    def get_framework_metrics(self, start_time: float, end_time: float) -> list[Any]:
        return self.framework_metrics_reader.get_events(start_time, end_time)

    def _latest_us(self) -> int:
        about = self._source.about
        ends = [end for end in (about.system_end_ns, about.framework_end_ns) if end] or [0]
        return (max(ends) if about.has_ended else min(ends)) // 1000
