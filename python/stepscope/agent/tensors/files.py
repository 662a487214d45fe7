"""Writes saved steps as a SageMaker Debugger trial and for TensorBoard, through src/annotate/tensor_files.c."""

from __future__ import annotations

import ctypes
import json
import os
import time
from typing import Any, Callable

from ..core import native
from . import native_api
from .native_api import DTYPES, MODE_NAMES
from .settings import Cadence, Collection, Settings
from .values import SavedStep, SavedTensor

_NEVER = 2**62


def _describe_cadence(cadence: Cadence) -> dict[str, object]:
    return {
        "save_interval": cadence.interval or _NEVER,
        "save_steps": sorted(cadence.steps),
        "start_step": cadence.start,
        "end_step": cadence.end if cadence.interval else cadence.start,
    }


def _describe(collection: Collection, names: set[str]) -> dict[str, object]:
    is_raw, reductions, has_shape = collection.storage
    return {
        "name": collection.name,
        "include_regex": [pattern.pattern for pattern in collection.patterns],
        "tensor_names": sorted(names),
        "reduction_config": {"save_raw_tensor": is_raw, "reductions": ",".join(reductions), "save_shape": has_shape},
        "save_config": {MODE_NAMES[mode]: _describe_cadence(cadence) for mode, cadence in collection.cadences.items()},
        "save_histogram": collection.has_histogram,
    }


def _text(name: str) -> bytes:
    return native.encode(name).replace(b"\0", b" ")


class FileOutput:
    def __init__(
        self,
        settings: Callable[[], Settings],
        trial_folder: str,
        board_folder: str | None,
        run_folder: str | None,
        rank: int,
        workers: int,
    ) -> None:
        self._calls = native_api.calls()
        self._settings = settings
        self._worker = f"worker_{rank}"
        self._workers = workers
        self._has_board = board_folder is not None
        self._names: dict[str, set[str]] = {}  # of each collection's tensors in the trial
        self._described = -1  # how many of them the collections file has
        self._epoch_ns = time.time_ns() - time.monotonic_ns()
        if board_folder is not None and rank:
            board_folder = os.path.join(board_folder, self._worker)
        trial, board, run = (path and os.fsencode(path) for path in (trial_folder, board_folder, run_folder))
        self._files = self._calls.open(trial, board, self._worker.encode(), run, workers)
        if not self._files:
            raise OSError("cannot start the thread that writes tensors")

    def add_file(self, path: str, text: str) -> None:
        self._calls.add_file(self._files, os.fsencode(path), text.encode())

    def describe_collections(self) -> None:
        count = sum(map(len, self._names.values()))
        if count == self._described:
            return
        self._described = count
        described = {each.name: _describe(each, self._names.get(each.name, set())) for each in self._settings()[0]}
        text = json.dumps({"collections": described, "_meta": {"num_workers": self._workers}})
        self.add_file(f"collections/000000000/{self._worker}_collections.json", text)

    def write(self, step: SavedStep) -> None:
        fields = native_api.StepFields(step.number, step.mode, step.mode_step, step.time_ns + self._epoch_ns)
        has_trial = False
        for value in step.values.values():
            if self._has_board:
                self._add_to_board(fields, value)
            if value.raw is not None or value.reductions or value.has_shape:
                self._add_to_trial(fields, value)
                has_trial = True
        if has_trial:
            self.describe_collections()
            self._calls.end_raw_step(self._files, fields)

    def _add_to_board(self, fields: Any, value: SavedTensor) -> None:
        name = value.info.name
        if value.scalar is not None:
            self._calls.add_scalar(self._files, fields, _text(name), value.scalar)
        elif value.stats and value.bins and value.has_histogram:
            tag = f"{value.collections[0].name}/{name}" if value.collections else name
            summary = native_api.Summary(*value.stats, *value.bins)
            self._calls.add_histogram(self._files, fields, _text(tag), summary)

    def _add_to_trial(self, fields: Any, value: SavedTensor) -> None:
        name = value.info.name
        for collection in value.collections:
            self._names.setdefault(collection.name, set()).add(name)
        if value.has_shape:
            self._add_raw(fields, name, 0, value.shape, None, 0)
        arrays = {f"smdebug/reductions/{op.replace('_norm', '')}/{name}": x for op, x in value.reductions.items()}
        if value.raw is not None and len(value.terms) > 1:
            self._add_mean(fields, value)
        elif value.raw is not None:
            arrays[name] = value.raw
        for tag, x in arrays.items():
            with value.arrays.quietly():
                kept, address, size = value.arrays.memory(x)
            dtype = DTYPES[str(kept.dtype).replace("torch.", "")]
            self._add_raw(fields, tag, dtype, value.shape if tag == name else (), address, size)

    def _add_mean(self, fields: Any, value: SavedTensor) -> None:
        """Of a step's micro-batches."""
        dtype = "float64" if value.dtype == "float64" else "float32"
        number = (ctypes.c_double if dtype == "float64" else ctypes.c_float)(value.scalar or 0.0)
        at, size = ctypes.addressof(number), ctypes.sizeof(number)
        self._add_raw(fields, value.info.name, DTYPES[dtype], value.shape, at, size)

    def _add_raw(self, fields: Any, name: str, dtype: int, shape: tuple[int, ...], at: int | None, size: int) -> None:
        sizes = (ctypes.c_int64 * len(shape))(*shape)
        self._calls.add_raw(self._files, fields, _text(name), dtype, sizes, len(shape), at, size)

    def close(self) -> None:
        files, self._files = self._files, None
        if files:
            self._calls.close(files)
