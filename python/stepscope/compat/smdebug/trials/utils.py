"""Opens a trial."""

from __future__ import annotations

import os
from typing import Any, Literal, overload

from ..profiler._source import PathName
from .local_trial import LocalTrial
from .profiler_trial import ProfilerTrial
from .s3_trial import S3Trial
from .trial import Trial


@overload
def create_trial(path: PathName, name: str | None = None, profiler: Literal[False] = False, **kwargs: Any) -> Trial: ...
@overload
def create_trial(
    path: PathName, name: str | None = None, *, profiler: Literal[True], **kwargs: Any
) -> ProfilerTrial: ...
@overload
def create_trial(
    path: PathName, name: str | None, profiler: bool, output_dir: PathName | None = None, **kwargs: Any
) -> Trial | ProfilerTrial: ...
def create_trial(
    path: PathName, name: str | None = None, profiler: bool = False, output_dir: PathName | None = None, **kwargs: Any
) -> Trial | ProfilerTrial:
    """The tensors of a job's output or of a recorded run, on disk or on S3; or with `profiler`, its profiler data."""
    place = os.fsdecode(path).strip()
    name = name or os.path.basename(place.rstrip("/"))
    if profiler:
        return ProfilerTrial(name, place, output_dir, **kwargs)
    if place.startswith("s3://"):
        bucket, _, prefix = place[len("s3://") :].partition("/")
        return S3Trial(name, bucket, prefix, **kwargs)
    return LocalTrial(name, place, **kwargs)
