"""Imports the package under test, and runs notebooks in a real kernel."""

import html
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

from support import SITE

sys.path.insert(0, str(SITE))
import stepscope

__all__ = ["document_of", "execute", "figures_of", "shown", "stepscope", "text_of"]


def execute(notebook, **options):
    """Runs a notebook's file, or a list of cells' sources, in the current folder. Returns each code cell's outputs."""
    import nbformat
    from nbclient import NotebookClient

    if isinstance(notebook, Path):
        notebook = nbformat.read(notebook, as_version=4)
    else:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in notebook])
    private = {name: os.path.abspath(".jupyter") for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    with mock.patch.dict(os.environ, private, PYTHONPATH=str(SITE)):
        NotebookClient(notebook, timeout=180, startup_timeout=180, **options).execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def shown(outputs, kind="text/html"):
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def text_of(outputs):
    return "".join(output.get("text", "") for output in outputs)


def document_of(frame):
    return html.unescape(re.search("srcdoc='([^']*)'", frame)[1])


def figures_of(frame):
    return json.loads(re.search('id="figures">(.*)</script>', document_of(frame))[1])
