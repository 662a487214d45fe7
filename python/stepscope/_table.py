"""The result of a view or a query."""

from __future__ import annotations

import itertools
import operator
import os
import re
from typing import TYPE_CHECKING, Any, Dict, Iterator, overload

from . import _library
from ._column import Column
from ._extras import require

if TYPE_CHECKING:
    import pandas
    import pyarrow

Row = Dict[str, Any]

_SHOWN_ROWS = 25
_SHOWN_WIDTH = 160


class Table:
    """Rows under named columns. It is immutable, and stays valid after its run is closed or refreshed.

    Iterating gives each row as a dict. `table[0]` is a row, `table[:5]` a list of rows, and `table["name"]` a column
    as a list. What is unknown is None.
    """

    __module__ = "stepscope"

    def __init__(self, result: _library.Call) -> None:
        self._result = result
        self._length: int = _library.function("row_count")(result.address)
        names = (_library.function("column_name")(result.address, index) for index in itertools.count())
        self._names = [name.decode(errors="replace") for name in itertools.takewhile(lambda x: x is not None, names)]
        self._lists: dict[str, list[Any]] = {}

    @property
    def columns(self) -> list[str]:
        """The columns' names. `stepscope.views(NAME)` gives a view's units and meanings."""
        return list(self._names)

    def to_pandas(self, *, categorical: bool = False) -> pandas.DataFrame:
        """A new DataFrame. Integers stay exact: int64, or Int64 where some are null.

        With `categorical`, columns of text are Categoricals, which take much less memory in a long table.
        """
        frame = require("pandas").DataFrame
        return frame({name: self._column(name).to_pandas(categorical) for name in self._names}, copy=False)

    def to_arrow(self) -> pyarrow.Table:
        """A new Arrow table. A query's column that mixes text with numbers becomes text."""
        return require("pyarrow").table({name: self._column(name).to_arrow() for name in self._names})

    def to_parquet(self, path: str | os.PathLike[str]) -> None:
        """Write the table as a Parquet file, with the types of `to_arrow`."""
        require("pyarrow.parquet").write_table(self.to_arrow(), os.fspath(path))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets Polars, DuckDB and other readers of Arrow take the table directly."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Row]:
        return (dict(zip(self._names, row)) for row in zip(*map(self._list, self._names)))

    @overload
    def __getitem__(self, key: str) -> list[Any]: ...
    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> list[Row]: ...
    def __getitem__(self, key: str | int | slice) -> list[Any] | Row:
        if isinstance(key, str):
            if key not in self._names:
                raise KeyError(f"there is no column {key!r}; the columns are {', '.join(self._names)}")
            return list(self._list(key))
        if isinstance(key, slice):
            return [self[index] for index in range(self._length)[key]]
        if not -self._length <= operator.index(key) < self._length:
            raise IndexError(f"there is no row {key}; the table has {self._length}")
        return {name: self._list(name)[key] for name in self._names}

    def __repr__(self) -> str:
        if not self._length:
            return f"No rows of {', '.join(self._names)}. {self._result.text}".rstrip()
        output = _library.Call({})
        if not _library.function("print_table")(self._result.address, _SHOWN_ROWS, _SHOWN_WIDTH, output.address):
            raise MemoryError
        return re.sub(r"; --limit 0 shows all$", "", output.text.rstrip())

    def __reduce__(self) -> Any:
        raise TypeError("a Table cannot be copied or pickled. Convert it first with to_pandas(), to_arrow() or list()")

    def _column(self, name: str) -> Column:
        return Column(self._result, self._names.index(name), self._length)

    def _list(self, name: str) -> list[Any]:
        if name not in self._lists:
            self._lists[name] = self._column(name).to_list()
        return self._lists[name]
