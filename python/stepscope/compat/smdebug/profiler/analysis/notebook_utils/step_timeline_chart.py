"""Each step's duration against time."""

from __future__ import annotations

from typing import Any

from stepscope._notebook.figures import Output, Tab

from . import _series
from ._series import numpy

__all__ = ["StepTimelineChart"]

_MAX_STEMS = 2000


def _longest(steps: Any) -> Any:
    """Of each mode in each slice of time, since that is all that would show."""
    starts = steps["start_ns"] - steps["start_ns"].min()
    slices = starts // (starts.max() // _MAX_STEMS + 1)
    return steps.loc[steps.groupby([slices, "event_phase"], observed=True)["duration_ns"].idxmax()]


def _tab(title: str, steps: Any, origin: int) -> Tab:
    shown = _longest(steps) if len(steps) > _MAX_STEMS else steps
    stems = [
        (int(row.start_ns) - origin, int(row.duration_ns), row.event_phase, f"step {row.step} on {row.node_id}")
        for row in shown.itertuples()
    ]
    start, end = int(steps["start_ns"].min()) - origin, int(steps["end_ns"].max()) - origin
    return Tab([{"kind": "stems", "title": "Step duration", "stems": stems}], (start, max(end, start + 1)), title)


class StepTimelineChart:
    """Draws when it is made, with the last `width` steps in view.

    `steps_np` has a row for each step, in time order: its start in seconds since 1970, its seconds, and its number.
    """

    def __init__(self, metrics_reader: Any, width: int = 1000) -> None:
        self.metrics_reader, self.width = metrics_reader, width
        self._output = Output()
        self._draw(None)

    def update_data(self, current_timestamp: float) -> None:
        """Extend the chart to that time, in microseconds since 1970."""
        self.metrics_reader._source.refresh_unless_ended()
        self._draw(current_timestamp)

    def _draw(self, end: float | None) -> None:
        spans = self.metrics_reader._frame(None, end)
        tracks = [track for track in spans["event_phase"].unique() if track.startswith("Step:")]
        steps = spans[spans["event_phase"].isin(tracks)].sort_values("start_ns", kind="stable", ignore_index=True)
        steps["duration_ns"] = steps["end_ns"] - steps["start_ns"]
        self.steps_np = numpy.column_stack([steps["start_ns"] / 1e9, steps["duration_ns"] / 1e9, steps["step"]])
        if steps.empty:
            self._output.show("Steps", "", [Tab([])])
            return
        origin = int(steps["start_ns"].iloc[0])
        tabs = [_tab("All steps", steps, origin)]
        if 0 < self.width < len(steps):
            tabs.insert(0, _tab(f"Last {self.width} steps", steps.tail(self.width), origin))
        self._output.show("Steps", _series.since(origin), tabs)
