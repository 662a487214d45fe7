"""Which windows are wanted at a step: by the recorder's plan, by `stepscope capture`, or because steps turned slow."""

from __future__ import annotations

import collections
import os
import time
from typing import Any

from .files import WindowFiles, read_json

_PLAN_VARIABLE = "STEPSCOPE_PRIVATE_PLAN"


class PlannedWindow:
    """One window, as a PlannedWindow of src/record/plan.h describes it."""

    def __init__(self, bounds: dict[str, Any], reason: str, request: str = "") -> None:
        self.bounds = bounds
        self.kind: str = bounds["kind"]
        self.reason = reason
        self.request = request  # the name of the file that asked for it
        self.first_step: int | None = None
        self.is_over = False

    def covers(self, step: int, now: int) -> bool:
        bounds = self.bounds
        if self.first_step is not None and "count" in bounds:
            self.is_over |= not self.first_step <= step < self.first_step + bounds["count"]
        self.is_over |= step >= bounds.get("end_step", step + 1) or now >= bounds.get("end_ns", now + 1)
        if self.is_over or step < bounds.get("first_step", step) or now < bounds.get("start_ns", now):
            return False
        if self.first_step is None:
            self.first_step = step
        return True

    def __str__(self) -> str:
        steps = (
            f" at steps {self.bounds['first_step']}:{self.bounds.get('end_step', '')}"
            if "first_step" in self.bounds
            else ""
        )
        return f"the {self.kind} window{steps}"


class SlowSteps:
    """Notices when several steps in a row take much longer than those before them did."""

    _IN_A_ROW, _MIN_HISTORY, _MAX_TIMES = 3, 10, 3

    def __init__(self) -> None:
        self._history: collections.deque[int] = collections.deque(maxlen=51)
        self._slow = self._times = 0
        self._last: tuple[int, int] | None = None

    def restart(self) -> None:
        """The step under way is not to be judged."""
        self._last = None

    def are_detected(self, step: int, ratio: float) -> bool:
        last, self._last = self._last, (step, time.monotonic_ns())
        if last is None or step <= last[0] or self._times == self._MAX_TIMES:
            return False
        length, history = (self._last[1] - last[1]) // (step - last[0]), self._history
        if len(history) < self._MIN_HISTORY or length < ratio * sorted(history)[len(history) // 2]:
            history.append(length)
            self._slow = 0
            return False
        self._slow += 1
        if self._slow < self._IN_A_ROW:
            return False
        # If the job stays slow, that is its usual pace from now on.
        history.clear()
        self._times += 1
        return True


class Schedule:
    _STEPS_WHEN_SLOW = 3

    def __init__(self, files: WindowFiles) -> None:
        self.settings: dict[str, Any] = {}
        self.slow_steps = SlowSteps()
        self._files = files
        self._plan = ""
        self._planned: list[PlannedWindow] = []
        self._asked: list[PlannedWindow] = []
        self._seen: set[str] = set()
        # A restarted rank is not asked what its predecessor was.
        self._seen.update(self._list("capture-"))
        self._read_plan()

    def _list(self, prefix: str) -> list[str]:
        try:
            return [name for name in os.listdir(self._files.control) if name.startswith(prefix)]
        except FileNotFoundError:
            return []

    def _read_plan(self) -> None:
        # A launcher may not pass our variable on to other hosts. Any recorder's plan will do then.
        plans = self._list("plan-" + os.environ.get(_PLAN_VARIABLE, ""))
        latest = max(plans, key=lambda name: (len(name), name), default="")
        if latest != self._plan:
            self._plan, self.settings = latest, read_json(os.path.join(self._files.control, latest))
            before = {str(window.bounds): window for window in self._planned}
            windows = self.settings.get("windows", ())
            self._planned = [before.get(str(bounds)) or PlannedWindow(bounds, "plan") for bounds in windows]

    def reload(self) -> None:
        self._read_plan()
        for name in sorted(set(self._list("capture-")) - self._seen):
            self._seen.add(name)
            bounds = read_json(os.path.join(self._files.control, name))
            if "count" in bounds:
                self._asked.append(PlannedWindow({**bounds, "kind": "detailed"}, "capture", name))

    def has_plan(self) -> bool:
        return bool(self._plan)

    def plans(self, kind: str) -> bool:
        return any(window.kind == kind for window in self._planned)

    def is_idle(self) -> bool:
        return not (self._asked or "detailed_when_slow" in self.settings or any(not w.is_over for w in self._planned))

    def wanted_at(self, step: int) -> dict[str, str]:
        """The reason for each kind of window."""
        ratio, now = self.settings.get("detailed_when_slow"), time.time_ns()
        if ratio and self.slow_steps.are_detected(step, ratio):
            self._asked.append(PlannedWindow({"kind": "detailed", "count": self._STEPS_WHEN_SLOW}, "slow_steps"))
        return {window.kind: window.reason for window in self._planned + self._asked if window.covers(step, now)}

    def answer(self, refusal: str | None = None, *, is_ending: bool = False) -> None:
        """Called while no detailed window is open, so what has been taken is saved."""
        for window in [window for window in self._asked if is_ending or window.first_step is not None]:
            self._asked.remove(window)
            if not window.request:
                continue
            if refusal or window.first_step is None:
                self._files.answer(window.request, {"refusal": refusal or "the job ended before the next step"})
            else:
                self._files.answer(window.request, {"first_step": window.first_step, "is_whole": window.is_over})

    def missed(self) -> list[PlannedWindow]:
        return [window for window in self._planned if window.first_step is None]
