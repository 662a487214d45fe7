"""Knows which step is under way, counting as src/analyze/boundaries.c will, and calls back between two steps."""

from __future__ import annotations

from typing import Callable

from . import native

# What tells steps apart. Once one has spoken, those before it in this list are ignored.
BACKWARDS, UPDATES, FRAMEWORK, MARKS = range(4)
# No loop accumulates so many backward passes before its first update.
_MAX_ACCUMULATED = 256


class StepCounter:
    def __init__(self, state: native.StepState) -> None:
        self.number = 0  # of the step that is under way, or about to be
        self.listener: Callable[[int], None] = lambda number: None
        self.is_wanted = (
            False  # whether the listener waits for each boundary, rather than only for a new plan or request
        )
        self.has_several_optimizers = False  # a step has had several optimizers
        self._state = state
        self._source = BACKWARDS
        self._backwards = 0
        self._updated: set[int] = set()  # the optimizers seen in the step that had the last update
        self._new_optimizers: set[int] = set()  # those of them that no earlier step had
        self._known: set[int] = set()
        self._updated_step = 0
        self._last_optimizer = 0
        self._closing_optimizer = 0  # the optimizer that ended the step before

    def begins(self, source: int, number: int | None) -> None:
        if source != self._source:
            if source < self._source:
                return
            self._source, self.number = source, -1
        state = self._state
        state.step = self.number = self.number + 1 if number is None else number
        if self.is_wanted or state.has_news:
            self.listener(self.number)

    def ended(self, number: int | None) -> None:
        if number is None:
            number = self.number if self._source == FRAMEWORK else 0
        self.begins(FRAMEWORK, number + 1)

    def updated(self, optimizer: int) -> None:
        """A step ends at the last update before an optimizer repeats. That is only known later, so this goes by the
        step before, takes a new optimizer for the old one's successor, and makes up for a wrong guess later."""
        if optimizer in self._updated:
            has_taken_over = optimizer in self._new_optimizers
            self.has_several_optimizers |= len(self._new_optimizers if has_taken_over else self._updated) > 1
            self._updated.clear()
            self._new_optimizers.clear()
            self._updated_step += 1 + has_taken_over
            self._closing_optimizer = self._last_optimizer
        elif not self._updated_step:
            self.has_several_optimizers = bool(self._updated)
        elif optimizer not in self._known:
            self._new_optimizers.add(optimizer)
        self._known.add(optimizer)
        self._updated.add(optimizer)
        self._last_optimizer = optimizer
        ended = (
            2
            if optimizer in self._new_optimizers
            else optimizer == self._closing_optimizer or not self._closing_optimizer
        )
        if self._updated_step + ended > self.number or self._source != UPDATES:
            self.begins(UPDATES, self._updated_step + ended)

    def backward_ended(self, *, may_have_optimizer: bool) -> None:
        """A backward pass has ended. That ends a step in a loop that updates its weights by hand."""
        if self._source == BACKWARDS:
            self._backwards += 1
            if not may_have_optimizer or self._backwards > _MAX_ACCUMULATED:
                self.begins(BACKWARDS, self._backwards)
