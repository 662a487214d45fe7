"""One chart of the web UI as a Jupyter widget, which gets its data from the kernel."""

from __future__ import annotations

import math
import pathlib
from typing import TYPE_CHECKING, Any, Mapping

import anywidget
import traitlets

from .._errors import Error, QueryError
from . import frames

if TYPE_CHECKING:
    from .._run import Run

# web/src/notebook/charts.tsx draws them.
NAMES = (
    "budget",
    "phases",
    "steps",
    "step_histogram",
    "input",
    "utilization",
    "system",
    "memory",
    "ranks",
    "rank_budgets",
    "tensor_cores",
    "flame_graph",
    "timeline",
    "losses",
    "layers",
)


class Chart(anywidget.AnyWidget):
    """What `Run.chart` gives.

    `selected` is the range that was dragged over, as a pair of seconds from the run's origin, or None. It can be
    passed as `time=`, set, and observed like any widget's trait.
    """

    selected = traitlets.Any(None, allow_none=True).tag(sync=True)

    _esm = pathlib.Path(__file__).with_name("widget.js").read_text()
    _page = traitlets.Unicode().tag(sync=True)
    _sandbox = traitlets.Unicode(frames.SANDBOX).tag(sync=True)
    _name = traitlets.Unicode().tag(sync=True)
    _selection = traitlets.Dict().tag(sync=True)
    _edition = traitlets.Int(0).tag(sync=True)

    def __init__(self, run: Run, name: str, selection: Mapping[str, object]) -> None:
        if name not in NAMES:
            raise QueryError(f"there is no chart {name!r}; the charts are {', '.join(NAMES)}")
        given = {key: value for key, value in selection.items() if value is not None}
        run._call("check", **given)
        run._ask("about", given)
        super().__init__(_name=name, _selection=given, _page=frames.page("kernel", None))
        self._run = run
        self.on_msg(self._answer)

    def __repr__(self) -> str:
        return f"<stepscope chart {self._name!r}, selected={self.selected}>"

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Mapping[str, Any]) -> tuple[float, float] | None:
        if proposal["value"] is None:
            return None
        try:
            start, end = map(float, proposal["value"])
        except (TypeError, ValueError):
            start = end = math.nan
        if not -math.inf < start < end < math.inf:
            raise QueryError(f"`selected` takes None, or a pair of seconds such as (1.5, 4), not {proposal['value']!r}")
        return start, end

    def _redraw(self) -> None:
        self._edition += 1

    def _answer(self, _: object, question: Mapping[str, Any], buffers: object) -> None:
        try:
            reply = {"answer": self._run._ask(question["name"], question["parameters"])}
        except (Error, MemoryError) as error:
            reply = {"error": str(error) or "out of memory"}
        self.send({"id": question["id"], **reply})
