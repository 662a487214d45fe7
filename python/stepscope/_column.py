"""One column of a result, as the buffers that src/library/columns.c fills, and its forms for Python's libraries."""

from __future__ import annotations

import ctypes
import enum
from typing import Any

from . import _library
from ._extras import require

_NULL, _INTEGER, _REAL, _TEXT = range(4)  # the types of cells
_MAX_STRING_BYTES = 2**31 - 1  # in an Arrow array of type string


class ColumnType(enum.IntEnum):
    NULL = 0
    INTEGER = 1
    REAL = 2
    TEXT = 3
    FLAG = 4
    MIXED = 5


def _pointer(buffer: bytearray) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * len(buffer)).from_buffer(buffer)


class Column:
    """Each conversion may take over the buffers, so a Column is used once."""

    def __init__(self, result: _library.Call, index: int, length: int) -> None:
        self._types, self._cells, texts = bytearray(length), bytearray(8 * length), _library.Call({})
        copy = _library.function("copy_column")
        column_type = copy(result.address, index, _pointer(self._types), _pointer(self._cells), texts.address)
        if column_type < 0:
            raise MemoryError
        self._column_type = ColumnType(column_type)
        self._texts = list(map(bytes.decode, texts.content.split(b"\xff")[:-1]))
        self._has_nulls = _NULL in self._types

    def to_list(self) -> list[Any]:
        integers, reals = memoryview(self._cells).cast("q"), memoryview(self._cells).cast("d")
        if self._column_type is ColumnType.TEXT:
            return list(map([*self._texts, None].__getitem__, integers))
        if self._column_type is ColumnType.MIXED:
            return [
                self._texts[integer] if cell == _TEXT else (None, integer, real)[cell]
                for cell, integer, real in zip(self._types, integers, reals)
            ]
        values: list[Any] = reals.tolist() if self._column_type is ColumnType.REAL else integers.tolist()
        if self._column_type is ColumnType.FLAG:
            values = list(map(bool, values))
        return [value if cell else None for cell, value in zip(self._types, values)] if self._has_nulls else values

    def to_pandas(self, categorical: bool) -> Any:
        pandas, numpy = require("pandas"), require("numpy")
        if self._column_type in (ColumnType.NULL, ColumnType.MIXED):
            return pandas.Series(self.to_list(), dtype=object)
        cells = numpy.frombuffer(self._cells, numpy.float64 if self._column_type is ColumnType.REAL else numpy.int64)
        if self._column_type is ColumnType.TEXT:
            if categorical:
                return self._to_categorical(cells)
            # Asked for `str`, pandas gives its default type for text: `str` from version 3, and objects before.
            return pandas.Series(self._texts, dtype=str).array.take(cells, allow_fill=True)
        values = cells != 0 if self._column_type is ColumnType.FLAG else cells
        if self._column_type is ColumnType.REAL or not self._has_nulls:
            return values
        nullable = pandas.arrays.BooleanArray if self._column_type is ColumnType.FLAG else pandas.arrays.IntegerArray
        return nullable(values, numpy.frombuffer(self._types, numpy.uint8) == _NULL)

    def _to_categorical(self, cells: Any) -> Any:
        """With sorted categories, so that the column sorts as text does. Two damaged texts may have become equal."""
        pandas, numpy = require("pandas"), require("numpy")
        categories = sorted(set(self._texts))
        places = dict(zip(categories, range(len(categories))))
        codes = numpy.array([*map(places.__getitem__, self._texts), -1], numpy.int32)
        return pandas.Categorical.from_codes(codes[cells], pandas.Index(categories, dtype=str))

    def to_arrow(self) -> Any:
        arrow, length = require("pyarrow"), len(self._types)
        if self._column_type is ColumnType.NULL:
            return arrow.nulls(length)
        if self._column_type is ColumnType.MIXED:
            return arrow.array([None if value is None else str(value) for value in self.to_list()], arrow.string())
        types = arrow.Array.from_buffers(arrow.uint8(), length, [None, arrow.py_buffer(self._types)])
        validity = types.cast(arrow.bool_()).buffers()[1] if self._has_nulls else None
        cell_type = arrow.float64() if self._column_type is ColumnType.REAL else arrow.int64()
        cells = arrow.Array.from_buffers(cell_type, length, [validity, arrow.py_buffer(self._cells)])
        if self._column_type is ColumnType.TEXT:
            texts = arrow.array(self._texts, arrow.large_string()).take(cells)
            return texts.cast(arrow.string()) if texts.nbytes <= _MAX_STRING_BYTES else texts
        return cells.cast(arrow.bool_()) if self._column_type is ColumnType.FLAG else cells
