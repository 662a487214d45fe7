"""The SDK checks its arguments by `assert`. These raise the same error, under `python -O` too."""

from __future__ import annotations

import math
import re


def check_argument(holds: bool, name: str, wanted: str, value: object) -> None:
    if not holds:
        raise AssertionError(f"{name} must be {wanted}, not {value!r}")


def is_whole(value: object, least: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def is_positive(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 < value < math.inf


def is_regex(value: object) -> bool:
    try:
        return isinstance(value, str) and re.compile(value) is not None
    except re.error:
        return False
