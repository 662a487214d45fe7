"""One tensor of a trial, at all the steps at which it was saved."""

from __future__ import annotations

import bisect
import json
from enum import Enum
from typing import TYPE_CHECKING, Any

from stepscope._extras import require

from ..exceptions import (
    InvalidWorker,
    ShapeUnavailableForStep,
    StepNotYetAvailable,
    StepUnavailable,
    TensorUnavailableForStep,
)
from ._history import History
from ._store import Entry
from .modes import ModeKeys

if TYPE_CHECKING:
    from ..trials.trial import Trial

_STORED = "smdebug/reductions/{}/{}"
_NUMPY_NAMES = {
    "min": "min",
    "max": "max",
    "mean": "mean",
    "std": "std",
    "variance": "var",
    "sum": "sum",
    "prod": "prod",
}
_NORMS = {"l1": 1, "l2": 2}
_LOGGED_UNDER = {"abs_l1": "l1", "abs_l2": "l2", "abs_sum": "l1"}


class StepState(Enum):
    UNAVAILABLE = 0
    AVAILABLE = 1
    NOT_YET_AVAILABLE = 2


def _reduce(value: Any, name: str, is_absolute: bool) -> Any:
    numpy = require("numpy")
    value = numpy.abs(value) if is_absolute else value
    if name in _NORMS:
        return numpy.linalg.norm(value.ravel(), _NORMS[name])
    return getattr(numpy, _NUMPY_NAMES[name])(value)


class Tensor:
    """`mode` says how a step's number is read. With no `worker`, it is the first by name that saved the tensor."""

    def __init__(self, name: str, trial: Trial) -> None:
        self.name, self.trial = name, trial
        self._store = trial._store

    def __repr__(self) -> str:
        return f"Tensor({self.name!r})"

    def steps(self, mode: ModeKeys = ModeKeys.GLOBAL, show_incomplete_steps: bool = False) -> list[int]:
        return self.trial._steps(mode, show_incomplete_steps, self.name)

    def prev_steps(self, step: int, n: int | None = None, mode: ModeKeys = ModeKeys.GLOBAL) -> list[int]:
        """The last `n` saved steps up to and including `step`, or all of them."""
        steps = self.steps(mode)
        end = bisect.bisect_right(steps, step)
        return steps[max(end - n, 0) if n else 0 : end]

    def workers(self, step_num: int, mode: ModeKeys = ModeKeys.GLOBAL) -> list[str]:
        self.trial.maybe_refresh()
        step = self._store.numbering(mode, self.name).get(step_num)
        if step is None:
            raise TensorUnavailableForStep(self.name, step_num, mode)
        return list(dict.fromkeys(entry.worker for entry in self._store.entries(self.name, step)))

    def value(self, step_num: int, mode: ModeKeys = ModeKeys.GLOBAL, worker: str | None = None) -> Any:
        """A NumPy array."""
        step = self._global_step(step_num, mode, worker)
        value = self._history(self.name, None, worker).at(step)
        if value is None:
            has_reductions = any(entry.reduction for entry in self._entries(step, worker))
            raise TensorUnavailableForStep(self.name, step_num, mode, has_reductions)
        return value

    def values(self, mode: ModeKeys = ModeKeys.GLOBAL, worker: str | None = None) -> dict[int, Any]:
        """By step, for those that have the value. It raises as `value` does if none has."""
        own_steps = self.steps(mode)
        steps = list(map(self._store.numbering(mode, self.name).__getitem__, own_steps))
        found = zip(own_steps, self._history(self.name, None, worker).over(steps))
        values = {step: value for step, value in found if value is not None}
        if own_steps and not values:
            self.value(own_steps[0], mode, worker)
        return values

    def shape(self, step_num: int, mode: ModeKeys = ModeKeys.GLOBAL, worker: str | None = None) -> tuple[int, ...]:
        step = self._global_step(step_num, mode, worker)
        for entry in self._entries(step, worker):
            if entry.shape and not entry.reduction:
                return tuple(json.loads(entry.shape))
        value = self._history(self.name, None, worker).at(step)
        if value is None:
            raise ShapeUnavailableForStep(self.name, step_num, mode)
        return tuple(value.shape)

    def reduction_value(
        self,
        step_num: int,
        reduction_name: str,
        mode: ModeKeys = ModeKeys.GLOBAL,
        worker: str | None = None,
        abs: bool = False,
    ) -> Any:
        """As it was stored, or else from the tensor's value, or else from a recorded run's figures."""
        if reduction_name not in _NUMPY_NAMES and reduction_name not in _NORMS:
            raise ValueError(f"the reductions are {', '.join([*_NUMPY_NAMES, *_NORMS])}; not {reduction_name!r}")
        step, reduction = self._global_step(step_num, mode, worker), "abs_" * abs + reduction_name
        value = None
        if reduction in self._store.stored_reductions()[self.name]:
            value = self._history(_STORED.format(reduction, self.name), None, worker).at(step)
        if value is None and (whole := self._history(self.name, None, worker).at(step)) is not None:
            value = _reduce(whole, reduction_name, abs)
        if value is None:
            value = self._history(self.name, _LOGGED_UNDER.get(reduction, reduction), worker).at(step)
        if value is None:
            self._entries(step, worker)
            raise TensorUnavailableForStep(f"the {reduction} of {self.name}", step_num, mode)
        return value

    def reduction_values(
        self, step_num: int, mode: ModeKeys = ModeKeys.GLOBAL, worker: str | None = None
    ) -> dict[tuple[str, bool], Any]:
        """The stored ones, or else a recorded run's figures, by name and whether they are of the absolute values."""
        step = self._global_step(step_num, mode, worker)
        entries = [entry for entry in self._entries(step, worker) if entry.reduction]
        values = {}
        for entry in [entry for entry in entries if not entry.is_logged] or entries:
            reduction = str(entry.reduction)
            name = self.name if entry.is_logged else _STORED.format(reduction, self.name)
            value = self._history(name, reduction if entry.is_logged else None, entry.worker).at(step)
            if value is not None:
                values[reduction.replace("abs_", "", 1), reduction.startswith("abs_")] = value
        return values

    def _history(self, name: str, reduction: str | None, worker: str | None) -> History:
        store = self._store
        return store.remember((History, name, reduction, worker), lambda: History(store, name, reduction, worker))

    def _global_step(self, step_num: int, mode: ModeKeys, worker: str | None = None) -> int:
        """Of a step at which the tensor was saved. It looks for news unless what is asked for has surely come."""
        store = self._store
        step = store.numbering(mode, self.name).get(step_num)
        if step is not None and step < store.complete_until:
            return step
        state = self.trial.has_passed_step(step_num, mode)
        step = store.numbering(mode, self.name).get(step_num)
        if step is not None and (state is StepState.AVAILABLE or not worker or worker in self.workers(step_num, mode)):
            return step
        if state is StepState.AVAILABLE:
            raise TensorUnavailableForStep(self.name, step_num, mode)
        raise (StepUnavailable if state is StepState.UNAVAILABLE else StepNotYetAvailable)(step_num, mode)

    def _entries(self, step: int, worker: str | None) -> list[Entry]:
        entries = self._store.entries(self.name, step)
        worker = worker or entries[0].worker
        own = [entry for entry in entries if entry.worker == worker]
        if not own:
            raise InvalidWorker(worker)
        return own
