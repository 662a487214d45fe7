"""cProfile and pyinstrument behind one interface.

Each runs without a break, since stopping one forgets the calls that are under way. `cut` ends a piece of the profile,
and the pieces are sorted out later, when the job is not being measured.
"""

from __future__ import annotations

import collections
import cProfile
import functools
import gc
import marshal
import operator
import sys
import time
from typing import Any, Callable, Hashable

from .. import AGENT_FOLDER

_CALL_COST_NS = 500
_MAX_SAMPLES = 2000
# Freeing a profiler that was never disabled would take away the one that replaced it.
_REPLACED: list[object] = []


def _timer(name: str) -> tuple[Any, ...]:
    if name == "cpu":
        return (time.thread_time_ns, 1e-9)
    # With no Python frame of its own, in which a signal's exception would be lost.
    off_cpu = map(operator.sub, iter(time.monotonic_ns, None), iter(time.thread_time_ns, None))
    return (off_cpu.__next__, 1e-9) if name == "off_cpu" else ()


def _label(code: Any) -> tuple[str, int, str]:
    return ("~", 0, code) if isinstance(code, str) else (code.co_filename, code.co_firstlineno, code.co_name)


def _is_ours(label: tuple[str, int, str]) -> bool:
    """Wrappers stay, as they join the job's own calls."""
    return (label[0].startswith(AGENT_FOLDER) and label[2] != "wrapper") or "_lsprof." in label[2]


def _flatten(entries: list[Any]) -> dict[tuple[Any, Any], tuple[float, ...]]:
    """By function and caller, which is None for the totals."""
    rows: dict[tuple[Any, Any], tuple[float, ...]] = {}
    for entry in entries:
        caller = _label(entry.code)
        for call, key in [
            (entry, (caller, None)),
            *((call, (_label(call.code), caller)) for call in entry.calls or ()),
        ]:
            figures = (call.callcount, call.callcount - call.reccallcount, call.inlinetime, call.totaltime)
            rows[key] = tuple(map(operator.add, rows[key], figures)) if key in rows else figures
    return rows


class CProfiler:
    suffix = ".pstats"

    def __init__(self, timer: str) -> None:
        self.timer = {"cpu": "cpu", "off_cpu": "off_cpu"}.get(timer, "wall")
        self._profile = cProfile.Profile(*_timer(timer))
        self._cuts: list[tuple[Hashable, list[Any]]] = []
        self._taken: dict[tuple[Any, Any], tuple[float, ...]] = {}

    def start(self) -> None:
        super(cProfile.Profile, self._profile).enable()

    def stop(self) -> None:
        current: object = sys.getprofile()
        if sys.version_info < (3, 12) and current is not self._profile:
            _REPLACED.append(self._profile)
        else:
            self._profile.disable()

    def cost_ns(self) -> int:
        """Roughly what profiling has cost so far."""
        return _CALL_COST_NS * sum(entry.callcount for entry in self._profile.getstats())

    def cut(self, key: Hashable) -> None:
        # A finaliser would add to the tables while they are being read.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            self._cuts.append((key, self._profile.getstats()))
        finally:
            if was_enabled:
                gc.enable()

    def take(self) -> dict[Hashable, bytes]:
        """The files of the pieces that were cut. A call counts in the piece in which it returned."""
        sums: dict[Hashable, dict[tuple[Any, Any], list[float]]] = {}
        for key, entries in self._cuts:
            before, self._taken = self._taken, _flatten(entries)
            rows = sums.setdefault(key, collections.defaultdict(lambda: [0, 0, 0.0, 0.0]))
            for row, figures in self._taken.items():
                earlier = before.get(row, (0, 0, 0.0, 0.0))
                if figures[0] != earlier[0]:
                    rows[row] = [so_far + max(now - then, 0) for so_far, now, then in zip(rows[row], figures, earlier)]
        self._cuts.clear()
        files = {key: self._as_pstats(rows) for key, rows in sums.items()}
        return {key: marshal.dumps(stats) for key, stats in files.items() if stats}

    @staticmethod
    def _as_pstats(rows: dict[tuple[Any, Any], list[float]]) -> dict[Any, Any]:
        stats: dict[Any, Any] = {
            function: (primitive, calls, own, total, {})
            for (function, caller), (calls, primitive, own, total) in rows.items()
            if caller is None and not _is_ours(function)
        }
        for (function, caller), figures in rows.items():
            if function in stats and caller is not None and not _is_ours(caller):
                stats[function][4][caller] = tuple(figures)
        return stats


@functools.lru_cache(maxsize=None)
def _folding(profiler: Any) -> Any:
    """pyinstrument keeps every sample, and start-up can last for hours. This sums those with the same stack."""

    class Folding(profiler):  # type: ignore[misc]
        fold_at = _MAX_SAMPLES

        def _sampler_saw_call_stack(self, *args: Any) -> None:
            super()._sampler_saw_call_stack(*args)
            records = getattr(getattr(self, "_active_session", None), "frame_records", [])
            if len(records) >= self.fold_at:
                times: dict[tuple[str, ...], float] = collections.defaultdict(float)
                for record in records:
                    times[tuple(record[0])] += record[1]
                records[:] = [(list(stack), seconds) for stack, seconds in times.items()]
                self.fold_at = 2 * len(records) + _MAX_SAMPLES

    return Folding


class Pyinstrument:
    suffix = ".json"
    timer = "wall"

    def __init__(self, *, is_cut: bool) -> None:
        import pyinstrument

        kind = pyinstrument.Profiler if is_cut else _folding(pyinstrument.Profiler)
        self._profiler = kind(async_mode="disabled")
        self._cuts: list[tuple[Hashable, int]] = []
        self._started = self._cpu_at_start = 0

    def start(self) -> None:
        self._profiler.start()
        self._started, self._cpu_at_start = time.monotonic_ns(), time.thread_time_ns()

    def stop(self) -> None:
        if self._profiler.is_running:
            self._profiler.stop()

    def cost_ns(self) -> int:
        """A guess, as it counts no calls: a quarter of the CPU time."""
        return (time.thread_time_ns() - self._cpu_at_start) // 4

    def cut(self, key: Hashable) -> None:
        self._cuts.append((key, time.monotonic_ns() - self._started))

    def take(self) -> dict[Hashable, bytes]:
        """A sample counts in the piece that holds its middle."""
        is_running = self._profiler.is_running
        self.stop()
        session, cuts = self._profiler.last_session, collections.deque(self._cuts)
        pieces: dict[Hashable, list[Any]] = {}
        elapsed = 0.0
        for record in session.frame_records if session and cuts else ():
            while len(cuts) > 1 and cuts[0][1] < (elapsed + record[1] / 2) * 1e9:
                cuts.popleft()
            pieces.setdefault(cuts[0][0], []).append(record)
            elapsed += record[1]
        files = {key: _render(session, records) for key, records in pieces.items()}
        self._cuts.clear()
        self._profiler.reset()
        if is_running:
            self.start()
        return files


def _render(whole: Any, records: list[Any]) -> bytes:
    from pyinstrument.renderers import JSONRenderer

    # With no stack to start from, no outer frames are trimmed.
    part = {"frame_records": records, "sample_count": len(records), "start_call_stack": []}
    session = type(whole).from_json({**whole.to_json(), **part, "duration": sum(record[1] for record in records)})
    text: str = JSONRenderer(show_all=True).render(session)
    return text.encode("utf-8", "backslashreplace")


def is_another_running() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return sys.getprofile() is not None or bool(monitoring and monitoring.get_tool(monitoring.PROFILER_ID))


def call_before_cprofile(callback: Callable[[], object]) -> Callable[[], None]:
    """A second cProfile would raise in the script, or silence the first. Returns what undoes this."""
    if "enable" in vars(cProfile.Profile):
        return lambda: None

    def enable(self: Any, *args: Any, **kwargs: Any) -> None:
        callback()
        super(cProfile.Profile, self).enable(*args, **kwargs)

    cProfile.Profile.enable = enable  # type: ignore[method-assign]

    def undo() -> None:
        if vars(cProfile.Profile).get("enable") is enable:
            del cProfile.Profile.enable

    return undo
