"""A histogram of each system metric."""

from __future__ import annotations

from typing import Any, Iterable

from stepscope._notebook.figures import Figure, Output, Tab

from . import _series

__all__ = ["MetricsHistogram"]


def _histogram(series: _series.Series, show_workers: bool) -> Figure:
    high = 100 if series.unit == "percent" else series.values.max()
    return _series.histogram(_series.title(series, show_workers), series.values, 0, high, series.unit, "Samples")


class MetricsHistogram:
    """`system_metrics` holds what was read: the values of each name of each dimension."""

    def __init__(self, metrics_reader: Any) -> None:
        self.metrics_reader = metrics_reader
        self.system_metrics: dict[str, dict[str, Any]] = {}
        self._output: Output | None = None

    def plot(
        self,
        starttime: float = 0,
        endtime: float | None = None,
        select_dimensions: Iterable[str] = (".*",),
        select_events: Iterable[str] = (".*",),
        show_workers: bool = True,
    ) -> None:
        """Draw the series whose dimension and name match those patterns. Times are microseconds since 1970."""
        self.select_dimensions, self.select_events, self.show_workers = select_dimensions, select_events, show_workers
        self._start, self._output = starttime, Output()
        self._draw(self._output, endtime)

    def update_data(self, current_timestamp: float) -> None:
        """Extend the last plot to that time."""
        if self._output:
            self.metrics_reader._source.refresh_unless_ended()
            self._draw(self._output, current_timestamp)

    def _draw(self, output: Output, end: float | None) -> None:
        series = _series.with_totals(_series.read_series(self.metrics_reader, self._start, end))
        self.system_metrics = _series.by_name(series, self.show_workers, lambda one: one.values)
        groups = _series.select(series, self.select_dimensions, self.select_events, self.show_workers)
        figures = [_histogram(_series.pool(group), self.show_workers) for group in groups]
        output.show("System metrics", "", [Tab(figures)])
