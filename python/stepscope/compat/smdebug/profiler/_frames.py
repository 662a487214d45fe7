"""pandas, and the forms that smdebug gives times and text in its frames."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stepscope._extras import require

if TYPE_CHECKING:
    import numpy
    import pandas
else:
    pandas, numpy = require("pandas"), require("numpy")

__all__ = ["microseconds", "numpy", "pandas", "plain_text", "time_texts"]

_SECONDS_WIDTH = len("2026-01-05T10:00:00")
_CHUNK = 1 << 16


def plain_text(column: Any) -> Any:
    """A Categorical in pandas' usual type for text. As it is, it would make `groupby` list groups with no rows."""
    return column.cat.categories.take(column.cat.codes.to_numpy())


def microseconds(nanoseconds: Any) -> Any:
    """Integers, unless the source has fractions."""
    whole, rest = numpy.divmod(nanoseconds, 1000)
    return whole + rest / 1000 if rest.any() else whole


def _format_times(times_us: Any) -> list[str]:
    seconds, fraction = numpy.divmod(times_us, 1_000_000)
    codes, distinct = pandas.factorize(seconds)
    dates = distinct.astype("datetime64[s]").astype(f"S{_SECONDS_WIDTH}")
    lines = numpy.empty((len(times_us), _SECONDS_WIDTH + len(":123456\n")), numpy.uint8)
    lines[:, :_SECONDS_WIDTH] = dates.view(numpy.uint8).reshape(-1, _SECONDS_WIDTH)[codes]
    lines[:, _SECONDS_WIDTH], lines[:, -1] = ord(":"), ord("\n")
    fraction = fraction.astype(numpy.uint32)
    for place in range(6):
        lines[:, -2 - place] = fraction // 10**place % 10 + ord("0")
    texts: list[str] = lines.tobytes().decode().split("\n")[:-1]
    return texts


def time_texts(times_ns: Any) -> Any:
    """As us_since_epoch_to_human_readable_time gives them, whose strftime would take most of a frame's time."""
    times_us = numpy.asarray(times_ns) // 1000
    is_new = numpy.ones(len(times_us), bool)
    is_new[1:] = times_us[1:] != times_us[:-1]
    changes = times_us[is_new]
    # In chunks, since pandas may keep text more tightly than Python does.
    first, *rest = (
        pandas.Index(pandas.Series(_format_times(changes[start : start + _CHUNK]), dtype=str))
        for start in range(0, len(changes) or 1, _CHUNK)
    )
    return first.append(rest).take(numpy.cumsum(is_new) - 1)
