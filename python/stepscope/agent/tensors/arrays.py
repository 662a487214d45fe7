"""What is computed of a tensor, on its own device and without waiting for it. A subclass adapts each array library."""

from __future__ import annotations

import contextlib
import ctypes
import math
from typing import Any, Callable, ContextManager, Sequence

from . import native_api
from .native_api import BINS, HISTOGRAM_SAMPLE, RELU, SIGMOID, TANH

MAX_UNITS = MAX_IDS = 1024
_CHANGE_SAMPLE = 4096
# Bounds the memory of temporaries, and keeps counts exact in float32.
_CHUNK = 1 << 24
# Beyond these the function is flat in float32.
_ACTIVE = {TANH: (-9.4999, 9.4999), SIGMOID: (-23.0, 16.99999)}


def _stride(count: int, most: int) -> int:
    """Odd, so that it does not fall into step with rows whose length is a power of two."""
    return -(-count // most) | 1


class Arrays:
    ops: Any  # a module with NumPy's names

    def quietly(self) -> ContextManager[object]:
        """Around all work on tensors, to keep it from the job's modes, gradients and warnings."""
        return contextlib.nullcontext()

    def plain(self, value: Any) -> Any:
        """The value as a dense array with no history, or None if it cannot be read."""
        raise NotImplementedError

    def number(self, value: Any) -> float | None:
        """A scalar's value, if it can be read at once and without `quietly`."""
        return None

    def dtype(self, x: Any) -> str:
        raise NotImplementedError

    def cast(self, x: Any, dtype: str) -> Any:
        raise NotImplementedError

    def is_on_host(self, x: Any) -> bool:
        raise NotImplementedError

    def memory(self, x: Any) -> tuple[Any, int, int]:
        """Of an array on the host: one with its elements in order, their address, and their size."""
        raise NotImplementedError

    def count_bins(self, bins: Any, weights: Any) -> Any:
        raise NotImplementedError

    def copy(self, x: Any) -> Any:
        return self.ops.copy(x)

    def send(self, x: Any) -> Any:
        """Start a new array on its way to the host."""
        return x

    def arrival(self) -> Callable[[bool], bool]:
        """Tells whether all that has been sent so far is there, after waiting for it if told to."""
        return lambda waits: True

    def receive(self, sent: Any) -> Any:
        """An array on the host. It waits if it has to."""
        return sent

    def real(self, x: Any) -> Any:
        dtype = self.dtype(x)
        is_wide = dtype == "float64" or (self.is_on_host(x) and "int" in dtype)
        return self.cast(x, "float64" if is_wide else "float32")

    def flat(self, x: Any) -> Any:
        return self.ops.reshape(x, (-1,))

    def summary(self, x: Any) -> Any:
        """A TensorSummary of src/annotate/tensor_api.h as a list; or, sent, one with statistics for each chunk."""
        if not self.is_on_host(x):
            return self.send(self._summary_by_operators(self.flat(x)))
        kept, address, size = self.memory(self.real(x))
        count, result = math.prod(kept.shape), native_api.Summary()
        native_api.calls().summarize(address, count, size // count, ctypes.addressof(result))
        return result[:]

    def _summary_by_operators(self, flat: Any) -> Any:
        ops, count = self.ops, flat.shape[0]
        chunks = ops.stack([self._stats(self.real(flat[at : at + _CHUNK])) for at in range(0, count, _CHUNK)])
        low, high = ops.min(chunks[:, 3]), ops.max(chunks[:, 4])
        sample = self.real(flat[:: _stride(count, HISTOGRAM_SAMPLE)])
        places = (sample - low) * (BINS / (high - low))
        bins = self.cast(ops.clip(ops.where(ops.isfinite(places), places, 0.0), 0, BINS - 1), "int32")
        counts = self.count_bins(bins, self.cast(ops.isfinite(sample), self.dtype(sample)))
        return ops.concatenate([self.flat(chunks), counts])

    def _stats(self, x: Any) -> Any:
        """With the deviation in the variance's place, since its square may not fit."""
        ops, dtype = self.ops, self.dtype(x)
        is_finite = ops.isfinite(x)
        finite, nans, zeros = (ops.sum(self.cast(mask, dtype)) for mask in (is_finite, ops.isnan(x), x == 0))
        low, high = ops.min(ops.where(is_finite, x, math.inf)), ops.max(ops.where(is_finite, x, -math.inf))
        # In units of the largest, so that the sums neither overflow nor vanish.
        unit = ops.clip(ops.maximum(ops.abs(low), ops.abs(high)), 1e-37, 1e37 if dtype == "float32" else 1e300)
        scaled = ops.where(is_finite, x, 0.0) / unit
        mean = ops.sum(scaled) / finite
        deviation = ops.sqrt(ops.sum(ops.square(ops.where(is_finite, scaled - mean, 0.0))) / finite)
        mean_size = ops.sum(ops.abs(scaled)) / finite
        return ops.stack([finite, nans, zeros, low, high, mean * unit, deviation * unit, mean_size * unit])

    def reduction(self, x: Any, name: str) -> Any:
        """One of SageMaker Debugger's, over all elements."""
        ops, x = self.ops, self.real(x)
        if name.startswith("abs_") or name == "l1_norm":
            x, name = ops.abs(x), name.replace("abs_", "")
        if name in ("std", "variance"):
            variance = ops.mean(ops.square(x - ops.mean(x)))
            return variance if name == "variance" else ops.sqrt(variance)
        if name == "l2_norm":
            return ops.sqrt(ops.sum(ops.square(x)))
        return ops.sum(x) if name == "l1_norm" else getattr(ops, name)(x)

    def sample(self, x: Any) -> Any:
        """The same few elements each time, by which to tell how far a weight has moved."""
        return self.copy(self.real(self.flat(x)[:: _stride(math.prod(x.shape), _CHANGE_SAMPLE)]))

    def change(self, sample: Any, before: Any, elements: int) -> Any:
        ops = self.ops
        moves = ops.abs(sample - before)
        return ops.stack([ops.sqrt(ops.sum(ops.square(moves))) * math.sqrt(elements / sample.shape[0]), ops.max(moves)])

    def activity(self, x: Any, kind: int, unit_axis: int) -> Any:
        """For each unit, or an even choice of them, the share of its values at which the function has a slope."""
        ops, units = self.ops, x.shape[unit_axis]
        x = ops.moveaxis(x, unit_axis, -1)[..., :: -(-units // MAX_UNITS)]
        # Not a number is a fault of its own, and says nothing of these.
        is_flat = x <= 0 if kind == RELU else ops.logical_or(x < _ACTIVE[kind][0], x > _ACTIVE[kind][1])
        return 1 - ops.mean(ops.reshape(self.cast(is_flat, "float32"), (-1, x.shape[-1])), axis=0)

    def first(self, x: Any) -> Any:
        return self.copy(self.cast(self.flat(x)[:MAX_IDS], "float32"))

    def classes(self, scores: Any, axis: int) -> Any:
        """The first few that have the highest score, without looking at all of a language model's."""
        shape: Sequence[int] = scores.shape
        if len(shape) > 1:
            scores = scores[: -(-MAX_IDS * shape[axis] // math.prod(shape[1:]))]
        return self.first(self.ops.argmax(scores, axis=axis))


class NumpyArrays(Arrays):
    def __init__(self, numpy: Any) -> None:
        self.ops = numpy

    def quietly(self) -> ContextManager[object]:
        quiet: ContextManager[object] = self.ops.errstate(all="ignore")
        return quiet

    def plain(self, value: Any) -> Any:
        x = self.ops.asarray(value)
        if x.dtype.kind in "OSUMm":
            return None
        return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))

    def dtype(self, x: Any) -> str:
        return str(x.dtype.name)

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(dtype, copy=False)

    def is_on_host(self, x: Any) -> bool:
        return True

    def memory(self, x: Any) -> tuple[Any, int, int]:
        x = self.ops.require(x, requirements="CA")
        return x, x.ctypes.data, x.nbytes
