"""Puts the web UI into a frame, which keeps its script and style apart from the notebook's."""

from __future__ import annotations

import functools
import html
import json

from .. import _library

PAGE_HEIGHT = 720
# Without allow-same-origin, a frame's script cannot reach the notebook or its kernel.
SANDBOX = "allow-scripts allow-forms allow-downloads"


@functools.lru_cache(maxsize=None)
def _bundle() -> str:
    return _library.call("page", {}).text


def page(mode: str, data: object) -> str:
    """The web UI, followed by what web/src/main.tsx looks for. Without "<", no text in it can end its element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'{_bundle()}<script type="application/json" id="{mode}">{text}</script>\n'


def _frame(attributes: str, height: int, title: str) -> str:
    style = f"display:block;width:100%;height:{height}px;border:0"
    return f'<div><iframe title="{html.escape(title)}" style="{style}" {attributes}></iframe></div>'


def inline(document: str, height: int, title: str) -> str:
    # In single quotes, since the document is mostly JSON.
    escaped = html.escape(document, quote=False).replace("'", "&#39;")
    return _frame(f"sandbox=\"{SANDBOX}\" srcdoc='{escaped}'", height, title)


def served(url: str, height: int) -> str:
    link = f'<a href="{html.escape(url)}" target="_blank" rel="noreferrer">Open in a tab</a>'
    return _frame(f'src="{html.escape(url)}"', height, "stepscope") + link
