"""PyTorch's tensors, for tensors/arrays.py."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

from ...tensors.arrays import Arrays
from ...tensors.native_api import BINS

_MAX_DENSIFIED = 1 << 26
# These have no values, or build a graph that reading one would cut.
_UNREADABLE_DEVICES = ("meta", "xla", "lazy")


class TorchArrays(Arrays):
    def __init__(self, torch: Any) -> None:
        self.ops = torch
        self._plain_types = (torch.Tensor, torch.nn.Parameter)
        self._is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
        self._gpus: set[Any] = set()  # that copies have been started on

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        internals = self.ops._C
        with internals.DisableTorchFunction(), internals._DisableTorchDispatch(), internals._DisableAutocast():
            yield

    def plain(self, value: Any) -> Any:
        torch = self.ops
        value = getattr(value, "_local_tensor", value)  # a DTensor's shard
        # A subclass that dispatches for itself may have no storage.
        if type(value) not in self._plain_types and (
            not isinstance(value, torch.Tensor)
            or type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
            or torch.nn.parameter.is_lazy(value)
        ):
            return None
        if self._is_wrapped(value) or value.is_nested or value.is_quantized:
            return None
        if not value.is_cpu and (
            value.device.type in _UNREADABLE_DEVICES or (value.is_cuda and torch.cuda.is_current_stream_capturing())
        ):
            return None
        x = value.detach()
        if x.layout != torch.strided:
            return x.to_dense() if x.numel() <= _MAX_DENSIFIED else None
        # Sharded training frees a weight's storage between its uses.
        return x if x.untyped_storage().nbytes() else None

    def number(self, value: Any) -> float | None:
        internals = self.ops._C
        if (
            type(value) is not self.ops.Tensor
            or internals._len_torch_function_stack()
            or internals._len_torch_dispatch_stack()
        ):
            return None
        is_simple = value.is_cpu and value.ndim == 0 and value.is_floating_point() and not self._is_wrapped(value)
        return value.item() if is_simple else None

    def dtype(self, x: Any) -> str:
        return str(x.dtype)[len("torch.") :]

    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(getattr(self.ops, dtype))

    def is_on_host(self, x: Any) -> bool:
        return bool(x.is_cpu)

    def memory(self, x: Any) -> tuple[Any, int, int]:
        x = x.resolve_conj().resolve_neg().contiguous()
        return x, x.data_ptr(), x.numel() * x.element_size()

    def count_bins(self, bins: Any, weights: Any) -> Any:
        """bincount and histc would wait for the device. Sums of ones come out the same in any order."""
        return weights.new_zeros(BINS).index_add_(0, bins, weights)

    def copy(self, x: Any) -> Any:
        return x.clone(memory_format=self.ops.contiguous_format)

    def send(self, x: Any) -> Any:
        if not x.is_cuda:
            return x
        self._gpus.add(x.device)
        return x.to("cpu", non_blocking=True)

    def arrival(self) -> Callable[[bool], bool]:
        cuda = self.ops.cuda
        events = [cuda.current_stream(gpu).record_event() for gpu in self._gpus]
        self._gpus.clear()

        def has_come(waits: bool) -> bool:
            # Asking while a graph is being captured would spoil the capture.
            if events and cuda.is_current_stream_capturing():
                return False
            for event in events if waits else ():
                event.synchronize()
            return all(event.query() for event in events)

        return has_come

    def receive(self, sent: Any) -> Any:
        return sent.cpu()
