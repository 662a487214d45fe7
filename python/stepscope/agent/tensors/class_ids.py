"""Ways to turn predictions, labels or an embedding's input into class ids."""

from __future__ import annotations

from typing import Any, Callable

from .arrays import Arrays

ToClassIds = Callable[[Arrays, Any], Any]


def first_ids(arrays: Arrays, x: Any) -> Any:
    return arrays.first(x)


def argmax_ids(axis: int) -> ToClassIds:
    return lambda arrays, x: arrays.classes(x, axis)


def threshold_ids(threshold: float) -> ToClassIds:
    return lambda arrays, x: arrays.first(arrays.first(x) > threshold)
