"""Takes of each tensor what the settings ask for, and hands each step to the outputs once it has reached the host."""

from __future__ import annotations

import collections
import math
import time
from typing import Any, Protocol

from . import native_api as kinds
from .arrays import Arrays
from .class_ids import ToClassIds
from .settings import Collection, Settings, Storage
from .values import SavedStep, SavedTensor, TensorInfo

_MAX_WAITING_STEPS = 64
# Writing several steps' losses at once costs little more than writing one, with the processor's caches cold.
_LOSSES_WAIT_NS = 200_000_000
_MAX_NAMES = 100_000
_MAX_SUMMARIZED_SCORES = 1 << 16
# On an accelerator each tensor costs some forty launches, so the default interval grows by itself for each so many.
_TENSORS_FOR_AN_INTERVAL = 60
_ACTIVITIES = {(kinds.LAYER_OUTPUT, kinds.RELU), (kinds.LAYER_INPUT, kinds.TANH), (kinds.LAYER_INPUT, kinds.SIGMOID)}


class TensorOutput(Protocol):
    def write(self, step: SavedStep) -> None: ...

    def close(self) -> None: ...


class Saver:
    """With `has_log`, every loss is saved, all tensors get statistics, and the first non-finite loss saves all."""

    def __init__(self, settings: Settings, outputs: list[TensorOutput], *, has_log: bool, is_chosen: bool) -> None:
        self.step: SavedStep | None = None
        self.settings = settings
        self.is_chosen = is_chosen  # this worker is among those that save
        self.awaits_nonfinite = has_log
        self._outputs = outputs
        self._has_log = has_log
        self._waiting: collections.deque[SavedStep] = collections.deque()
        self._members: dict[str, list[Collection]] = {}
        self._samples: dict[str, tuple[tuple[int, ...], Any]] = {}
        self._on_device: set[str] = set()
        self._saves_next_whole = False
        self._quiet: dict[int, range] = {}  # for each mode, steps at which nothing is due
        self._next_delivery_ns = 0

    def use(self, settings: Settings) -> None:
        self.settings = settings
        self._quiet.clear()
        self._members.clear()

    def begin_step(self, number: int, mode: int, mode_step: int, count: int = 1) -> SavedStep:
        """One call may make `count` steps. They are saved as the first, if any of them is due."""
        self.end_step()
        self.step = step = SavedStep(number, mode, mode_step, [])
        if self.is_chosen and (count > 1 or mode_step not in self._quiet.get(mode, ())):
            stretch, listed = 1 + len(self._on_device) // _TENSORS_FOR_AN_INTERVAL, self.settings.collections
            step.due = [each for each in listed if each.is_due(mode, mode_step, count, stretch)]
            ends = (cadence.first_chance_after(mode_step) for cadence in {each.cadences[mode] for each in listed})
            self._quiet[mode] = range(mode_step + 1, min(ends, default=0))
        if self._saves_next_whole and mode == kinds.TRAIN:
            step.is_whole, self._saves_next_whole = True, False
        return step

    def wants(self, *categories: str) -> bool:
        """Whether this step may save some tensor of these sorts."""
        step = self.step
        if step is None or step.is_whole or not step.due:
            return step is not None and step.is_whole
        return any(each.name in categories or each.name == "all" or each.patterns or each.names for each in step.due)

    def _holders(self, info: TensorInfo) -> list[Collection]:
        members = self._members.get(info.name)
        if members is None:
            if len(self._members) >= _MAX_NAMES:
                self._members.clear()
            members = [each for each in self.settings.collections if each.holds(info.name, info.categories)]
            self._members[info.name] = members
        return members

    def is_due(self, info: TensorInfo) -> bool:
        step = self.step
        return step is not None and (step.is_whole or any(each in step.due for each in self._holders(info)))

    def _begin_value(
        self, info: TensorInfo, x: Any, arrays: Arrays, is_always: bool
    ) -> tuple[SavedTensor | None, Any, Storage]:
        step, members = self.step, self._holders(info)
        if step is None:
            return None, None, Storage()
        due = [each for each in step.due if each in members]
        x = arrays.plain(x) if due or is_always or (step.is_whole and info.categories) else None
        if x is None or 0 in x.shape:
            return None, None, Storage()
        value = SavedTensor(info, members, arrays, tuple(x.shape), arrays.dtype(x))
        value.has_histogram = not due or any(each.has_histogram for each in due)
        wanted = [each.storage for each in due]
        reductions = tuple(dict.fromkeys(name for each in wanted for name in each.reductions))
        return value, x, Storage(any(w.is_raw for w in wanted), reductions, any(w.has_shape for w in wanted))

    def add(self, info: TensorInfo, x: Any, arrays: Arrays, ids: ToClassIds | None = None) -> None:
        """Save the tensor if it is due. It takes the place of any of that name in this step."""
        with arrays.quietly():
            value, x, storage = self._begin_value(info, x, arrays, False)
            if value is None or self.step is None:
                return
            self._take_for_trial(value, x, storage)
            if "complex" not in value.dtype and (self._has_log or (self.settings.has_board and value.has_histogram)):
                self._take_stats(value, x)
            if self._has_log and ids is not None:
                value.ids = arrays.send(ids(arrays, x))
            self.step.values[info.name] = value

    def add_nonfinite(self, info: TensorInfo, x: Any, arrays: Arrays) -> None:
        """For a tensor that has been overwritten, all but its non-finite elements. Saves their count, if it has any."""
        with arrays.quietly():
            value, x, _ = self._begin_value(info, x, arrays, False)
            if value is not None and self.step is not None and "complex" not in value.dtype:
                value.summary, value.is_spare, value.is_overwritten = arrays.summary(x), True, True
                self.step.values.setdefault(info.name, value)

    def add_scalar(
        self,
        info: TensorInfo,
        x: Any,
        arrays: Arrays,
        *,
        is_always: bool = False,
        is_summed: bool = False,
        is_spare: bool = False,
    ) -> None:
        """For a tensor of one element. Those of one name, from a step's micro-batches, are averaged or summed."""
        is_always = self.is_chosen and (is_always or (self._has_log and info.role == kinds.LOSS))
        step = self.step
        number = arrays.number(x) if is_always and self._has_log and step is not None and not step.due else None
        if step is not None and number is not None:
            # Most steps save nothing else.
            own = step.values.setdefault(info.name, SavedTensor(info, self._holders(info), arrays, (), arrays.dtype(x)))
            own.terms.append(number)
            own.is_summed, own.is_spare = is_summed, is_spare
            if info.role == kinds.LOSS:
                self.note_nonfinite(number)
            return
        with arrays.quietly():
            value, x, storage = self._begin_value(info, x, arrays, is_always)
            if value is None or self.step is None:
                return
            self.step.can_wait = False
            value = self.step.values.setdefault(info.name, value)
            term = float(x.item()) if arrays.is_on_host(x) else arrays.send(arrays.copy(x))
            value.terms.append(term)
            value.is_summed, value.is_spare = is_summed, is_spare
            if storage.is_raw or (is_always and not self._has_log):
                self._take_for_trial(value, x, Storage(is_raw=True))
        if info.role == kinds.LOSS and isinstance(term, float):
            self.note_nonfinite(term)

    def add_as_given(self, info: TensorInfo, x: Any, arrays: Arrays) -> None:
        """Save the tensor itself, whatever the settings."""
        self._members.pop(info.name, None)
        with arrays.quietly():
            value, x, _ = self._begin_value(info, x, arrays, True)
            if value is not None and self.step is not None:
                self._take_for_trial(value, x, Storage(is_raw=True))
                value.terms = [value.raw] if info.role == kinds.SCALAR else []
                self.step.values[info.name] = value

    def note_nonfinite(self, loss: float) -> bool:
        """True if this is the first loss that is not finite. All that is offered in its step is then saved."""
        if self.step is None or not self.awaits_nonfinite or math.isfinite(loss):
            return False
        self.step.is_whole, self.awaits_nonfinite = True, False
        return True

    def save_next_whole(self) -> None:
        self._saves_next_whole, self.awaits_nonfinite = True, False

    def _take_for_trial(self, value: SavedTensor, x: Any, storage: Storage) -> None:
        arrays = value.arrays
        value.has_shape = storage.has_shape
        if storage.is_raw:
            # NumPy has no bfloat16 and no 8-bit floats, so SageMaker Debugger could not open them. Widening is exact.
            is_common = value.dtype in kinds.DTYPES and value.dtype != "bfloat16"
            value.raw = arrays.send(arrays.copy(x) if is_common else arrays.cast(x, "float32"))
        if "complex" not in value.dtype:
            value.reductions = {name: arrays.send(arrays.reduction(x, name)) for name in storage.reductions}

    def _take_stats(self, value: SavedTensor, x: Any) -> None:
        info, arrays, elements = value.info, value.arrays, math.prod(value.shape)
        if info.role == kinds.PREDICTIONS and elements > _MAX_SUMMARIZED_SCORES:
            return
        value.summary = arrays.summary(x)
        if not arrays.is_on_host(x):
            self._on_device.add(info.name)
        if self._has_log and (info.role, info.layer_kind) in _ACTIVITIES and value.shape:
            value.activity = arrays.send(arrays.activity(x, info.layer_kind, info.unit_axis))
        if self._has_log and info.role in (kinds.WEIGHT, kinds.BIAS):
            # A weight that has been resized, or moved to another device, starts afresh.
            form, sample = (*value.shape, hash(str(getattr(x, "device", "")))), arrays.sample(x)
            form_before, before = self._samples.get(info.name, (None, None))
            self._samples[info.name] = form, sample
            if form == form_before:
                value.change = arrays.send(arrays.change(sample, before, elements))

    def end_step(self) -> None:
        step, self.step = self.step, None
        if step is not None and step.values:
            self._waiting.append(step)
            if not step.can_wait or step.due or step.is_whole or not self._has_log:
                step.arrivals = [arrays.arrival() for arrays in {value.arrays for value in step.values.values()}]
                self._next_delivery_ns = 0
        if time.monotonic_ns() >= self._next_delivery_ns:
            self._deliver(_MAX_WAITING_STEPS)

    def _deliver(self, most_left: int) -> None:
        waiting = self._waiting
        while waiting and all(has_come(len(waiting) > most_left) for has_come in waiting[0].arrivals):
            step = waiting.popleft()
            step.receive()
            if self.awaits_nonfinite and not step.has_finite_loss():
                self.save_next_whole()
            for output in self._outputs:
                output.write(step)
        self._next_delivery_ns = 0 if waiting else time.monotonic_ns() + _LOSSES_WAIT_NS

    def flush(self) -> None:
        """Waits for the device."""
        self.end_step()
        self._deliver(0)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            for output in self._outputs:
                output.close()
