"""Holds trials still, and reads a rule's parameters."""

from __future__ import annotations

import contextlib
from typing import Any, ContextManager, Iterator


@contextlib.contextmanager
def _refreshing(trials: Any, is_on: bool) -> Iterator[Any]:
    listed = trials if isinstance(trials, list) else [trials]
    before = [trial.dynamic_refresh for trial in listed]
    for trial in listed:
        trial.dynamic_refresh = is_on
    try:
        yield trials
    finally:
        for trial, was_on in zip(listed, before):
            trial.dynamic_refresh = was_on


def no_refresh(trials: Any) -> ContextManager[Any]:
    """Within it, a trial or a list of them looks for news only when it waits."""
    return _refreshing(trials, False)


def refresh(trials: Any) -> ContextManager[Any]:
    return _refreshing(trials, True)


def parse_list_from_str(arg: str | list[str] | None, delimiter: str = ",") -> list[str]:
    return [] if not arg else arg.split(delimiter) if isinstance(arg, str) else arg


def parse_bool(arg: str | bool | None, default: bool) -> bool:
    if arg is not None and str(arg).lower() not in ("true", "false"):
        raise ValueError(f"expected true or false, not {arg!r}")
    return default if arg is None else str(arg).lower() == "true"
