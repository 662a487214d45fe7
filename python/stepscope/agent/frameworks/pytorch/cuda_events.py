"""Times the phases on the GPU with CUDA events, without ever waiting for one."""

from __future__ import annotations

import collections
import threading
import time
from types import ModuleType
from typing import Any

from ...core import native
from ...recorder import Recorder

_MAX_PENDING = 512


class _TimedEvent:
    __slots__ = ("device", "event", "label", "pending_ns", "phase_ns", "time")

    def __init__(self, event: Any, device: int, label: int, started: int) -> None:
        self.event = event
        self.device = device
        self.label = label
        self.time = time.monotonic_ns()
        self.phase_ns = self.time - started if label else 0
        self.pending_ns = 0


class CudaEvents:
    """One event ends each phase. One more opens each batch, when the device is often idle, to tie the two clocks."""

    def __init__(self, recorder: Recorder, torch: ModuleType) -> None:
        self._recorder = recorder
        self._cuda = torch.cuda
        self._pending: collections.deque[_TimedEvent] = collections.deque()
        self.device: int | None = None
        self._last: _TimedEvent | None = None
        self._spare: dict[int, list[Any]] = collections.defaultdict(list)
        recorder.guard.on_close(self._finish)

    def begin_batch(self, gpu: int | None) -> None:
        """`gpu` is the one that the model is on."""
        self.device = gpu
        if gpu is not None:
            self._recorder.guard.run("device events", self._mark, 0, 0)

    def begin_phase(self) -> int:
        """Returns the time, or 0 when the model is on no GPU."""
        return 0 if self.device is None else time.monotonic_ns()

    def end_phase(self, label: int, started: int) -> None:
        self._recorder.guard.run("device events", self._mark, label, started)

    def begin_isolated_phase(self) -> int:
        """For a phase that must not take in the work issued before it. Returns 0 if it cannot be timed."""
        if self.device is None or not self._may_use_events():
            return 0
        self.end_phase(0, 0)
        return time.monotonic_ns()

    def split_backward(self, label: int, started: int) -> int:
        """Ends a backward pass from autograd's own thread, while the one that trains waits for it."""
        if self.device is None or not self._is_on_the_models_device():
            return 0
        self._record(self.device, label, started)
        return time.monotonic_ns()

    def _may_use_events(self) -> bool:
        # While a CUDA graph is being captured, a query from any thread would spoil it. Only the thread that captures
        # can tell, so only one thread uses events: the one that trains.
        return self._recorder.stepping_thread == threading.get_ident() and self._is_on_the_models_device()

    def _is_on_the_models_device(self) -> bool:
        if not self._cuda.is_initialized():
            return False
        # On any other device than the model's, an event would time nothing and cost a CUDA context.
        return self._cuda.current_device() == self.device and not self._cuda.is_current_stream_capturing()

    def _mark(self, label: int, started: int) -> None:
        device = self.device
        if device is None or not self._may_use_events():
            return
        self._record(device, label, started)
        if not label or len(self._pending) > 16:
            self._collect()

    def _record(self, device: int, label: int, started: int) -> None:
        if len(self._pending) < _MAX_PENDING:
            spare = self._spare[device]
            event = spare.pop() if spare else self._cuda.Event(enable_timing=True)
            event.record()
            self._pending.append(_TimedEvent(event, device, label, started))

    def _collect(self) -> None:
        while self._pending:
            mark, asked_at = self._pending[0], time.monotonic_ns()
            if not mark.event.query():
                mark.pending_ns = asked_at - mark.time
                return
            last, self._last = self._last, self._pending.popleft()
            elapsed = -1
            if last is not None:
                if last.device == mark.device:
                    elapsed = max(round(last.event.elapsed_time(mark.event) * 1e6), 0)
                self._spare[last.device].append(last.event)
            fields = [mark.device, mark.label, mark.phase_ns, elapsed, mark.pending_ns, time.monotonic_ns() - mark.time]
            self._recorder.library.write(native.DEVICE_MARK, fields, time=mark.time)

    def _finish(self) -> None:
        if self._pending and self._may_use_events():
            self._collect()
