"""Python profiles by step, time and phase of the job."""

from __future__ import annotations

import functools
import os
import tempfile
from typing import TYPE_CHECKING, Any, Callable

from stepscope._extras import require

from .._segments import copy_if_new, folder_of, list_segments, sum_segments, write_page
from .._source import PathName, Source
from ..python_profile_utils import PythonProfileModes, StepPhase, python_profile_mode_to_str
from .utils.python_profile_analysis_utils import PyinstrumentStepStats, cProfileStats
from .utils.python_profile_analysis_utils import StepPythonProfileStats as Segment

if TYPE_CHECKING:
    import pandas

_PAGE = "python_stats.html"
_ORDER = {phase: place for place, phase in enumerate(StepPhase)}


def _last_point(segment: Segment) -> tuple[float, int]:
    """SageMaker profiles the second half of a PyTorch step up to the next step's start. It is still part of its own."""
    if segment.start_phase is StepPhase.FORWARD_PASS_END:
        return segment.start_step, _ORDER[StepPhase.STEP_END]
    return segment.end_step, _ORDER[segment.end_phase]


def _job_phase(segment: Segment) -> str:
    if segment.start_phase is StepPhase.START:
        return "initialization"
    return "finalization" if segment.end_phase is StepPhase.END else "training_loop"


class PythonProfileAnalysis:
    """Reads the profiles of `s3_path`, and copies them to `local_profile_dir`/python_stats.

    `s3_path` may be local too. Without it, `local_profile_dir` is read: a run, a job's output, or such a copy.
    The node "any" is that of the earliest profile. A fetch that matches nothing says so, and returns None.
    """

    name = ""

    def __init__(self, local_profile_dir: PathName = "/tmp/python_stats", s3_path: PathName | None = None) -> None:
        self._source = Source(s3_path or local_profile_dir)
        self._copies = os.path.join(os.fsdecode(local_profile_dir), "python_stats") if s3_path else None
        if not s3_path:
            self._source.require_run()
        self.python_profile_stats = self._list()

    def list_profile_stats(self, refresh_stats: bool = True) -> pandas.DataFrame:
        """A row for each file, in order of time."""
        rows = [
            {
                **vars(segment),
                "start_mode": python_profile_mode_to_str(segment.start_mode),
                "end_mode": python_profile_mode_to_str(segment.end_mode),
                "stats_path": path,
            }
            for segment in self._segments(refresh_stats)
            for path in self._files(segment)
        ]
        return require("pandas").DataFrame(rows, columns=list(Segment.__annotations__))

    def list_available_node_ids(self, refresh_stats: bool = True) -> list[str]:
        return sorted({segment.node_id for segment in self._segments(refresh_stats)})

    def fetch_profile_stats_by_step(
        self,
        start_step: int,
        end_step: int | None = None,
        mode: PythonProfileModes = PythonProfileModes.TRAIN,
        start_phase: StepPhase = StepPhase.STEP_START,
        end_phase: StepPhase = StepPhase.STEP_END,
        node_id: str = "any",
        refresh_stats: bool = True,
    ) -> Any:
        """From a phase of one step to a phase of another; by default, the whole of one step."""
        first = (start_step, _ORDER[start_phase])
        last = (start_step if end_step is None else end_step, _ORDER[end_phase])

        def is_chosen(segment: Segment) -> bool:
            is_inside = first <= (segment.start_step, _ORDER[segment.start_phase]) and _last_point(segment) <= last
            ends_in_mode = segment.end_mode == mode or segment.start_phase is StepPhase.FORWARD_PASS_END
            return is_inside and segment.start_mode == mode and ends_in_mode

        return self._fetch(is_chosen, node_id, refresh_stats)

    def fetch_profile_stats_by_time(
        self,
        start_time_since_epoch_in_secs: float,
        end_time_since_epoch_in_secs: float,
        node_id: str = "any",
        refresh_stats: bool = True,
    ) -> Any:
        """The profiles that start or end in the window."""
        start, end = start_time_since_epoch_in_secs * 1e6, end_time_since_epoch_in_secs * 1e6

        def is_chosen(segment: Segment) -> bool:
            times = (segment.start_time_since_epoch_in_micros, segment.end_time_since_epoch_in_micros)
            return any(start <= time <= end for time in times)

        return self._fetch(is_chosen, node_id, refresh_stats)

    def fetch_profile_stats_between_modes(
        self,
        start_mode: PythonProfileModes,
        end_mode: PythonProfileModes,
        node_id: str = "any",
        refresh_stats: bool = True,
    ) -> Any:
        modes = (start_mode, end_mode)
        return self._fetch(lambda segment: (segment.start_mode, segment.end_mode) == modes, node_id, refresh_stats)

    def fetch_pre_step_zero_profile_stats(self, node_id: str = "any", refresh_stats: bool = True) -> Any:
        """What came before the first step."""
        return self._fetch(lambda segment: segment.start_phase is StepPhase.START, node_id, refresh_stats)

    def fetch_post_hook_close_profile_stats(self, node_id: str = "any", refresh_stats: bool = True) -> Any:
        """What came after the last step."""
        return self._fetch(lambda segment: segment.end_phase is StepPhase.END, node_id, refresh_stats)

    def _list(self) -> list[Segment]:
        segments = [segment for segment in list_segments(self._source) if self.name in ("", segment.profiler_name)]
        for segment in segments:
            self._data_file(segment)
            self._given_page(segment)
        return segments

    def _segments(self, refresh: bool) -> list[Segment]:
        if refresh:
            self._source.refresh_unless_ended()
            self.python_profile_stats = self._list()
        return self.python_profile_stats

    def _segments_of(self, node_id: str, refresh: bool) -> list[Segment]:
        segments = self._segments(refresh)
        node = segments[0].node_id if node_id == "any" and segments else node_id
        return [segment for segment in segments if segment.node_id == node]

    def _fetch(self, is_chosen: Callable[[Segment], bool], node_id: str, refresh: bool) -> Any:
        chosen = list(filter(is_chosen, self._segments_of(node_id, refresh)))
        if chosen:
            return self._combine(chosen)
        print(f"No {self.name or 'Python'} profile matches; list_profile_stats() shows what the run has.")
        return None

    def _combine(self, segments: list[Segment]) -> Any:
        return segments

    def _files(self, segment: Segment) -> list[str]:
        return [self._data_file(segment)]

    def _data_file(self, segment: Segment) -> str:
        suffix = ".json" if segment.profiler_name == "pyinstrument" else ""
        return self._copy(segment, segment.stats_path, "python_stats" + suffix)

    def _given_page(self, segment: Segment) -> str | None:
        page = os.path.join(os.path.dirname(segment.stats_path), _PAGE)
        return self._copy(segment, page, _PAGE) if os.path.isfile(page) else None

    def _copy(self, segment: Segment, path: str, name: str) -> str:
        return copy_if_new(path, os.path.join(folder_of(segment, self._copies), name)) if self._copies else path


class cProfileAnalysis(PythonProfileAnalysis):
    """A fetch gives the sum of its profiles, as a cProfileStats."""

    name = "cprofile"

    def fetch_profile_stats_by_training_phase(
        self, node_id: str = "any", refresh_stats: bool = True
    ) -> dict[tuple[PythonProfileModes, PythonProfileModes], cProfileStats]:
        """By the modes in which they start and end."""
        return self._group(lambda segment: (segment.start_mode, segment.end_mode), node_id, refresh_stats)

    def fetch_profile_stats_by_job_phase(
        self, node_id: str = "any", refresh_stats: bool = True
    ) -> dict[str, cProfileStats]:
        """By "initialization", "training_loop" and "finalization", as far as they were profiled."""
        return self._group(_job_phase, node_id, refresh_stats)

    def _group(self, key: Callable[[Segment], Any], node_id: str, refresh: bool) -> dict[Any, cProfileStats]:
        groups: dict[Any, list[Segment]] = {}
        for segment in self._segments_of(node_id, refresh):
            groups.setdefault(key(segment), []).append(segment)
        return {name: self._combine(segments) for name, segments in groups.items()}

    def _combine(self, segments: list[Segment]) -> cProfileStats:
        return cProfileStats(sum_segments(self._source, segments))


class PyinstrumentAnalysis(PythonProfileAnalysis):
    """A fetch gives a list with a PyinstrumentStepStats for each of its profiles."""

    name = "pyinstrument"

    def _combine(self, segments: list[Segment]) -> list[PyinstrumentStepStats]:
        return [PyinstrumentStepStats(*self._files(segment)) for segment in segments]

    def _files(self, segment: Segment) -> list[str]:
        page = self._given_page(segment)
        if page is None:
            folder = folder_of(segment, self._copies or self._scratch.name)
            page = write_page(segment.stats_path, os.path.join(folder, _PAGE))
        return [page, self._data_file(segment)]

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """For pages when no folder was given for them. It goes with this object."""
        return tempfile.TemporaryDirectory(prefix="stepscope-")
