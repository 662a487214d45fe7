"""Samples the stepping thread's Python stack.

A sampling thread alone cannot get the GIL during a short burst of Python, and blames the operator that follows. So a
timer on the thread's own CPU clock samples its work, and a thread samples only its waits. Where the timer cannot be
used (off the main thread, or with no free signal) the thread samples both.
"""

from __future__ import annotations

import _thread
import functools
import gc
import re
import signal
import sys
import threading
import time
import warnings
from types import FrameType
from typing import Any, Callable, Container

from ..core import native, signal_handlers
from ..core.c_callable import CCallable
from ..core.guard import Guard
from .stacks import Stacks

# Not a round number, so that it does not keep step with the kernel's tick or with a loop that sleeps.
_PERIOD_NS = 9_700_000
_MAX_PERIOD_NS = 8 * _PERIOD_NS
# Sampling may take this share of the time, judged over so many samples.
_COST_SHARE = 0.002
_COST_WINDOW = 12
# A stack costs most the first time that it is seen, and a short job needs its samples. So training gets this much more.
_ALLOWANCE_NS = 30_000_000
_FORK_FILTER = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)


def _hide_fork_warning(hides: bool) -> None:
    # filterwarnings() would make every warning that is shown once appear again.
    filters: Any = warnings.filters
    if _FORK_FILTER in filters:
        filters.remove(_FORK_FILTER)
    if hides:
        filters.insert(0, _FORK_FILTER)


def _has_wakeup_fd() -> bool:
    # Setting it is the only way to ask.
    before = signal.set_wakeup_fd(-1)
    if before != -1:
        signal.set_wakeup_fd(before)
    return before != -1


def current_frames() -> dict[int, FrameType]:
    # Before 3.12 a collection can start inside this call, under a lock that threads need in order to start or end.
    holds_collector = sys.version_info < (3, 12) and gc.isenabled()
    if holds_collector:
        gc.disable()
    try:
        return sys._current_frames()
    finally:
        if holds_collector:
            gc.enable()


class _TickHandler(CCallable):
    """As it ends, Python gives every signal its default action back, and a tick would then kill the process. It also
    drops this handler, which covers a job in which our exit handler never ran."""

    __slots__ = ()
    on_drop: Callable[[], None]

    def __del__(self) -> None:
        self.on_drop()


class Sampler:
    def __init__(self, library: native.Native, guard: Guard) -> None:
        self.stacks = Stacks(library)
        self.is_paused = False
        self.on_sample: Callable[[], None] | None = None
        self._library = library
        self._guard = guard
        self._signal: int | None = None
        self._target = 0
        self._thread_is_running: Any = None
        self._period = _PERIOD_NS
        self._costs: list[int] = []
        self._allowance = 0
        self._is_sampling = False

        def on_tick(number: int, frame: FrameType | None) -> None:
            guard.run("stack samples", self._take_ticks, frame)

        # A job that takes over every signal must not get our ticks.
        def before_set(number: int) -> None:
            if number == self._signal:
                guard.run("stack samples", self._give_up_signal)

        # Python writes a byte there for each signal, so our ticks would fill it and crowd out the job's own.
        def on_wakeup_fd(args: tuple[int, ...], kwargs: object) -> None:
            if args and args[0] != -1:
                self._give_up_signal()

        # A thread that waits for signals would take a tick for one.
        def on_wait(args: tuple[Any, ...], kwargs: object) -> None:
            is_listed = args and isinstance(args[0], Container) and self._signal in args[0]
            if is_listed and self._target == threading.get_ident():
                self._give_up_signal()

        guard.bracket("stack samples", [signal], "set_wakeup_fd", on_wakeup_fd)
        for name in ("sigwait", "sigwaitinfo", "sigtimedwait"):
            guard.bracket("stack samples", [signal], name, on_wait)

        self._on_tick = guard.hidden(on_tick)
        signal_handlers.before_set.append(guard.hidden(before_set))
        guard.on_close(lambda: signal_handlers.before_set.remove(before_set))

    def start(self) -> None:
        if threading.current_thread() is threading.main_thread() and not _has_wakeup_fd():
            self._start_ticks()
        self._library.set_period(self._period)
        self.follow_this_thread()
        running = _thread.allocate_lock()
        running.acquire()
        # A bare thread, which threading.enumerate() does not list and the interpreter's exit does not wait for.
        _thread.start_new_thread(self._sample_waits, (running,))
        self._thread_is_running = running

    def _start_ticks(self) -> None:
        if self._signal is None:
            free = (
                n for n in range(signal.SIGRTMAX - 3, signal.SIGRTMIN + 8, -1) if signal.getsignal(n) == signal.SIG_DFL
            )
            self._signal = next(free, None)
        if self._signal is not None:
            signal_handlers.set_directly(self._signal, self._new_handler())
            if not self._library.start_ticks(self._signal, self._period):
                self._stop_ticks()

    def _new_handler(self) -> _TickHandler:
        in_c = self._library.tick_handler_type
        if in_c is None:
            handler = _TickHandler()
            handler.in_python = self._on_tick
        else:
            take_ticks = functools.partial(self._guard.run, "stack samples", self._take_ticks)
            handler = in_c.new(_TickHandler, self._on_tick, take_ticks)
        handler.on_drop = self._library.stop_ticks
        return handler

    def _stop_ticks(self) -> None:
        self._library.stop_ticks()
        if self._signal is not None and threading.current_thread() is threading.main_thread():
            signal_handlers.set_directly(self._signal, int(signal.SIG_DFL))
            self._signal = None

    def _give_up_signal(self) -> None:
        self._stop_ticks()
        if self._target == threading.get_ident():
            self.follow_this_thread()

    def begin_training(self) -> None:
        """On the stepping thread. The rate that imports and compilers have brought down starts afresh."""
        self.follow_this_thread()
        self._allowance = _ALLOWANCE_NS
        self._costs.clear()
        self._set_period(_PERIOD_NS)

    def follow_this_thread(self) -> None:
        has_ticks = self._signal is not None and threading.current_thread() is threading.main_thread()
        if not has_ticks:
            self._library.stop_ticks()
        self._target = threading.get_ident()
        self._library.watch_this_thread(has_ticks)

    def stop(self) -> None:
        self._stop_ticks()
        self._library.stop_watching()
        if self._thread_is_running is not None:
            self._thread_is_running.acquire(timeout=1)
            self._thread_is_running = None
        _hide_fork_warning(False)

    def reset_after_fork(self) -> None:
        self._thread_is_running = None
        self._is_sampling = False
        self.stacks.forget()

    def prepare_for_fork(self) -> None:
        """Python warns of a fork among threads. It should not on account of ours, which are safe."""
        _hide_fork_warning(sys.version_info >= (3, 12) and threading.active_count() == 1)

    def _take_ticks(self, frame: FrameType | None) -> None:
        if self._is_sampling:
            return  # the ticks wait for the next call
        # Python looks for signals on entering a function, but the tick came while its caller was at work.
        if frame is not None and frame.f_lineno == frame.f_code.co_firstlineno and frame.f_back is not None:
            frame = frame.f_back
        self._library.take_ticks(self._number(frame))

    def _take_wait(self) -> None:
        if not self._is_sampling:
            self._library.take_awaited(self._number(current_frames().get(self._target)))

    def _number(self, frame: FrameType | None) -> int:
        if self.is_paused:
            return 0
        if self.on_sample is not None:
            self.on_sample()
        self._is_sampling = True
        try:
            start = time.perf_counter_ns()
            stack = self.stacks.number(frame)
            self._account(time.perf_counter_ns() - start)
            return stack
        finally:
            self._is_sampling = False

    def _account(self, cost: int) -> None:
        """Deep stacks, and caches that large operators have emptied, get a lower rate for as long as they last."""
        if self._allowance > 0:
            self._allowance -= cost
            return
        self._costs.append(cost)
        if len(self._costs) == _COST_WINDOW:
            usual = sorted(self._costs)[_COST_WINDOW // 2]
            self._costs.clear()
            self._set_period(min(max(int(usual / _COST_SHARE), _PERIOD_NS), _MAX_PERIOD_NS))

    def _set_period(self, period: int) -> None:
        # Setting the timer starts its period again, so small changes are not worth it.
        if abs(period - self._period) > self._period // 4:
            self._period = period
            self._library.set_period(period)

    def _sample_waits(self, running: Any) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while self._library.await_sample():
                self._guard.run("stack samples", self._take_wait)
        finally:
            running.release()
