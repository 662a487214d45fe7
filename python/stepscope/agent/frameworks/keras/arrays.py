"""TensorFlow's and JAX's arrays, for tensors/arrays.py, and the choice of adapter for a value of any library."""

from __future__ import annotations

import itertools
import sys
from typing import Any, Callable

from ...tensors.arrays import Arrays, NumpyArrays
from ...tensors.native_api import BINS


class KerasArrays(Arrays):
    """On an accelerator."""

    def __init__(self, keras: Any, host: NumpyArrays) -> None:
        self.ops = keras.ops
        self._standardize = keras.backend.standardize_dtype
        self._host = host
        self._last_sent: Any = None

    def plain(self, value: Any) -> Any:
        return value

    def dtype(self, x: Any) -> str:
        return str(self._standardize(x.dtype))

    def cast(self, x: Any, dtype: str) -> Any:
        return self.ops.cast(x, dtype)

    def is_on_host(self, x: Any) -> bool:
        return False

    def memory(self, x: Any) -> tuple[Any, int, int]:
        return self._host.memory(x)

    def count_bins(self, bins: Any, weights: Any) -> Any:
        return self.ops.segment_sum(weights, bins, num_segments=BINS)

    def send(self, x: Any) -> Any:
        self._last_sent = x
        return x

    def arrival(self) -> Callable[[bool], bool]:
        """TensorFlow cannot be asked, so its values are read a step later."""
        asked, is_ready = itertools.count(), getattr(self._last_sent, "is_ready", None)
        return lambda waits: waits or bool(is_ready() if is_ready else next(asked))

    def receive(self, sent: Any) -> Any:
        return self._host.ops.array(sent)


class LoggedArrays(KerasArrays):
    """What a step has returned, which nothing changes and which may still be being computed."""

    def copy(self, x: Any) -> Any:
        return x


class ArrayAdapters:
    def __init__(self) -> None:
        self._adapters: dict[str, Arrays] = {}

    def _adapter(self, name: str) -> Any:
        if name in self._adapters:
            return self._adapters[name]
        if name == "numpy":
            adapter: Arrays = NumpyArrays(__import__("numpy"))
        elif name == "torch":
            from ..pytorch.arrays import TorchArrays

            adapter = TorchArrays(sys.modules["torch"])
        else:
            adapter = (LoggedArrays if name == "logged" else KerasArrays)(sys.modules["keras"], self._adapter("numpy"))
        return self._adapters.setdefault(name, adapter)

    def adapt(self, value: Any, *, is_logged: bool = False) -> tuple[Any, Arrays] | None:
        """None for what has no values to read, such as a tensor in a graph that is being traced."""
        torch, tf, jax, keras = (sys.modules.get(name) for name in ("torch", "tensorflow", "jax", "keras"))
        if keras is not None and isinstance(value, keras.Variable):
            value = value.value
        if torch is not None and isinstance(value, torch.Tensor):
            return value, self._adapter("torch")
        if tf is not None and isinstance(value, (tf.Tensor, tf.Variable, tf.IndexedSlices)):
            value = tf.convert_to_tensor(value) if tf.executing_eagerly() else None
            if not hasattr(value, "numpy") or not (value.dtype.is_numeric or value.dtype.is_bool):
                return None
            is_on_host = "CPU" in value.device
        elif jax is not None and isinstance(value, jax.Array):
            if isinstance(value, jax.core.Tracer) or not value.is_fully_addressable:
                return None
            is_on_host = all(device.platform == "cpu" for device in value.devices()) and not is_logged
        elif isinstance(value, (bool, int, float, complex, list, tuple)) or type(value).__module__ == "numpy":
            is_on_host = True
        else:
            return None
        if is_on_host or keras is None:
            return value, self._adapter("numpy")
        return value, self._adapter("logged" if is_logged else "keras")
