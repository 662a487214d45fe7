"""The SDK's other path to these two names."""

from .metrics_config import PythonProfiler, cProfileTimer

__all__ = ["PythonProfiler", "cProfileTimer"]
