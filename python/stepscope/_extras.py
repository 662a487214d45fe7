"""Imports the packages that only some features need."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, package: str | None = None) -> Any:
    """The module, or an ImportError with the command that installs it. `package` is its name for pip."""
    top = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top:
            raise
        message = f"this needs {top}, which is not installed; run: pip install {package or top}"
        raise ModuleNotFoundError(message, name=top) from None
