"""A compiled step's own loss. Keras gives out only the epoch's running mean, so it is told from that mean's sums."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ...tensors.arrays import NumpyArrays
from .arrays import LoggedArrays

# The sums are float32, so each step's part of them has fewer digits as an epoch goes on.
_ROUNDING, _MAX_ERROR = 2.0**-24, 0.01


class _Reading(NamedTuple):
    logged: Any
    sums: Any  # the total and the count, after the step
    sums_before: Any  # None if the step before was not seen
    shape: tuple[int, ...] = ()
    dtype: str = "float32"


class StepLosses(LoggedArrays):
    def __init__(self, keras: Any) -> None:
        super().__init__(keras, NumpyArrays(__import__("numpy")))
        self._keras = keras
        self._sums: Any = None
        self._tracker: tuple[Any, Any] | None = None
        self._places: list[int] = []  # of its variables in JAX's state

    def restart(self) -> None:
        """Keras is about to reset its metrics, or just has."""
        self._sums, self._tracker = (0, 0), None

    def lose_track(self) -> None:
        self._sums = None

    def _find_tracker(self, model: Any) -> tuple[Any, Any] | None:
        means = [each for each in model.metrics if each.name == "loss" and isinstance(each, self._keras.metrics.Mean)]
        if not means:
            return None
        tracker, order = (means[-1].total, means[-1].count), [id(each) for each in model.metrics_variables]
        self._places = [order.index(id(each)) for each in tracker]
        return tracker

    def read(self, model: Any, logged: Any) -> Any:
        """For `plain`. Nothing waits for the device."""
        self._tracker = self._tracker or self._find_tracker(model)
        before, self._sums = self._sums, None
        state = getattr(model, "_jax_state", None)
        if self._tracker is not None and state:
            # Copies, since the next step takes these arrays over.
            self._sums = [state["metrics_variables"][place].copy() for place in self._places]
        elif self._tracker is not None:
            self._sums = [each.value * 1 for each in self._tracker]  # keras.ops.copy may give the variable itself
        return _Reading(logged, self._sums, before)

    def send(self, x: Any) -> Any:
        super().send(x.sums[-1] if x.sums else x.logged)
        return x

    def receive(self, sent: Any) -> Any:
        """None if the sums do not tell, as once the total is not finite."""
        number = self._host.ops.float32
        logged = float(sent.logged)
        total, count = map(float, sent.sums or (0, 0))
        total_before, count_before = map(float, sent.sums_before or (0, 0))
        # A step of the job's own may log something else.
        if count <= count_before or (math.isfinite(logged) and not math.isclose(total / count, logged, rel_tol=1e-4)):
            return number(logged)
        if sent.sums_before is None or not math.isfinite(total_before):
            return None
        own, samples = total - total_before, count - count_before
        is_blurred = any(
            abs(whole) * _ROUNDING > abs(part) * _MAX_ERROR for whole, part in ((total, own), (count, samples))
        )
        return None if is_blurred else number(own / samples)
