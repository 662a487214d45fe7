"""One tensor's values, or one reduction's, step by step."""

from __future__ import annotations

import bisect
from typing import Any, Iterator, Sequence

from ._store import Store, UnreadableValue, warn

_MAX_STEPS = 4096  # in one call
_MAX_BYTES = 16 << 20
_MAX_BYTES_AHEAD = 128 << 10


class History:
    """Reads ever further ahead for a caller that goes from each saved step to the next. Steps are global ones."""

    def __init__(self, store: Store, name: str, reduction: str | None, worker: str | None) -> None:
        self._store, self._name = store, name
        self._question = name, reduction, worker
        self._kept: dict[int, Any] = {}
        self._kept_before: dict[int, Any] = {}  # since rules also look a few steps back
        self._last, self._count = -1, 0  # of the latest read

    def at(self, step: int) -> Any:
        """An array of the caller's own, or None."""
        for kept in (self._kept, self._kept_before):
            value = kept.get(step, self)
            if value is not self:
                return None if value is None else value.copy()
        steps = self._store.steps(self._name)
        index = bisect.bisect_left(steps, step)
        if index == len(steps) or steps[index] != step:
            return None
        # A loop over one mode's steps leaves out some, and one that looks back does not end its stride.
        is_ahead = step > self._last
        is_in_stride = is_ahead and index - bisect.bisect_right(steps, self._last) <= self._count
        wanted = steps[index : index + (min(2 * self._count or 1, _MAX_STEPS) if is_in_stride else 1)]
        values = self._store.read(*self._question, wanted, _MAX_BYTES_AHEAD)
        if is_ahead or self._count == 1:
            self._last, self._count = wanted[len(values) - 1], len(values)
        value = values[0]
        if isinstance(value, UnreadableValue):
            return self._try_again(step, value)
        if len(values) == 1:
            return value
        fresh = {each: found for each, found in zip(wanted, values) if not isinstance(found, UnreadableValue)}
        self._kept_before, self._kept = self._kept, fresh
        return None if value is None else value.copy()

    def over(self, steps: Sequence[int]) -> Iterator[Any]:
        """An array or None for each."""
        done = 0
        while done < len(steps):
            values = self._store.read(*self._question, steps[done : done + _MAX_STEPS], _MAX_BYTES)
            for step, value in zip(steps[done : done + len(values)], values):
                yield self._try_again(step, value) if isinstance(value, UnreadableValue) else value
            done += len(values)

    def _try_again(self, step: int, damage: UnreadableValue) -> Any:
        """A running job's index may reach S3 before the file that it describes."""
        value = damage
        if not self._store.has_ended and self._store.path.startswith("s3://"):
            self._store.refresh(at_once=True)
            (value,) = self._store.read(*self._question, [step], 0)
        if not isinstance(value, UnreadableValue):
            return value
        warn(f"{value.problem}; skipped")
        return None
