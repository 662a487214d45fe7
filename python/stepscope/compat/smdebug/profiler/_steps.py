"""Tells which step a row of a framework frame belongs to.

A frame has only a step's number. Each mode counts its own steps, and so does each attempt of a job that restarted.
"""

from __future__ import annotations

from typing import Any

from ._frames import numpy, pandas

TRAINING_MODES = ["Step:ModeKeys.TRAIN", "Step:ModeKeys.GLOBAL"]
NO_STEP = -1


def _number_attempts(markers: Any) -> Any:
    """Workers that step at the same time are one attempt. A worker whose numbers fall back has begun another."""
    worker = markers["nodeID"]
    restarts = markers.groupby([worker, "mode"])["step"].diff() < 0
    lives = markers.groupby([worker, restarts.groupby(worker).cumsum()])
    starts, ends = lives["start_time_us"].transform("min"), lives["end_time_us"].transform("max")
    return (starts > ends.cummax().shift()).cumsum()


def find_steps(frame: Any) -> Any:
    """A row for each step, from its earliest start to its latest end on any worker, in order of time."""
    names = [name for name in frame["framework_metric"].unique() if "Step:ModeKeys" in str(name)]
    is_marker = frame["framework_metric"].isin(names) & (frame["step"] != NO_STEP)
    markers = frame.loc[is_marker, ["start_time_us", "end_time_us", "step", "nodeID", "framework_metric"]]
    markers = markers.astype({"nodeID": str, "framework_metric": str}).rename(columns={"framework_metric": "mode"})
    markers = markers.sort_values("start_time_us", kind="stable", ignore_index=True)
    steps = markers.assign(attempt=_number_attempts(markers)).groupby(["attempt", "mode", "step"], as_index=False)
    return steps.agg({"start_time_us": "min", "end_time_us": "max"}).sort_values(
        "start_time_us", kind="stable", ignore_index=True
    )


def find_owners(frame: Any, steps: Any) -> Any:
    """For each row, its step's place in `steps`, or -1.

    A row with a number belongs to the nearest step of that number, and any other to the first step that holds it.
    """
    starts, ends, numbers = (frame[name].to_numpy() for name in ("start_time_us", "end_time_us", "step"))
    owners = numpy.full(len(frame), -1)
    if steps.empty:
        return owners
    step_starts, step_ends = steps["start_time_us"].to_numpy(), steps["end_time_us"].to_numpy()
    holders = numpy.minimum(numpy.maximum.accumulate(step_ends).searchsorted(ends, "right"), len(steps) - 1)
    is_held = (numbers == NO_STEP) & (step_starts[holders] < starts) & (ends < step_ends[holders])
    owners[is_held] = holders[is_held]
    nearest = numpy.full(len(frame), numpy.inf)
    for _, series in steps.groupby(["attempt", "mode"]):
        found = pandas.Index(series["step"]).get_indexer(numbers)
        places = series.index.to_numpy()[found]
        gaps = numpy.maximum(starts, step_starts[places]) - numpy.minimum(ends, step_ends[places])
        is_nearer = (found >= 0) & (gaps < nearest)
        owners[is_nearer], nearest[is_nearer] = places[is_nearer], gaps[is_nearer]
    return owners


def is_of_training(frame: Any) -> Any:
    """Which rows are not of a validation step. In a job that only validates, all count."""
    steps = find_steps(frame)
    trains = steps["mode"].isin(TRAINING_MODES).to_numpy()
    return numpy.append(trains | ~trains.any(), True)[find_owners(frame, steps)]
