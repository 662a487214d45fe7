"""Histograms of the durations on the framework's tracks."""

from __future__ import annotations

from typing import Any, Iterable

from stepscope._notebook.figures import Figure, Output, Tab

from . import _series
from ._series import numpy

__all__ = ["StepHistogram"]


def _histogram(title: str, seconds: Any) -> Figure:
    ns = seconds * 1e9
    high = min(numpy.median(ns) + 2 * ns.std(), ns.max())
    return _series.histogram(title, ns, ns.min(), high, "duration", "Spans")


class StepHistogram:
    """`step_metrics` holds what was drawn: the durations on each track, in seconds."""

    def __init__(self, metrics_reader: Any, width: int = 500) -> None:
        self.metrics_reader, self.width = metrics_reader, width
        self.step_metrics: dict[str, Any] = {}
        self._output: Output | None = None

    def plot(
        self,
        starttime: float = 0,
        endtime: float | None = None,
        select_metrics: Iterable[str] = ("Step:ModeKeys", "Forward-node", r"Backward\(post-forward\)-node"),
        show_workers: bool = True,
    ) -> None:
        """Draw the tracks that match, each named TRACK-nodeid:NODE. Times are microseconds since 1970."""
        self.select_metrics, self.show_workers = select_metrics, show_workers
        self._start, self._output = starttime, Output()
        self._draw(self._output, endtime)

    def update_data(self, current_timestamp: float) -> None:
        """Extend the last plot to that time."""
        if self._output:
            self.metrics_reader._source.refresh_unless_ended()
            self._draw(self._output, current_timestamp)

    def _read(self, end: float | None) -> dict[str, Any]:
        spans = self.metrics_reader._frame(self._start, end).sort_values("start_ns", kind="stable")
        is_selected = _series.matcher(self.select_metrics)
        parts: dict[str, list[Any]] = {}
        for (track, node), rows in spans.groupby(["event_phase", "node_id"], observed=True):
            # The default patterns end in "-node", and should select the same tracks when the nodes are pooled.
            name = f"{track}-nodeid:{node}"
            if is_selected(name) or (not self.show_workers and is_selected(track)):
                seconds = (rows["end_ns"] - rows["start_ns"]).to_numpy() / 1e9
                parts.setdefault(name if self.show_workers else track, []).append(seconds)
        return {name: numpy.concatenate(parts[name]) for name in sorted(parts, key=_series.natural)}

    def _draw(self, output: Output, end: float | None) -> None:
        self.step_metrics = self._read(end)
        figures = [_histogram(name, seconds) for name, seconds in self.step_metrics.items()]
        output.show("Durations", "the last bar also counts all that are longer", [Tab(figures)])
