"""Opens a trial."""

from __future__ import annotations

import os
from typing import Any

from ..profiler._source import PathName
from .profiler_trial import ProfilerTrial


def create_trial(
    path: PathName, name: str | None = None, profiler: bool = False, output_dir: PathName | None = None, **kwargs: Any
) -> ProfilerTrial:
    """The trial of a job's output or of a recorded run, on disk or on S3. `profiler` chooses its profiler data."""
    place = os.fsdecode(path).strip()
    if not profiler:
        raise ValueError("only profiler data can be read as a trial: pass profiler=True")
    return ProfilerTrial(name or os.path.basename(place.rstrip("/")), place, output_dir, **kwargs)
