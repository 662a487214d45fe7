"""What an estimator took as its `profiler_config`."""

from __future__ import annotations

import json
import os

from ._checks import check_argument
from .framework_profile import FrameworkProfile


class ProfilerConfig:
    """Give it to `stepscope.record(config=...)`, or `write` it for `stepscope record --config`.

    `stepscope.record()` uploads the run to a folder under `s3_output_path`. `disable_profiler` switches off the windows
    and the upload; steps and system samples are still recorded.
    """

    def __init__(
        self,
        s3_output_path: str | None = None,
        system_monitor_interval_millis: int | None = None,
        framework_profile_params: FrameworkProfile | None = None,
        profile_params: None = None,
        disable_profiler: bool | str = False,
    ) -> None:
        is_profile = framework_profile_params is None or isinstance(framework_profile_params, FrameworkProfile)
        check_argument(is_profile, "framework_profile_params", "a FrameworkProfile", framework_profile_params)
        check_argument(
            profile_params is None, "profile_params", "None (only SageMaker Profiler uses it)", profile_params
        )
        self.s3_output_path = s3_output_path
        self.system_monitor_interval_millis = system_monitor_interval_millis
        self.framework_profile_params = framework_profile_params
        self.profile_params = profile_params
        self.disable_profiler = disable_profiler

    def _to_request_dict(self) -> dict[str, object]:
        profile = self.framework_profile_params
        request = {
            "S3OutputPath": self.s3_output_path if self.disable_profiler is False else None,
            "DisableProfiler": self.disable_profiler,
            "ProfilingIntervalInMilliseconds": self.system_monitor_interval_millis,
            "ProfilingParameters": profile.profiling_parameters if profile else None,
        }
        return {key: value for key, value in request.items() if value is not None}

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write SageMaker's profilerconfig.json. A job that is recorded with that file takes up the new windows."""
        text = json.dumps(self._to_request_dict(), indent=2)
        with open(path, "w") as file:
            file.write(text + "\n")
