"""The windows of one job."""

from __future__ import annotations

from ._checks import check_argument, is_positive, is_whole
from .metrics_config import (
    DataloaderProfilingConfig,
    DetailedProfilingConfig,
    HorovodProfilingConfig,
    PythonProfilingConfig,
    SMDataParallelProfilingConfig,
    _Window,
)

_KINDS: tuple[type[_Window], ...] = (
    DetailedProfilingConfig,
    DataloaderProfilingConfig,
    PythonProfilingConfig,
    HorovodProfilingConfig,
    SMDataParallelProfilingConfig,
)


class FrameworkProfile:
    """The windows that are named; or else the one range for every kind; or else each kind's default steps.

    The first four arguments are about smdebug's own files. They are checked and written, and change nothing.
    """

    def __init__(
        self,
        local_path: str = "/opt/ml/output/profiler",
        file_max_size: int = 10485760,
        file_close_interval: float = 60,
        file_open_fail_threshold: int = 50,
        detailed_profiling_config: DetailedProfilingConfig | None = None,
        dataloader_profiling_config: DataloaderProfilingConfig | None = None,
        python_profiling_config: PythonProfilingConfig | None = None,
        horovod_profiling_config: HorovodProfilingConfig | None = None,
        smdataparallel_profiling_config: SMDataParallelProfilingConfig | None = None,
        start_step: int | None = None,
        num_steps: int | None = None,
        start_unix_time: int | None = None,
        duration: float | None = None,
    ) -> None:
        whole = "a whole number from 1"
        check_argument(isinstance(local_path, str), "local_path", "a string", local_path)
        check_argument(is_whole(file_max_size, 1), "file_max_size", whole, file_max_size)
        check_argument(is_positive(file_close_interval), "file_close_interval", "seconds above 0", file_close_interval)
        check_argument(
            is_whole(file_open_fail_threshold, 1), "file_open_fail_threshold", whole, file_open_fail_threshold
        )
        named = (
            detailed_profiling_config,
            dataloader_profiling_config,
            python_profiling_config,
            horovod_profiling_config,
            smdataparallel_profiling_config,
        )
        windows: list[_Window] = [window for window in named if window is not None]
        for window in windows:
            check_argument(isinstance(window, _Window), "a window", "a DetailedProfilingConfig or the like", window)
        bounds = (start_step, num_steps, start_unix_time, duration)
        uses_defaults = all(bound is None for bound in bounds)
        self.profiling_parameters: dict[str, str] = {
            "LocalPath": local_path,
            "RotateMaxFileSizeInBytes": str(file_max_size),
            "RotateFileCloseIntervalInSeconds": str(file_close_interval),
            "FileOpenFailThreshold": str(file_open_fail_threshold),
        }
        for window in windows or [kind(*bounds, uses_defaults) for kind in _KINDS]:
            self.profiling_parameters[window.name] = window.to_json_string()
