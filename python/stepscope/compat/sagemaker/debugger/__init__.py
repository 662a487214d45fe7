"""`sagemaker.debugger`'s profiler settings, rules and actions, for `stepscope.record()` and `--config`."""

from . import rule_configs
from .debugger import ProfilerRule
from .framework_profile import FrameworkProfile
from .metrics_config import (
    DataloaderProfilingConfig,
    DetailedProfilingConfig,
    HorovodProfilingConfig,
    PythonProfiler,
    PythonProfilingConfig,
    SMDataParallelProfilingConfig,
    cProfileTimer,
)
from .profiler_config import ProfilerConfig

__all__ = [
    "DataloaderProfilingConfig",
    "DetailedProfilingConfig",
    "FrameworkProfile",
    "HorovodProfilingConfig",
    "ProfilerConfig",
    "ProfilerRule",
    "PythonProfiler",
    "PythonProfilingConfig",
    "SMDataParallelProfilingConfig",
    "cProfileTimer",
    "rule_configs",
]
