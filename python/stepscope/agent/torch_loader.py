"""Brackets a DataLoader's work, in the training process and in its workers."""

from __future__ import annotations

import collections
import itertools
import os
import sys
from types import ModuleType
from typing import Any, Callable

from . import native
from .recorder import Recorder

# Tells a loader's workers, however they are started, whose they are.
_PARENT_VARIABLE = "STEPSCOPE_PRIVATE_PARENT_LOG"
_MOST_VISITS = 32


def batch_size(batch: object, tensor: type) -> int:
    """The first dimension of the first tensor, or 0. It looks only into plain containers, and runs no code of the job's."""
    waiting = [batch]
    for _ in range(_MOST_VISITS):
        if not waiting:
            break
        item: Any = waiting.pop()
        kind = type(item)
        if issubclass(kind, tensor) or (kind.__name__ == "ndarray" and kind.__module__ == "numpy"):
            if item.ndim and not getattr(item, "is_nested", False):
                return min(int(item.shape[0]), 2**31 - 1)
        elif issubclass(kind, (tuple, list)):
            base: Any = tuple if issubclass(kind, tuple) else list
            waiting += reversed(list(itertools.islice(base.__iter__(item), 8)))
        elif issubclass(kind, (dict, collections.UserDict)):
            members = item if issubclass(kind, dict) else vars(item).get("data", {})
            waiting += reversed(list(itertools.islice(dict.values(members), 8)))
        elif hasattr(kind, "__dataclass_fields__") and hasattr(item, "__dict__"):
            waiting.append(vars(item))
    return 0


class LoaderHooks:
    def __init__(self, recorder: Recorder, torch: ModuleType, state: Any, on_batch: Callable[[], None]) -> None:
        self._recorder = recorder
        self._torch = torch
        self._state = state
        self._on_batch = on_batch

    def install(self) -> None:
        bracket = self._recorder.guard.bracket
        loaders = sys.modules["torch.utils.data.dataloader"]
        fetchers = sys.modules["torch.utils.data._utils.fetch"]
        bracket("input", [loaders.DataLoader], "__iter__", self._begin_iterator, self._end_iterator)
        bracket("input", [loaders._BaseDataLoaderIter], "__next__", self._begin_request, self._end_request)
        for fetcher in (fetchers._MapDatasetFetcher, fetchers._IterableDatasetFetcher):
            bracket("loader workers", [fetcher], "fetch", self._begin_work, self._end_work)

    def _begin(self, phase: int, name: str, arguments: str = "") -> tuple[int, bool]:
        # Transforms are often modules, and are not forward passes.
        was_busy, self._state.busy = self._state.busy, True
        return self._recorder.begin(phase, name, arguments), was_busy

    def _end(self, token: tuple[int, bool], samples: int = 0, replacement: int = 0) -> None:
        self._state.busy = token[1]
        self._recorder.library.end(token[0], samples, replacement)

    def _begin_iterator(self, args: tuple[Any, ...], kwargs: object) -> tuple[int, bool]:
        token = self._begin(native.INPUT_START, "DataLoader.__iter__")
        if args[0].num_workers:
            os.environ[_PARENT_VARIABLE] = os.fsdecode(self._recorder.library.log_name())
        return token

    def _end_iterator(self, token: tuple[int, bool], result: object, error: BaseException | None) -> None:
        os.environ.pop(_PARENT_VARIABLE, None)
        self._end(token)

    def _begin_request(self, args: tuple[Any, ...], kwargs: object) -> tuple[int, bool]:
        self._on_batch()
        return self._begin(native.INPUT, "DataLoader.__next__", f'{{"num_workers":{args[0]._num_workers:d}}}')

    def _end_request(self, token: tuple[int, bool], batch: object, error: BaseException | None) -> None:
        recorder = self._recorder
        if isinstance(error, StopIteration):
            self._end(token, 0, recorder.label(native.INPUT_END, "DataLoader exhausted"))
        else:
            self._end(token, recorder.guard.run("batch sizes", batch_size, batch, self._torch.Tensor) or 0)

    def _begin_work(self, args: object, kwargs: object) -> tuple[int, bool] | None:
        if self._torch.utils.data.get_worker_info() is None:
            return None
        self._recorder.become_worker(os.fsencode(os.environ.get(_PARENT_VARIABLE, "")))
        self._recorder.sampler.is_paused = False
        return self._begin(native.WORKER_BATCH, "batch")

    def _end_work(self, token: tuple[int, bool], batch: object, error: BaseException | None) -> None:
        self._end(token)
        # A worker that is ahead of the loop only waits, which is nothing to sample.
        self._recorder.sampler.is_paused = True
