"""The tensors that a job has saved, while it runs or afterwards."""

from __future__ import annotations

import bisect
import os
import re
import time
from typing import Any, Callable, Iterable, Iterator, Sequence

from ..core._store import Store
from ..core.collection import Collection, CollectionKeys
from ..core.modes import ModeKeys
from ..core.tensor import StepState, Tensor
from ..exceptions import MissingCollectionFiles, NoMoreData, SMDebugError, StepUnavailable, TensorUnavailable
from ..profiler._source import DEFAULT_TIMEOUT, PathName, is_uri, logger
from ._collections import read_collections

_TIMEOUT_BETWEEN_SAVES = 7200.0  # they can be far apart
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def _checked_range(range_steps: Sequence[int | None] | None) -> tuple[int | None, int | None]:
    start, end = range_steps or (None, None)
    if not all(step is None or (isinstance(step, int) and step >= 0) for step in (start, end)) or (
        end is not None and end <= (start or 0)
    ):
        raise ValueError(f"range_steps takes (start, end), each a step or None, with start < end; not {range_steps!r}")
    return start, end


def _patterns(regex: Any) -> Iterator[re.Pattern[str]]:
    for each in regex if isinstance(regex, (list, tuple)) else [regex]:
        yield from _patterns(each) if isinstance(each, (list, tuple)) else [re.compile(each)]


def _matching(names: Iterable[str], regex: Any) -> set[str]:
    patterns = list(_patterns(regex))
    return {name for name in names if any(pattern.search(name) for pattern in patterns)}


def _port(name: str) -> int:
    """So that labels_10 comes after labels_2."""
    number = re.search(r"_(\d+)$", name)
    return int(number[1]) if number else 0


class Trial:
    """Waits for the job's first tensors. Its calls look for new ones until the job has ended.

    `mode` says how a step's number is read. `range_steps` keeps the global steps from its start up to its end. A wait
    raises TimeoutError after `timeout` seconds in which nothing was saved. The other arguments have no effect.
    """

    def __init__(
        self,
        name: str,
        dirname: PathName,
        range_steps: Sequence[int | None] | None = None,
        parallel: bool = True,
        check: bool = False,
        index_mode: bool = True,
        cache: bool = False,
        *,
        timeout: float | None = None,
    ) -> None:
        path = os.fsdecode(dirname)
        self.name, self.path = name, path if is_uri(path) else os.path.expanduser(path)
        self.range_steps, self.logger = range_steps, logger
        self.dynamic_refresh = True
        self._timeout = timeout
        self._tensors: dict[str, Tensor] = {}
        self._store = store = Store(path if is_uri(path) else os.path.abspath(self.path), *_checked_range(range_steps))
        self._wait(lambda: bool(store.workers() or store.has_ended), self._lack, DEFAULT_TIMEOUT, is_told=True)
        if not store.workers() and store.run_folder:
            raise SMDebugError(f"{self.path} was recorded with no tensors; use `stepscope record --tensors`")
        if not store.workers():
            raise MissingCollectionFiles

    def __repr__(self) -> str:
        return f"Trial({self.name!r}, {self.path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trial) and (self.name, self.path) == (other.name, other.path)

    def __hash__(self) -> int:
        return hash((self.name, self.path))

    @property
    def loaded_all_steps(self) -> bool:
        """Whether the job has ended, so that nothing more will come."""
        self.maybe_refresh()
        return self._store.has_ended

    def maybe_refresh(self, name: str | None = None) -> None:
        if self.dynamic_refresh:
            self._store.refresh()

    def refresh_data(self) -> None:
        self._store.refresh(at_once=True)

    def has_tensor(self, tname: str) -> bool:
        if tname not in self._store.stored_reductions():
            self.maybe_refresh()
        return tname in self._store.stored_reductions()

    def tensor(self, tname: str) -> Tensor:
        if not self.has_tensor(tname):
            raise TensorUnavailable(tname)
        return self._tensors.setdefault(tname, Tensor(tname, self))

    def tensor_names(
        self,
        show_prefixed_tensors: bool = False,
        *,
        step: int | None = None,
        mode: ModeKeys = ModeKeys.GLOBAL,
        regex: Any = None,
        collection: str | Collection | None = None,
    ) -> list[str]:
        """Sorted. `regex` is a pattern or a list of them, found anywhere in a name."""
        if regex is not None and collection is not None:
            raise ValueError("tensor_names takes `regex` or `collection`, not both")
        self.maybe_refresh()
        if step is None:
            names = self._store.names(mode=None if mode is ModeKeys.GLOBAL else mode)
        else:
            global_step = self._store.numbering(mode).get(step)
            names = [] if global_step is None else self._store.names(global_step)
        if regex is not None:
            return sorted(_matching(names, regex))
        if collection is None:
            return list(names)
        found = self._collections().get(collection if isinstance(collection, str) else collection.name)
        if found is None:
            logger.warning("%s has no collection %r", self.path, collection)
            return []
        return sorted(found.tensor_names.intersection(names) | _matching(names, found.include_regex))

    def steps(self, mode: ModeKeys = ModeKeys.GLOBAL, show_incomplete_steps: bool = False) -> list[int]:
        """A step is complete once all workers have written it or a later one, or the job has ended."""
        return self._steps(mode, show_incomplete_steps, None)

    def modes(self) -> list[ModeKeys]:
        """Those that steps were saved in, other than GLOBAL."""
        self.maybe_refresh()
        seen = dict.fromkeys(mode for mode, _ in self._store.mode_steps().values())
        return [mode for mode in seen if mode is not ModeKeys.GLOBAL]

    def mode_modestep(self, global_step: int) -> tuple[ModeKeys | None, int | None]:
        """(None, None) for a step that was not saved."""
        if global_step not in self._store.mode_steps():
            self.maybe_refresh()
        return self._store.mode_steps().get(global_step, (None, None))

    def mode(self, global_step: int) -> ModeKeys | None:
        return self.mode_modestep(global_step)[0]

    def mode_step(self, global_step: int) -> int | None:
        return self.mode_modestep(global_step)[1]

    def global_step(self, mode: ModeKeys, mode_step: int) -> int | None:
        if mode is ModeKeys.GLOBAL:
            return mode_step
        if mode_step not in self._store.numbering(mode):
            self.maybe_refresh()
        return self._store.numbering(mode).get(mode_step)

    def workers(self) -> list[str]:
        self.maybe_refresh()
        return self._store.workers()

    def collections(self) -> dict[str, Collection]:
        self.maybe_refresh()
        return dict(self._collections())

    def collection(self, coll_name: str) -> Collection:
        collections = self.collections()
        if coll_name not in collections:
            raise KeyError(f"{self.path} has no collection {coll_name!r}; it has: {', '.join(collections)}")
        return collections[coll_name]

    def inputs(self, step: int, mode: ModeKeys = ModeKeys.GLOBAL) -> list[Any]:
        return self._values(CollectionKeys.INPUTS, [], step, mode)

    def labels(self, step: int, mode: ModeKeys = ModeKeys.GLOBAL) -> list[Any]:
        return self._values(CollectionKeys.LABELS, ["label"], step, mode)

    def predictions(self, step: int, mode: ModeKeys = ModeKeys.GLOBAL) -> list[Any]:
        return self._values(CollectionKeys.PREDICTIONS, ["prediction"], step, mode)

    def has_passed_step(self, step: int, mode: ModeKeys = ModeKeys.GLOBAL) -> StepState:
        """AVAILABLE if it is complete, and UNAVAILABLE if the job has passed it or ended without saving it."""
        if self._state(step, mode) is StepState.NOT_YET_AVAILABLE:
            self.maybe_refresh()
        return self._state(step, mode)

    def wait_for_steps(self, required_steps: Iterable[int], mode: ModeKeys = ModeKeys.GLOBAL) -> None:
        """Raises StepUnavailable for a step that was left out, and NoMoreData for one past the job's end."""
        for step in required_steps:
            self._wait_for_step(step, mode)

    def _wait_for_step(self, step: int, mode: ModeKeys) -> None:
        self._wait(
            lambda: self._state(step, mode) is not StepState.NOT_YET_AVAILABLE,
            lambda: f"{self.path} has not reached step {step} of mode {mode.name}",
            _TIMEOUT_BETWEEN_SAVES,
        )
        if self._state(step, mode) is StepState.AVAILABLE:
            return
        last_step = next(reversed(self._store.numbering(mode)), -1)
        raise NoMoreData(step, mode, last_step) if step > last_step else StepUnavailable(step, mode)

    def _ordered_steps(self, mode: ModeKeys, name: str | None) -> list[int]:
        store = self._store
        if mode is ModeKeys.GLOBAL:
            return store.steps(name)
        return store.remember(("ordered", mode, name), lambda: list(store.numbering(mode, name)))

    def _steps(self, mode: ModeKeys, with_incomplete: bool, name: str | None) -> list[int]:
        self.maybe_refresh()
        steps, store = self._ordered_steps(mode, name), self._store
        end = len(steps)
        while end and not (with_incomplete or store.has_ended):
            if store.numbering(mode, name)[steps[end - 1]] < store.complete_until:
                break
            end -= 1
        return steps[:end]

    def _state(self, step: int, mode: ModeKeys) -> StepState:
        steps, store = self._ordered_steps(mode, None), self._store
        index = bisect.bisect_left(steps, step)
        if index < len(steps) and store.numbering(mode)[steps[index]] < store.complete_until:
            return StepState.AVAILABLE if steps[index] == step else StepState.UNAVAILABLE
        return StepState.UNAVAILABLE if store.has_ended else StepState.NOT_YET_AVAILABLE

    def _collections(self) -> dict[str, Collection]:
        return self._store.remember("collections", lambda: read_collections(self._store))

    def _values(self, collection: str, regex: list[str], step: int, mode: ModeKeys) -> list[Any]:
        names = set(self.tensor_names(step=step, mode=mode, regex=regex))
        if collection in self._collections():
            names.update(self.tensor_names(step=step, mode=mode, collection=collection))
        return [self.tensor(name).value(step, mode) for name in sorted(names, key=lambda name: (_port(name), name))]

    def _lack(self) -> str:
        return f"{self.path} has no tensors" + (f" ({self._store.awaited})" if self._store.awaited else "")

    def _wait(
        self, is_over: Callable[[], bool], lack: Callable[[], str], usual_timeout: float, *, is_told: bool = False
    ) -> None:
        store, timeout = self._store, usual_timeout if self._timeout is None else self._timeout
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        while not is_over():
            progress, began = store.steps()[-1:], time.monotonic()
            store.refresh(at_once=True)
            if is_over():
                return
            if store.steps()[-1:] != progress:
                deadline = time.monotonic() + timeout
            if time.monotonic() >= deadline:
                raise TimeoutError(f"after {timeout:g} s with no new data, {lack()}; a larger `timeout` waits longer")
            if is_told and pause == _FIRST_PAUSE:
                print(f"Waiting: {lack()}")
            # It may share its cores with the job, so it rests at least as long as it worked.
            time.sleep(max(min(max(pause, time.monotonic() - began), deadline - time.monotonic()), 0))
            pause = min(2 * pause, _LONGEST_PAUSE)
