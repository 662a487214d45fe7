"""System metrics over time, and what the framework did in a range of them."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

from stepscope._notebook.figures import Figure, Output, Tab

from ... import _steps
from . import _series
from ._series import TOTAL, Grid, Series, numpy

__all__ = ["TimelineCharts"]

_MAX_BARS = 5000


def _line(group: Sequence[Series], grid: Grid, show_workers: bool) -> Figure:
    values = _series.rounded(_series.mean_of_rows([grid.means(series) for series in group]))
    return {"kind": "line", "title": _series.title(group[0], show_workers), "unit": group[0].unit, "values": values}


def _gantt(title: str, spans: Any, labels: Iterable[str], origin: int) -> Figure:
    rows: dict[str, list[tuple[int, int, str]]] = {}
    for label, span in zip(labels, spans.itertuples()):
        rows.setdefault(label, []).append((int(span.start_ns) - origin, int(span.end_ns) - origin, _event_key(span)))
    ordered = [{"label": label, "bars": rows[label]} for label in sorted(rows, key=_series.natural)]
    return {"kind": "gantt", "title": title, "rows": ordered}


def _event_key(span: Any) -> str:
    if span.step < 0:
        return str(span.event_name)
    says_mode = span.mode == "" or span.event_name.startswith("Step:")
    return f"{span.event_name}_{span.step}" + ("" if says_mode else f" ({span.mode})")


def _modes(spans: Any, all_spans: Any) -> Any:
    """Each mode counts its own steps. This is the mode of each span's step, or "" for training."""

    def as_framework_frame(rows: Any) -> Any:
        rows = rows.assign(start_time_us=rows["start_ns"] // 1000, end_time_us=rows["end_ns"] // 1000)
        return rows.rename(columns={"metric": "framework_metric", "node_id": "nodeID"})

    steps = _steps.find_steps(as_framework_frame(all_spans))
    modes = ["" if mode in _steps.TRAINING_MODES else mode.rpartition(".")[2] for mode in steps["mode"]]
    return numpy.array([*modes, ""])[_steps.find_owners(as_framework_frame(spans), steps)]


def _loader_label(span: Any) -> str:
    return f"{span.node_id} " + (f"worker {span.worker_id}" if span.worker_id >= 0 else f"thread {span.tid}")


class TimelineCharts:
    """Draws when it is made: a line for each series that matches, with the last `x` samples in view.

    Times are microseconds since 1970. Dragging over a chart shows the indexes that the two drill-downs take.
    `system_metrics` holds what was read: for each name of each dimension, rows of seconds since 1970 and a value.
    """

    def __init__(
        self,
        system_metrics_reader: Any,
        framework_metrics_reader: Any,
        starttime: float = 0,
        endtime: float | None = None,
        select_dimensions: Iterable[str] = (".*",),
        select_events: Iterable[str] = (".*",),
        x: int = 1000,
        show_workers: bool = True,
    ) -> None:
        self.system_metrics_reader, self.framework_metrics_reader = system_metrics_reader, framework_metrics_reader
        self.select_dimensions, self.select_events, self.show_workers = select_dimensions, select_events, show_workers
        self.width = x
        self._start, self._output = starttime, Output()
        self._draw(endtime)

    def update_data(self, current_timestamp: float) -> None:
        """Extend the charts to that time. The indexes of earlier samples stay the same."""
        self.system_metrics_reader._source.refresh_unless_ended()
        self._draw(current_timestamp)

    def find_time_annotations(self, indexes: Sequence[int]) -> None:
        """Print the summed duration of each event, by step, that overlaps the time between those CPU samples."""
        selected = self._select(indexes)
        if selected is None:
            return
        spans = selected[0].assign(duration_ns=lambda rows: rows["end_ns"] - rows["start_ns"])
        sums = spans.groupby(["event_name", "step", "mode"], observed=True, sort=False)["duration_ns"].sum()
        for row in sums.reset_index().itertuples():
            print(f"Spent {row.duration_ns / 1e6} ms (cumulative time) in {_event_key(row)}")

    def plot_detailed_profiler_data(self, indexes: Sequence[int]) -> None:
        """Draw the events between those CPU samples: the loader's by thread or worker, and the others by track."""
        selected = self._select(indexes)
        if selected is None:
            return
        spans, start, end = selected
        note = _series.since(self._origin)
        if len(spans) > _MAX_BARS:
            note += f"; the {_MAX_BARS} longest of {len(spans)} events"
            spans = spans.loc[(spans["end_ns"] - spans["start_ns"]).nlargest(_MAX_BARS).index]
        is_loader_track = spans["event_phase"].astype(str).str.match("DataLoader|DataIterator")
        is_loading = is_loader_track | (spans["bytes"] >= 0) | (spans["worker_id"] >= 0)
        loading, others = spans[is_loading], spans[~is_loading]
        tracks = (f"{span.node_id} {span.event_phase}" for span in others.itertuples())
        figures = [
            _gantt("Data loading", loading, map(_loader_label, loading.itertuples()), self._origin),
            _gantt("Framework events", others, tracks, self._origin),
        ]
        if start == end and len(spans):
            start, end = int(spans["start_ns"].min()), int(spans["end_ns"].max())
        time = (start - self._origin, max(end, start + 1) - self._origin)
        Output().show("Events", note, [Tab([figure for figure in figures if figure["rows"]], time)])

    def _select(self, indexes: Sequence[int]) -> tuple[Any, int, int] | None:
        """The spans in time order, and the range. Indexes past the last sample stand for it."""
        if len(indexes) == 0 or self._clock is None:
            print("No selection made" if self._clock else "There are no system samples to select from")
            return None
        times = self._clock.times
        first, last = int(numpy.min(indexes)), int(numpy.max(indexes))
        if not 0 <= first < len(times):
            print(f"No sample is in that range: the indexes go from 0 to {len(times) - 1}")
            return None
        start, end = int(times[first]), int(times[min(last, len(times) - 1)])
        print(f"Selected timerange: {start / 1e9} to {end / 1e9}")
        if self.framework_metrics_reader is None:
            print("There are no framework metrics")
            return None
        spans = self.framework_metrics_reader._frame(start // 1000, end // 1000)
        spans["mode"] = _modes(spans, self.framework_metrics_reader._frame(last_column="step"))
        return spans.sort_values("start_ns", kind="stable", ignore_index=True), start, end

    def _draw(self, end: float | None) -> None:
        series = _series.with_totals(_series.read_series(self.system_metrics_reader, self._start, end))
        self.system_metrics = _series.by_name(
            series, self.show_workers, lambda one: numpy.column_stack([one.times / 1e9, one.values])
        )
        cpus = [one for one in series if (one.dimension, one.name) == ("CPUUtilization", TOTAL)]
        self._clock: Series | None = next(iter(cpus or series), None)
        if self._clock is None:
            self._output.show("System metrics", "", [Tab([])])
            return
        self._origin: int = min(int(one.times[0]) for one in series)
        groups = _series.select(series, self.select_dimensions, self.select_events, self.show_workers)
        times = self._clock.times - self._origin

        def tab(grid: Grid) -> Tab:
            figures = [_line(group, grid, self.show_workers) for group in groups]
            return Tab(figures, indexes=numpy.searchsorted(times, grid.edges).tolist())

        tabs = _series.tabs_over_time(series, self._clock, self.width, tab)
        self._output.show("System metrics", _series.since(self._origin), tabs)
