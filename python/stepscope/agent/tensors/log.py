"""Writes saved steps to the process's log, as docs/run-format.md describes."""

from __future__ import annotations

import math
import struct
from typing import Sequence

from ..core import native
from .native_api import DTYPES
from .values import SavedStep, SavedTensor, Stats, TensorInfo

_TENSOR, _SCALAR, _FIGURES = 40, 41, 42
_UNKNOWN = Stats(math.nan, math.nan, math.nan)
# The log holds a megabyte between two flushes.
_BYTES_BEFORE_FLUSH = 1 << 19


def _counted(code: str, items: Sequence[float] | None) -> bytes:
    items = items or ()
    return struct.pack(f"<I{len(items)}{code}", len(items), *items)


def _encode(value: SavedTensor) -> bytes:
    own, elements = value.stats or _UNKNOWN, math.prod(value.shape)
    observations = elements // value.shape[value.info.unit_axis] if value.activity else math.nan
    deviation = math.sqrt(own.variance)
    l2 = math.sqrt(own.finite) * math.hypot(own.mean, deviation)
    numbers = [elements, own.zeros, own.nans, elements - own.finite - own.nans, observations]
    numbers += [own.min, own.max, own.mean, deviation, own.l1, l2, *(value.change or (math.nan, math.nan))]
    lists = value.bins if value.has_histogram and elements > 1 else None, value.activity, value.ids
    return struct.pack("<13d", *numbers) + _counted("q", value.shape) + b"".join(_counted("f", each) for each in lists)


class LogOutput:
    def __init__(self, library: native.Native) -> None:
        self._library = library
        self._ids: dict[TensorInfo, int] = {}

    def _define(self, value: SavedTensor) -> int:
        info = value.info
        identity = self._ids[info] = len(self._ids) + 1
        collections = ",".join(each.name for each in value.collections) or ",".join(info.categories[:1])
        text = "\0".join(part.replace("\0", " ") for part in (info.name, info.layer, collections))
        self._library.write(_TENSOR, [identity, info.role, info.layer_kind, info.trained], text)
        return identity

    def write(self, step: SavedStep) -> None:
        written = 0
        for value in step.values.values():
            identity = self._ids.get(value.info) or self._define(value)
            fields = [identity, step.number, step.mode, step.mode_step, step.is_skipped, DTYPES.get(value.dtype, 0)]
            if value.scalar is not None:
                bits = struct.unpack("<q", struct.pack("<d", value.scalar))
                self._library.write_bytes(_SCALAR, [*fields, *bits], b"", step.time_ns)
                continue
            encoded = _encode(value)
            self._library.write_bytes(_FIGURES, fields, encoded, step.time_ns)
            written += len(encoded)
            if written > _BYTES_BEFORE_FLUSH:
                self._library.flush_now()
                written = 0

    def close(self) -> None:
        """The log is the recorder's."""
