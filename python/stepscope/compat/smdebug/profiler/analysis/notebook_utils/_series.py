"""System metrics as the series that smdebug's charts name, and their reduction to the width of a screen."""

from __future__ import annotations

import re
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from stepscope._extras import require
from stepscope._notebook.figures import Figure, Tab

numpy = require("numpy")

TOTAL = "total"
_TICK_NS = 20_000_000  # the samples of one round are this close together
_MAX_CELLS = 1000


class Series(NamedTuple):
    """Samples in time order. Times are nanoseconds since 1970."""

    node: str
    dimension: str
    name: str
    unit: str
    times: Any
    values: Any

    def dimension_id(self, show_workers: bool) -> str:
        return f"{self.dimension}-nodeid:{self.node}" if show_workers else self.dimension

    @property
    def interval(self) -> float:
        """Between two samples, usually."""
        return float(numpy.median(numpy.diff(self.times))) if len(self.times) > 1 else 0.0


def matcher(patterns: str | Iterable[str]) -> Callable[[str], bool]:
    compiled = [re.compile(pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]
    return lambda text: any(pattern.search(text) for pattern in compiled)


def natural(text: str) -> list[Any]:
    """A key by which cpu2 comes before cpu10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", text))]


def _unit(dimension: str, name: str) -> str:
    if re.search("Utilization|Percent", dimension + name):
        return "percent"
    return "bytes/s" if "BytesPerSecond" in name else ""


def read_series(reader: Any, start_us: float | None, end_us: float | None) -> list[Series]:
    groups = reader._frame(start_us, end_us).groupby(["node_id", "dimension", "name"], observed=True, sort=False)
    found = [
        Series(node, dimension, name, _unit(dimension, name), rows["time_ns"].to_numpy(), rows["value"].to_numpy())
        for (node, dimension, name), rows in groups
    ]
    return sorted(found, key=lambda series: (natural(series.node), series.dimension, natural(series.name)))


def pool(group: Sequence[Series]) -> Series:
    times, values = (numpy.concatenate(part) for part in zip(*((series.times, series.values) for series in group)))
    order = numpy.argsort(times, kind="stable")
    return group[0]._replace(times=times[order], values=values[order])


def _mean(group: Sequence[Series]) -> Series:
    """Round by round, so that a sample that one series lacks does not shift the rest."""
    pooled = pool(group)
    gap = min([_TICK_NS, *(series.interval / 2 for series in group if len(series.times) > 1)])
    starts = numpy.flatnonzero(numpy.append(True, numpy.diff(pooled.times) > gap))
    means = numpy.add.reduceat(pooled.values, starts) / numpy.diff(numpy.append(starts, len(pooled.times)))
    return pooled._replace(name=TOTAL, times=pooled.times[starts], values=means)


def group_by(series: Iterable[Series], key: Callable[[Series], object]) -> list[list[Series]]:
    groups: dict[object, list[Series]] = {}
    for one in series:
        groups.setdefault(key(one), []).append(one)
    return list(groups.values())


def with_totals(series: Iterable[Series]) -> list[Series]:
    """Adds the mean of each node's dimension, unless that would mix units."""
    groups = group_by(series, lambda one: (one.node, one.dimension))
    return [one for group in groups for one in group + ([_mean(group)] if len({s.unit for s in group}) == 1 else [])]


def select(
    series: Iterable[Series], dimensions: Iterable[str], events: Iterable[str], show_workers: bool
) -> list[list[Series]]:
    """The series of each figure: one node's, or without `show_workers` those of all nodes."""
    is_dimension, is_event = matcher(dimensions), matcher(events)
    chosen = [one for one in series if is_dimension(one.dimension_id(show_workers)) and is_event(one.name)]
    return group_by(chosen, lambda one: (one.dimension_id(show_workers), one.name))


def by_name(series: Iterable[Series], show_workers: bool, form: Callable[[Series], Any]) -> dict[str, dict[str, Any]]:
    """As smdebug's charts keep them in `system_metrics`."""
    named: dict[str, dict[str, Any]] = {}
    for group in select(series, [""], [""], show_workers):
        named.setdefault(group[0].dimension_id(show_workers), {})[group[0].name] = form(pool(group))
    return named


def title(series: Series, show_workers: bool) -> str:
    return f"{series.dimension_id(show_workers)}_{series.name}".lstrip("-_")


def rounded(values: Any) -> list[float | None]:
    return [float(f"{value:.5g}") if numpy.isfinite(value) else None for value in values.tolist()]


def histogram(title: str, values: Any, low: float, high: float, unit: str, noun: str) -> Figure:
    """Fifty bins. The last also counts what lies above it."""
    high = high if high > low else low + (abs(low) or 1) / 2
    counts = numpy.histogram(numpy.clip(values, low, high), bins=50, range=(low, high))[0].tolist()
    shape = {"low": float(low), "width": float(high - low) / 50, "counts": counts}
    return {"kind": "histogram", "title": title, "unit": unit, "noun": noun, **shape}


class Grid:
    """Equal cells over a range of time: one for each round of samples, if there is room."""

    def __init__(self, origin: int, first: int, last: int, interval: float) -> None:
        interval = interval or 1e9
        self.origin = origin
        self.time = (first - origin - interval / 2, last - origin + interval / 2)
        self.edges = numpy.linspace(*self.time, min(round((last - first) / interval) + 1, _MAX_CELLS) + 1)

    def means(self, series: Series) -> Any:
        """NaN in a gap. A cell that is empty only because samples came a little late gets its neighbours' level."""
        times = series.times - self.origin
        counts = numpy.histogram(times, self.edges)[0]
        sums = numpy.bincount(numpy.searchsorted(self.edges, times, "right"), series.values, len(self.edges) + 1)[1:-1]
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        after = numpy.searchsorted(times, middles).clip(0, len(times) - 1)
        is_between = (times[after - 1] < middles) & (middles <= times[after])
        is_bridged = is_between & (times[after] - times[after - 1] <= 2.5 * series.interval)
        bridges = numpy.where(is_bridged, numpy.interp(middles, times, series.values), numpy.nan)
        return numpy.where(counts > 0, sums / numpy.maximum(counts, 1), bridges)


def mean_of_rows(rows: Sequence[Any]) -> Any:
    """Over those that are known in each cell."""
    known = numpy.isfinite(rows).sum(axis=0)
    return numpy.where(known > 0, numpy.nansum(rows, axis=0) / numpy.maximum(known, 1), numpy.nan)


def tabs_over_time(series: Sequence[Series], clock: Series, in_view: int, draw: Callable[[Grid], Tab]) -> list[Tab]:
    """The last `in_view` samples of `clock`, and the whole range if that is more."""
    origin, last = min(int(one.times[0]) for one in series), max(int(one.times[-1]) for one in series)
    whole = Grid(origin, origin, last, clock.interval)
    grids = {"Whole range": whole}
    if 0 < in_view < len(clock.times):
        grids = {f"Last {in_view} samples": Grid(origin, int(clock.times[-in_view]), last, clock.interval), **grids}
    return [draw(grid)._replace(title=name, time=grid.time) for name, grid in grids.items()]


def since(origin_ns: int) -> str:
    return f"seconds from {numpy.datetime64(int(origin_ns) // 1_000_000, 'ms')} UTC"
