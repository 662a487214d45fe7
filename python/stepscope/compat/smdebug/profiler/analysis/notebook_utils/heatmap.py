"""System metrics as rows of colour."""

from __future__ import annotations

from typing import Any, Iterable

from stepscope._notebook.figures import Output, Tab

from . import _series
from ._series import TOTAL, Grid, Series

__all__ = ["Heatmap"]

_IN_VIEW = 1000
_SCALED = ("Algorithm", "Platform", "")  # the dimensions of network, I/O and memory


def _scaled(series: Series) -> Series:
    if series.dimension not in _SCALED:
        return series
    return series._replace(unit="percent", values=series.values * (100 / (series.values.max() or 1)))


class Heatmap:
    """Draws when it is made: a row for each series that matches, and each dimension's mean over the nodes.

    Times are microseconds since 1970. `select_metrics` and `show_workers` change nothing, as in smdebug.
    `system_metrics` holds what was read: the values of each name of each dimension of each node.
    """

    def __init__(
        self,
        metrics_reader: Any,
        select_metrics: Iterable[str] = (),
        starttime: float = 0,
        endtime: float | None = None,
        select_dimensions: Iterable[str] = (".*CPU", ".*GPU"),
        select_events: Iterable[str] = (".*",),
        plot_height: int = 350,
        show_workers: bool = True,
    ) -> None:
        self.metrics_reader, self.plot_height = metrics_reader, plot_height
        series = _series.with_totals(map(_scaled, _series.read_series(metrics_reader, starttime, endtime)))
        self.system_metrics = {
            group[0].node: _series.by_name(group, False, lambda one: one.values)
            for group in _series.group_by(series, lambda one: one.node)
        }
        is_dimension, is_event = _series.matcher(select_dimensions), _series.matcher(select_events)
        self._shown = [one for one in series if is_dimension(one.dimension) and is_event(one.name)]
        if not self._shown:
            Output().show("Heatmap", "", [Tab([])])
            return
        tabs = _series.tabs_over_time(self._shown, self._shown[0], _IN_VIEW, self._tab)
        note = _series.since(min(one.times[0] for one in self._shown))
        if any(one.dimension in _SCALED for one in self._shown):
            note += "; network, I/O and memory as a share of their own maximum"
        Output().show("Heatmap", note, tabs)

    def _tab(self, grid: Grid) -> Tab:
        rows = {f"{one.dimension}_{one.name}_{one.node}": grid.means(one) for one in self._shown}
        for totals in _series.group_by((one for one in self._shown if one.name == TOTAL), lambda one: one.dimension):
            rows[f"{totals[0].dimension}_{TOTAL}_node_total"] = _series.mean_of_rows(list(map(grid.means, totals)))
        labelled = [{"label": name.lstrip("_"), "values": _series.rounded(row.round(1))} for name, row in rows.items()]
        return Tab([{"kind": "heatmap", "title": "Utilization", "rows": labelled, "height": self.plot_height}])
