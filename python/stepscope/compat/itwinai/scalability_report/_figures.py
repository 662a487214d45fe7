"""Gets an experiment's figures from the C core, and lays them out as itwinai does."""

from __future__ import annotations

import json
import logging
import os
from pathlib import Path
from typing import Any, Callable, Dict, Sequence

from .... import _library
from ...._errors import ReadError
from ...._extras import require
from ...._table import Table
from ....services import figures, tracking
from ....services.failure import ServiceError

Point = Dict[str, Any]

# The one that itwinai's users have set up.
logger = logging.getLogger("cli_logger")


def _is_local(uri: str) -> bool:
    return uri.startswith(("file:", "sqlite:")) or ("://" not in uri and uri != "databricks")


def read_points(client: Any, experiment: str, run_names: Sequence[str] | None, *columns: str) -> list[Point]:
    """The points that have any of the columns. If there are none, a warning is logged."""
    uri, names = str(client.tracking_uri), list(run_names or [])
    source = {"uri": uri} if _is_local(uri) else {"reply": json.dumps(tracking.fetch_with(client, experiment, names))}
    try:
        result = _library.call("itwinai_figures", {**source, "experiment": experiment, "": names})
    except ReadError as error:
        logger.warning("The experiment '%s' cannot be read: %s", experiment, error)
        return []
    for warning in result.text.splitlines():
        logger.warning("%s", warning)
    points = [point for point in Table(result) if any(point[column] is not None for column in columns)]
    if not points:
        logger.warning("The experiment '%s' has no data for this report, with the runs: %s", experiment, run_names)
    return points


def figure(points: list[Point], column: str, label: str, scale: float = 1, footnote: str | None = None) -> Any:
    rows = [(p["strategy"], p["workers"], p[column] * scale) for p in points if p[column] is not None]
    return {"rows": rows, "label": label, "footnote": footnote}


def save(plot_dir: Path | str, suffix: str, **wanted: Any) -> None:
    require("matplotlib")
    try:
        figures.draw(os.fspath(plot_dir), suffix, {name: about for name, about in wanted.items() if about["rows"]})
    except ServiceError as error:
        raise (error.__cause__ or ValueError(str(error))) from None


def as_text(points: list[Point], size_heading: str, **cells: tuple[str, Callable[[float], str]]) -> str:
    """Right-aligned as pandas does it, which leaves room for a sign before the heading of the integers."""
    lines = [["strategy", f" {size_heading}", *cells]]
    for point in points:
        shown = ("NaN" if point.get(column) is None else show(point[column]) for column, show in cells.values())
        lines.append([point["strategy"], str(point["workers"]), *shown])
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(" ".join(cell.rjust(width) for cell, width in zip(line, widths)) for line in lines)
