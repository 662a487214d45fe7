"""Draws the six figures of a scaling study, under the file names that itwinai gives them.

A figure is {"rows", "label", "footnote"}, and a row is [strategy, workers, value, low, high]. Shares are from 0 to 1.
"""

from __future__ import annotations

import math
import os
from functools import partial
from typing import Any, Callable, Dict, List, NamedTuple

from .failure import ServiceError

# Okabe and Ito's colours, which readers with any colour blindness can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#999933", "#555555"]
MARKERS = "osD^v<>PX"
# Names are the user's text, in which a dollar sign starts no formula.
STYLE = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}


class Row(NamedTuple):
    strategy: str
    workers: int
    value: float
    low: float | None = None
    high: float | None = None


class Line(NamedTuple):
    """The rows of one strategy, which looks the same in every figure."""

    rows: list[Row]
    colour: str
    marker: str


Lines = Dict[str, Line]
Legend = List[Any]


def _sizes(lines: Lines) -> list[int]:
    return sorted({row.workers for line in lines.values() for row in line.rows})


def _draw_lines(axes: Any, lines: Lines) -> Legend:
    from matplotlib import ticker

    legend = []
    for strategy, (rows, colour, marker) in lines.items():
        sizes, values = [row.workers for row in rows], [row.value for row in rows]
        legend.append((axes.plot(sizes, values, color=colour, marker=marker, markersize=5)[0], strategy))
        for row in rows:
            if row.low and row.high:
                axes.vlines(row.workers, row.low, row.high, color=colour, linewidth=1, alpha=0.7)
    axes.set_xscale("log", base=2)
    axes.set_xticks(_sizes(lines), [str(size) for size in _sizes(lines)])
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.set_xlabel("Workers")
    axes.grid(color="#e4e4e4")
    return legend


def _log_scale(axes: Any, base: int, marks: tuple[int, ...]) -> None:
    from matplotlib import ticker

    axes.set_yscale("log", base=base)
    low, high = axes.get_ylim()
    # Over a short range there would be no power of the base to mark.
    is_short = math.log(high / low, base) * len(marks) < 2
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6) if is_short else ticker.LogLocator(base, marks))
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def _times(axes: Any, lines: Lines) -> Legend:
    legend = _draw_lines(axes, lines)
    _log_scale(axes, 10, (1, 2, 5))
    return legend


def _speedups(axes: Any, lines: Lines) -> Legend:
    legend, largest = _draw_lines(axes, lines), _sizes(lines)[-1]
    # Each strategy is measured against its own smallest size, and so has an ideal line from there.
    for smallest in sorted({line.rows[0].workers for line in lines.values()}):
        ideal = axes.plot([smallest, largest], [1, largest / smallest], "k--", linewidth=1, zorder=1.9)[0]
    _log_scale(axes, 2, (1,))
    return [*legend, (ideal, "ideal")]


def _bars(axes: Any, lines: Lines, text: str = "{:.3g}") -> Legend:
    sizes, width, legend = _sizes(lines), 0.8 / len(lines), []
    for index, (strategy, line) in enumerate(lines.items()):
        places = [sizes.index(row.workers) + (index + 0.5) * width - 0.4 for row in line.rows]
        bars = axes.bar(places, [row.value for row in line.rows], 0.92 * width, color=line.colour)
        axes.bar_label(bars, [text.format(row.value) for row in line.rows], fontsize=8, padding=2)
        legend.append((bars, strategy))
    axes.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    axes.set_xlim(-0.6, len(sizes) - 0.4)
    axes.set_xlabel("Workers")
    axes.grid(axis="y", color="#e4e4e4")
    return legend


def _as_shares(axes: Any) -> None:
    from matplotlib import ticker

    axes.set_ylim(0, 1.06)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def _utilization(axes: Any, lines: Lines) -> Legend:
    _as_shares(axes)
    return _bars(axes, lines, "{:.0%}")


def _fractions(axes: Any, lines: Lines, rest: str) -> Legend:
    from matplotlib.patches import Patch

    ticks: dict[float, str] = {}
    legend = []
    for index, (strategy, (rows, colour, _)) in enumerate(lines.items()):
        places = [len(ticks) + 0.6 * index + at for at in range(len(rows))]
        shares = [row.value for row in rows]
        bars = axes.bar(places, shares, color=colour, edgecolor=colour)
        tops = axes.bar(places, [1 - share for share in shares], bottom=shares, fill=False, ec=colour, hatch="///")
        axes.bar_label(tops, [f"{share:.1%}" for share in shares], fontsize=8, padding=2)
        ticks.update(zip(places, (str(row.workers) for row in rows)))
        legend.append((bars, strategy))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlim(-1, max(ticks) + 1)
    axes.set_xlabel("Workers")
    _as_shares(axes)
    return [*legend, (Patch(color="#777777"), "computation"), (Patch(fill=False, ec="#777777", hatch="///"), rest)]


FIGURES: dict[str, tuple[str, Callable[[Any, Lines], Legend]]] = {
    "absolute_epoch_time": ("Epoch time", _times),
    "relative_epoch_time_speedup": ("Speed-up", _speedups),
    "gpu_energy_plot": ("GPU energy", _bars),
    "utilization_plot": ("GPU utilisation", _utilization),
    "computation_vs_other_plot": ("Computation against all else", partial(_fractions, rest="other")),
    "computation_vs_communication_plot": (
        "Computation against communication",
        partial(_fractions, rest="communication"),
    ),
}


def _make(name: str, about: dict[str, Any], strategies: list[str]) -> Any:
    from matplotlib.figure import Figure

    rows = sorted((Row(*row) for row in about["rows"]), key=lambda row: row.workers)
    lines = {
        strategy: Line(own, COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)])
        for index, strategy in enumerate(strategies)
        if (own := [row for row in rows if row.strategy == strategy])
    }
    title, draw_on = FIGURES[name]
    figure = Figure(figsize=(min(max(8, 2.5 + 0.5 * len(rows)), 24), 4.8), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, ylabel=about["label"], axisbelow=True)
    handles, labels = zip(*draw_on(axes, lines))
    # Older versions leave out a label that starts with an underscore.
    axes.legend(handles, [f" {label[:40]}" for label in labels], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if about.get("footnote"):
        figure.supxlabel(about["footnote"], fontsize=8, color="#555555")
    return figure


def draw(folder: str, suffix: str, figures: dict[str, dict[str, Any]]) -> None:
    import matplotlib
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes()
    if suffix.rpartition(".")[2].lower() not in formats:
        raise ServiceError(f"matplotlib cannot write '{suffix}' files; use one of: {', '.join(sorted(formats))}")
    strategies = sorted({row[0] for about in figures.values() for row in about["rows"]})
    with matplotlib.rc_context(STYLE):
        for name, about in figures.items():
            path = os.path.join(folder, name + (suffix if "." in suffix else f".{suffix}"))
            try:
                _make(name, about, strategies).savefig(path)
            except (OSError, RuntimeError) as error:
                raise ServiceError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
