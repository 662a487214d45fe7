"""The tensors behind a path, as the calls in src/compat/smdebug/trial_calls.c give them. They may not exist yet."""

from __future__ import annotations

import json
import math
import sys
import time
import warnings
from typing import Any, Callable, NamedTuple, Sequence, TypeVar

import stepscope
from stepscope import _library
from stepscope._extras import require

from .modes import ModeKeys

_Result = TypeVar("_Result")

_MODES = {mode.value: mode for mode in ModeKeys}
_DIGITS_OF_PLACE = 20
# Asking S3 costs a Python and a listing, so it is followed by a rest so many times as long.
_S3_REST_FACTOR = 3


class Entry(NamedTuple):
    worker: str
    reduction: str | None
    is_logged: bool
    shape: str | None


class UnreadableValue(NamedTuple):
    """Stands for a value that could not be read."""

    problem: str


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    frame, level = sys._getframe(1), 2
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("stepscope."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stepscope.ReadWarning, stacklevel=level)


def shown_worker(name: str) -> str:
    """Files have TensorFlow's "/device:GPU:0" as "_device-GPU-0"."""
    return name.replace("_", "/").replace("-", ":") if name.startswith("_") else name


def _stored_worker(name: str | None) -> str | None:
    return name.replace("/", "_").replace(":", "-") if name and name.startswith("/") else name or None


def _arrays(content: memoryview, count: int, dtype: str, shape: list[int]) -> list[Any]:
    numpy = require("numpy")
    if dtype == "string":
        return [numpy.array(json.loads(bytes(content)), dtype=str).reshape(shape)]
    if dtype == "bfloat16":
        block = (numpy.frombuffer(content, numpy.uint16).astype(numpy.uint32) << 16).view(numpy.float32)
    else:
        block = numpy.frombuffer(content, dtype).copy()
    block = block.reshape(count, *shape)
    return list(block) if shape else [block[index, ...] for index in range(count)]


class Store:
    def __init__(self, path: str, start: int | None, end: int | None) -> None:
        self.path, self._range = path, (start, end)
        self.has_ended = False
        self.complete_until = 0  # no worker will add to the global steps before this one
        self._version = 0
        self.awaited: str | None = None  # why there is nothing to read yet
        self.run_folder: str | None = None
        self._opened = _library.OpenedRuns({"path": path, "start": start, "end": end})
        self._known: dict[object, Any] = {}
        self._told: set[str] = set()
        self._rests_until = -math.inf
        self.refresh()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, *self._range)

    def refresh(self, *, at_once: bool = False) -> None:
        began = time.monotonic()
        if self.has_ended or (began < self._rests_until and not at_once):
            return
        result = _library.call("trial_refresh", {}, self._opened)
        state = stepscope.Table(result)[0]
        if state["version"] != self._version:
            self._known = {}
        self._version, self.complete_until = state["version"], state["complete_until"]
        self.awaited, self.run_folder, self.has_ended = state["awaited"], state["run_folder"], state["has_ended"]
        if self.path.startswith("s3://"):
            self._rests_until = began + (1 + _S3_REST_FACTOR) * (time.monotonic() - began)
        for warning in result.text.split("\0")[:-1]:
            if warning not in self._told:
                self._told.add(warning)
                warn(warning)

    def remember(self, key: object, work_out: Callable[[], _Result]) -> _Result:
        """Until the next change."""
        known = self._known
        if key not in known:
            known[key] = work_out()
        result: _Result = known[key]
        return result

    def _table(self, call: str, **options: object) -> stepscope.Table:
        return stepscope.Table(_library.call_briefly("trial_" + call, options, self._opened))

    def steps(self, name: str | None = None) -> list[int]:
        """The global steps at which anything was saved, or that tensor."""
        return self.remember(("steps", name), lambda: self._table("steps", name=name)["step"])

    def mode_steps(self) -> dict[int, tuple[ModeKeys, int | None]]:
        """By global step."""

        def work_out() -> dict[int, tuple[ModeKeys, int | None]]:
            table = self._table("steps")
            return dict(zip(table["step"], zip(map(_MODES.__getitem__, table["mode"]), table["mode_step"])))

        return self.remember("mode steps", work_out)

    def numbering(self, mode: ModeKeys, name: str | None = None) -> dict[int, int]:
        """From the mode's saved steps, in order, to the global ones."""

        def work_out() -> dict[int, int]:
            steps = self.steps(name)
            if mode is ModeKeys.GLOBAL:
                return dict(zip(steps, steps))
            if name is not None:
                saved = set(steps)
                return {own: step for own, step in self.numbering(mode).items() if step in saved}
            pairs = [(own, step) for step, (of, own) in self.mode_steps().items() if of is mode and own is not None]
            return dict(sorted(pairs))

        return self.remember(("numbering", mode, name), work_out)

    def names(self, step: int | None = None, mode: ModeKeys | None = None) -> list[str]:
        def work_out() -> list[str]:
            return sorted(set(self._table("names", step=step, mode=mode and mode.value)["name"]))

        return self.remember(("names", mode), work_out) if step is None else work_out()

    def stored_reductions(self) -> dict[str, set[str]]:
        """For each tensor there is."""

        def work_out() -> dict[str, set[str]]:
            found: dict[str, set[str]] = {}
            for row in self._table("names"):
                found.setdefault(row["name"], set()).update(filter(None, [row["reduction"]]))
            return found

        return self.remember("reductions", work_out)

    def logged_collections(self) -> list[tuple[str, str]]:
        """Pairs of a collection and a tensor in it."""
        return [(each, row["name"]) for row in self._table("names") for each in row["collections"].split(",") if each]

    def workers(self) -> list[str]:
        return sorted(map(shown_worker, self._table("workers")["worker"]))

    def collections_json(self) -> str:
        return _library.call_briefly("trial_workers", {}, self._opened).text

    def entries(self, name: str, step: int) -> list[Entry]:
        """By worker."""
        rows = self._table("entries", name=name, step=step)
        return [Entry(**{**row, "worker": shown_worker(row["worker"])}) for row in rows]

    def read(
        self, name: str, reduction: str | None, worker: str | None, steps: Sequence[int], most_bytes: int
    ) -> list[Any]:
        """For each of the first steps an array, a Damage or None. `reduction` is one that a run's log gives."""
        options = {"name": name, "reduction": reduction, "worker": _stored_worker(worker), "bytes": most_bytes}
        result = _library.call_briefly("trial_values", {**options, "steps": ",".join(map(str, steps))}, self._opened)
        content, start = result.memory, 0
        stretches = content[int(bytes(content[-_DIGITS_OF_PLACE:])) : -_DIGITS_OF_PLACE]
        values = []
        for count, size, dtype, shape, problem in json.loads(bytes(stretches)):
            if dtype:
                values += _arrays(content[start : start + size], count, dtype, shape)
            else:
                values += [UnreadableValue(problem) if problem else None] * count
            start += size
        return values
