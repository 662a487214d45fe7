"""A run's Python profiles as smdebug's segments, and their files in smdebug's layout."""

from __future__ import annotations

import html
import math
import os
import pstats
import shutil
import warnings
from typing import Any

import stepscope
from stepscope._library import OPERAND

from ._source import Source
from .analysis.utils.python_profile_analysis_utils import StepPythonProfileStats as Segment
from .python_profile_utils import StepPhase, python_profile_mode_to_str, str_to_python_profile_mode

_FRAMEWORKS = {"torch": "pytorch", "lightning": "pytorch", "transformers": "pytorch"}


def _segment(row: dict[str, Any], framework: str | None) -> Segment:
    return Segment(
        row["profiler"],
        row["framework"] or framework,
        row["node_id"],
        str_to_python_profile_mode(row["start_mode"]),
        -1 if row["start_step"] is None else row["start_step"],
        StepPhase(row["start_phase"]),
        row["start_ns"] / 1000,
        str_to_python_profile_mode(row["end_mode"]),
        math.inf if row["end_step"] is None else row["end_step"],
        StepPhase(row["end_phase"]),
        row["end_ns"] / 1000,
        row["path"],
    )


def list_segments(source: Source) -> list[Segment]:
    """In order of time. Their paths are those that the core read."""
    rows, framework, segments = source.table("segments"), None, []
    if None in rows["framework"]:
        framework = next(filter(None, source.require_run().view("captures")["framework"]), None)
    for row in rows:
        try:
            segments.append(_segment(row, _FRAMEWORKS.get(framework or "", framework)))
        except ValueError as error:
            warnings.warn(f"{row['path']} is left out: {error}", stepscope.ReadWarning, stacklevel=4)
    return sorted(segments, key=lambda segment: (segment.start_time_since_epoch_in_micros, segment.node_id))


def sum_segments(source: Source, segments: list[Segment]) -> pstats.Stats:
    """From the core's tables, since pstats would stop at a damaged file, and unmarshal whatever a hostile one holds."""
    functions: dict[Any, Any] = {}
    callers: dict[Any, dict[Any, Any]] = {}
    for row in source.table("functions", **{OPERAND: [segment.stats_path for segment in segments]}):
        function = (row["file"] or "~", row["line"] or 0, row["function"] or "")
        seconds, own_callers = (row["self_ns"] / 1e9, row["total_ns"] / 1e9), callers.setdefault(function, {})
        if row["caller"] is None:
            functions[function] = (row["primitive_calls"], row["calls"], *seconds, own_callers)
        else:
            caller = (row["caller_file"] or "~", row["caller_line"] or 0, row["caller"])
            own_callers[caller] = (row["calls"], row["primitive_calls"], *seconds)
    stats: Any = pstats.Stats()
    stats.stats = functions
    stats.get_top_level_stats()
    summed: pstats.Stats = stats
    return summed


def folder_of(segment: Segment, root: str) -> str:
    """ROOT/NODE/SEGMENT."""
    ends = [
        (segment.start_mode, segment.start_step, segment.start_phase, segment.start_time_since_epoch_in_micros),
        (segment.end_mode, segment.end_step, segment.end_phase, segment.end_time_since_epoch_in_micros),
    ]
    name = "_".join(
        f"{python_profile_mode_to_str(mode)}-{step if 0 <= step < math.inf else '*'}-{phase.value}-{time}"
        for mode, step, phase, time in ends
    )
    return os.path.join(root, segment.node_id.replace(os.sep, "-").lstrip(".") or "node", name)


def _is_current(target: str, source: str) -> bool:
    return os.path.exists(target) and os.path.getmtime(target) >= os.path.getmtime(source)


def copy_if_new(source: str, target: str) -> str:
    if not _is_current(target, source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(source, target)
    return target


def write_page(json_path: str, target: str) -> str:
    """stepscope's own report of one profile, with its flame graph, for a segment that came with no page."""
    if _is_current(target, json_path):
        return target
    try:
        with stepscope.open(json_path, cache=False) as profile:
            page = profile.report("html")
    except stepscope.ReadError as error:
        page = f'<!doctype html><meta charset="utf-8"><p>{html.escape(str(error))}</p>'
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with open(target, "w", encoding="utf-8") as file:
        file.write(page)
    return target
