"""smdebug's units and forms of time."""

from __future__ import annotations

import datetime
import enum

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S:%f"

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class TimeUnits(enum.Enum):
    SECONDS = 1
    MILLISECONDS = 2
    MICROSECONDS = 3
    NANOSECONDS = 4


def convert_utc_timestamp_to_microseconds(timestamp: float, unit: TimeUnits = TimeUnits.MICROSECONDS) -> int:
    if unit is TimeUnits.NANOSECONDS:
        return int(timestamp // 1000)
    # Rounded, since a float holds a date in seconds only to a fraction of a microsecond.
    return round(timestamp * int(1000 ** (TimeUnits.MICROSECONDS.value - unit.value)))


def convert_utc_datetime_to_microseconds(timestamp_datetime: datetime.datetime) -> int:
    """A time with no zone is taken as UTC."""
    offset = timestamp_datetime.utcoffset() or datetime.timedelta()
    return (timestamp_datetime.replace(tzinfo=None) - offset - _EPOCH) // _MICROSECOND


def us_since_epoch_to_human_readable_time(us_since_epoch: float) -> str:
    return (_EPOCH + int(us_since_epoch) * _MICROSECOND).strftime(TIME_FORMAT)
