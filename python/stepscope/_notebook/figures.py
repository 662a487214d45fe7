"""Shows figures that Python has worked out, with the web UI's charts. web/src/notebook/Figures.tsx has their shapes.

They need no widget and no kernel, so a saved notebook still shows them.
"""

from __future__ import annotations

import sys
from typing import Any, Dict, NamedTuple, Sequence

from . import frames

Figure = Dict[str, Any]

_TALLEST = 900
_HEIGHTS = {"histogram": 154, "line": 142, "stems": 280}
_HISTOGRAMS_ACROSS = 3


class Tab(NamedTuple):
    """Figures over one range of time, in nanoseconds."""

    figures: Sequence[Figure]
    time: tuple[float, float] = (0, 1)
    title: str = ""
    indexes: Sequence[int] | None = None


def _height(figure: Figure) -> int:
    if figure["kind"] == "heatmap":
        return int(min(figure["height"], 26 * len(figure["rows"]))) + 90
    return 22 * len(figure["rows"]) + 60 if figure["kind"] == "gantt" else _HEIGHTS[figure["kind"]]


def _frame_height(tab: Tab) -> int:
    """A frame with no script outside it cannot follow its content. What does not fit scrolls."""
    is_tiled = bool(tab.figures) and tab.figures[0]["kind"] == "histogram"
    heights = map(_height, tab.figures[:: _HISTOGRAMS_ACROSS if is_tiled else 1])
    return min(max(sum(heights), 120) + (105 if tab.indexes else 75), _TALLEST)


class Output:
    """A place in a notebook that shows figures. Outside IPython it shows nothing."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, title: str, note: str, tabs: Sequence[Tab]) -> None:
        """Replaces what it showed before."""
        ipython = sys.modules.get("IPython")
        if ipython is None or ipython.get_ipython() is None:
            return
        page = frames.page("figures", {"title": title, "note": note, "tabs": [tab._asdict() for tab in tabs]})
        content = {
            "text/html": frames.inline(page, max(map(_frame_height, tabs)), title),
            "text/plain": f"{title}: {', '.join(figure['title'] for figure in tabs[0].figures) or 'nothing matches'}",
        }
        if self._handle is None:
            from IPython.display import display

            self._handle = display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)
