"""A saved step and its values, from when they are taken until they are on the host."""

from __future__ import annotations

import math
import time
from typing import Any, Callable, NamedTuple

from .arrays import Arrays
from .native_api import BIAS, BINS, GRADIENT, LOSS, SUMMARY_STATS, WEIGHT
from .settings import Collection


class TensorInfo(NamedTuple):
    name: str
    role: int
    categories: tuple[str, ...] = ()  # the built-in collections that it belongs to
    layer: str = ""
    layer_kind: int = 0
    trained: int = 0
    unit_axis: int = -1


class Stats(NamedTuple):
    """A TensorSummary of src/annotate/tensor_api.h, without its bins."""

    finite: float
    nans: float
    zeros: float
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    variance: float = math.nan
    l1: float = math.nan


def _join_chunks(numbers: list[float]) -> list[float]:
    """Of what Arrays computes by operators, which has the deviation and the mean size."""
    chunks = [numbers[at : at + SUMMARY_STATS] for at in range(0, len(numbers) - BINS, SUMMARY_STATS)]
    counts = [sum(chunk[index] for chunk in chunks) for index in range(3)]
    chunks = [chunk for chunk in chunks if chunk[0]]
    if not chunks:
        return counts
    sizes, _, _, lows, highs, means, deviations, mean_sizes = zip(*chunks)
    mean = sum(size * own for size, own in zip(sizes, means)) / counts[0]
    squares = sum(size * (d * d + (own - mean) * (own - mean)) for size, own, d in zip(sizes, means, deviations))
    l1 = sum(size * own for size, own in zip(sizes, mean_sizes))
    return [*counts, min(lows), max(highs), mean, squares / counts[0], l1, *numbers[-BINS:]]


class SavedTensor:
    """Each part is None if it was not taken, and otherwise something that `arrays` has sent, until `receive`."""

    summary: Any = None
    change: Any = None
    activity: Any = None
    ids: Any = None
    raw: Any = None
    scalar: float | None = None
    stats: Stats | None = None
    is_spare = False  # kept only if it is not finite
    is_overwritten = False  # only its counts of non-finite elements are its own

    def __init__(
        self, info: TensorInfo, collections: list[Collection], arrays: Arrays, shape: tuple[int, ...], dtype: str
    ) -> None:
        self.info = info
        self.collections = collections  # all that hold it
        self.arrays = arrays
        self.shape = shape
        self.dtype = dtype
        self.has_shape = self.has_histogram = self.is_summed = False
        self.terms: list[Any] = []  # of a scalar, which is their mean or their sum
        self.reductions: dict[str, Any] = {}
        self.bins: list[float] = []

    def receive(self) -> bool:
        """False if it turns out not to be known."""
        receive = self.arrays.receive
        if self.terms:
            terms = [term if isinstance(term, float) else receive(term) for term in self.terms]
            if any(term is None for term in terms):
                return False
            total = sum(term if isinstance(term, float) else float(term.item()) for term in terms)
            self.scalar = total / (1 if self.is_summed else len(terms))
        if self.raw is not None:
            self.raw = receive(self.raw)
        if self.terms:
            return True
        self.reductions = {name: receive(sent) for name, sent in self.reductions.items()}
        parts = self.change, self.activity, self.ids
        self.change, self.activity, self.ids = (None if sent is None else receive(sent).tolist() for sent in parts)
        if self.summary is not None:
            numbers = self.summary if isinstance(self.summary, list) else _join_chunks(receive(self.summary).tolist())
            if self.is_overwritten:
                self.stats = Stats(numbers[0], numbers[1], math.nan)
                return True
            self.stats = stats = Stats(*numbers[: SUMMARY_STATS if numbers[0] else 3])
            sampled = sum(numbers[SUMMARY_STATS:])
            self.bins = [count * stats.finite / sampled for count in numbers[SUMMARY_STATS:] if sampled]
        return True

    def is_finite(self) -> bool:
        if self.scalar is not None:
            return math.isfinite(self.scalar)
        return self.stats is None or self.stats.finite == math.prod(self.shape)


class SavedStep:
    is_scaled = False  # its loss was, so that an overflow in its gradients is no fault
    is_skipped = False
    is_whole = False  # everything is saved, due or not
    may_be_untrained = False  # it was begun as training, but no backward pass or update has followed
    can_wait = True  # its scalars are plain numbers, which have been checked

    def __init__(self, number: int, mode: int, mode_step: int, due: list[Collection]) -> None:
        self.number = number  # among the steps of all modes
        self.mode = mode
        self.mode_step = mode_step
        self.due = due
        self.time_ns = time.monotonic_ns()
        self.values: dict[str, SavedTensor] = {}
        self.arrivals: list[Callable[[bool], bool]] = []

    def receive(self) -> None:
        self.values = {
            name: value
            for name, value in self.values.items()
            if value.receive() and not (value.is_spare and value.is_finite())
        }
        if self.may_be_untrained and self.has_finite_loss():
            self.values = {name: value for name, value in self.values.items() if value.info.role in (WEIGHT, BIAS)}
        gradients = [value for value in self.values.values() if self.is_scaled and value.info.role == GRADIENT]
        if not all(value.is_finite() for value in gradients):
            self.is_skipped = True
            for value in gradients:
                del self.values[value.info.name]

    def has_finite_loss(self) -> bool:
        return all(value.is_finite() for value in self.values.values() if value.info.role == LOSS)
