"""Both readers of one run, which is then read once."""

from __future__ import annotations

from ._source import Source, is_uri
from .algorithm_metrics_reader import AlgorithmMetricsReader, LocalAlgorithmMetricsReader, S3AlgorithmMetricsReader
from .system_metrics_reader import LocalSystemMetricsReader, S3SystemMetricsReader, SystemMetricsReader


def readers_of(source: Source) -> tuple[SystemMetricsReader, AlgorithmMetricsReader]:
    if is_uri(source.path):
        return S3SystemMetricsReader(source), S3AlgorithmMetricsReader(source)
    return LocalSystemMetricsReader(source), LocalAlgorithmMetricsReader(source)
