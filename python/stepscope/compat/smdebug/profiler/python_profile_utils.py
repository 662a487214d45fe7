"""The words for where a Python profile starts and ends."""

from __future__ import annotations

import enum


class PythonProfileModes(enum.IntEnum):
    TRAIN = 1
    EVAL = 2
    PREDICT = 3
    GLOBAL = 4
    PRE_STEP_ZERO = 5
    POST_HOOK_CLOSE = 6


class StepPhase(enum.Enum):
    """In the order in which they come."""

    START = "start"
    STEP_START = "stepstart"
    FORWARD_PASS_END = "forwardpassend"
    STEP_END = "stepend"
    END = "end"


class PythonProfilerName(enum.Enum):
    CPROFILE = "cprofile"
    PYINSTRUMENT = "pyinstrument"


def python_profile_mode_to_str(mode: PythonProfileModes) -> str:
    return mode.name.lower().replace("_", "")


def str_to_python_profile_mode(mode_str: str) -> PythonProfileModes:
    for mode in PythonProfileModes:
        if python_profile_mode_to_str(mode) == mode_str:
            return mode
    raise ValueError(f"{mode_str!r} is not a mode of PythonProfileModes")
