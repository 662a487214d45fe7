"""Brackets a DataLoader's work, in the training process and in its workers."""

from __future__ import annotations

import collections
import itertools
import os
import sys
from types import ModuleType
from typing import Any

from . import native
from .recorder import Recorder

# Tells a loader's workers, however they are started, whose they are.
_PARENT_VARIABLE = "STEPSCOPE_PRIVATE_PARENT_LOG"
_MOST_VISITS = 32


def batch_size(batch: object, tensor: type) -> int:
    """The first dimension of the first tensor, or 0. It looks only into plain containers."""
    waiting = [batch]
    for _ in range(_MOST_VISITS):
        if not waiting:
            break
        item: Any = waiting.pop()
        kind = type(item)
        if issubclass(kind, tensor) or (kind.__name__ == "ndarray" and kind.__module__ == "numpy"):
            if item.ndim and not getattr(item, "is_nested", False):
                size = item.shape[0]
                # Under tracing it is a symbol, and reading its value would fix it in the trace.
                return min(size, 2**31 - 1) if type(size) is int else 0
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
    def __init__(self, recorder: Recorder, torch: ModuleType, state: Any) -> None:
        self._recorder = recorder
        self._torch = torch
        self._state = state
        self._tensor = torch.Tensor
        self._has_workers = False
        self._settings: tuple[int, int] | None = None
        self._arguments = ""

    def install(self) -> None:
        bracket = self._recorder.guard.bracket
        loaders = sys.modules["torch.utils.data.dataloader"]
        bracket("input", [loaders.DataLoader], "__iter__", self._begin_iterator, self._end_iterator)
        bracket("input", [loaders._BaseDataLoaderIter], "__next__", self._begin_request, self._end_request)
        if _PARENT_VARIABLE in os.environ:
            self._hook_workers()

    def _hook_workers(self) -> None:
        """Only once there are workers, since a loader with none fetches through the same functions."""
        if not self._has_workers:
            self._has_workers = True
            fetchers = sys.modules["torch.utils.data._utils.fetch"]
            for fetcher in (fetchers._MapDatasetFetcher, fetchers._IterableDatasetFetcher):
                self._recorder.guard.bracket("loader workers", [fetcher], "fetch", self._begin_work, self._end_work)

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
            self._hook_workers()
            os.environ[_PARENT_VARIABLE] = os.fsdecode(self._recorder.library.log_name())
        return token

    def _end_iterator(self, token: tuple[int, bool], result: object, error: BaseException | None) -> None:
        os.environ.pop(_PARENT_VARIABLE, None)
        self._end(token)

    def _begin_request(self, args: tuple[Any, ...], kwargs: object) -> tuple[int, bool]:
        settings = (args[0]._num_workers, args[0]._dataset_kind)
        if settings != self._settings:
            self._settings, self._arguments = settings, '{{"num_workers":{:d},"iterable":{:d}}}'.format(*settings)
        return self._begin(native.INPUT, "DataLoader.__next__", self._arguments)

    def _end_request(self, token: tuple[int, bool], batch: Any, error: BaseException | None) -> None:
        recorder, tensor = self._recorder, self._tensor
        if isinstance(error, StopIteration):
            self._end(token, 0, recorder.label(native.INPUT_END, "DataLoader exhausted"))
            return
        # Nearly every batch is a list that starts with a plain tensor, and needs no search.
        first: Any = batch[0] if type(batch) is list and batch else None
        is_plain = type(first) is tensor and not first.is_nested
        shape = first.shape if is_plain else ()
        samples = shape[0] if shape else recorder.guard.run("batch sizes", batch_size, batch, tensor) or 0
        self._end(token, samples)
        self._state.has_forward = False
        self._state.has_sized_batch = samples > 0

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
