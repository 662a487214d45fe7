"""Readers of system metrics and framework events."""

from .algorithm_metrics_reader import LocalAlgorithmMetricsReader, S3AlgorithmMetricsReader
from .metrics_reader_base import MetricsReaderBase
from .system_metrics_reader import LocalSystemMetricsReader, S3SystemMetricsReader
from .trace_event_file_parser import TraceEvent

__all__ = [
    "LocalAlgorithmMetricsReader",
    "LocalSystemMetricsReader",
    "MetricsReaderBase",
    "S3AlgorithmMetricsReader",
    "S3SystemMetricsReader",
    "TraceEvent",
]
