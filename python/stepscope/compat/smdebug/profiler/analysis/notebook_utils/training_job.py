"""A SageMaker training job, or a run on disk or on S3 in its place."""

from __future__ import annotations

import ast
import json
import os
from typing import Any, Callable

from stepscope._extras import require
from stepscope._remote import local_path

from ..._readers import readers_of
from ..._segments import list_segments
from ..._source import DEFAULT_TIMEOUT, PathName, Source
from ...algorithm_metrics_reader import AlgorithmMetricsReader
from ...python_profile_utils import StepPhase
from ...system_metrics_reader import SystemMetricsReader

_ENDED = ("Completed", "Failed", "Stopped")
_STATUSES = {"running": "InProgress", "finished": "Completed", "failed": "Failed", "killed": "Stopped"}
_PYTHON_KEY = "PythonProfilingConfig"


def _new_client(region: str | None) -> Any:
    boto3 = require("boto3")
    limits = require("botocore.config").Config(connect_timeout=10, read_timeout=30, retries={"max_attempts": 3})
    return boto3.client("sagemaker", region_name=region, config=limits)


def _given_config(folder: str) -> dict[str, Any]:
    """The configuration that the run was recorded with, if it is in SageMaker's form."""
    try:
        with open(os.path.join(local_path(folder), "control", "config.json"), encoding="utf-8") as file:
            config = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return config if isinstance(config, dict) and isinstance(config.get("ProfilingParameters"), dict) else {}


def _as_settings(literal: Any) -> dict[str, Any]:
    try:
        settings = ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _config_of_run(source: Source) -> dict[str, Any]:
    """Notebooks evaluate its entries, so only literals are passed on, and the Python window is what was profiled."""
    config = _given_config(local_path(source.path)) if source.run else {}
    given = config.get("ProfilingParameters", {})
    parameters = {key: value for key, value in given.items() if not key.endswith("Config") or _as_settings(value)}
    segments = list_segments(source) if source.run else []
    steps = [segment.start_step for segment in segments if segment.start_phase not in (StepPhase.START, StepPhase.END)]
    if steps:
        settings = _as_settings(parameters.get(_PYTHON_KEY))
        window = {"StartStep": min(steps), "NumSteps": max(steps) + 1 - min(steps)}
        found = {**window, **settings, "ProfilerName": segments[0].profiler_name}
        if found != settings:
            parameters[_PYTHON_KEY] = repr(found)
    return {**config, "S3OutputPath": source.path, "ProfilingParameters": parameters}


class TrainingJob:
    """`training_job_name` is a SageMaker job's name, or else a run's path or s3:// address.

    A bare name is taken for a path if such a folder exists and no region is given.
    """

    def __init__(self, training_job_name: PathName, region: str | None = None) -> None:
        self.name = os.fsdecode(training_job_name)
        is_name = isinstance(training_job_name, str) and os.sep not in self.name
        is_job = is_name and (region is not None or not os.path.isdir(self.name))
        self.sm_client = _new_client(region) if is_job else None
        self._described_config: dict[str, Any] | None = None
        self._source = Source(self._find_output() if is_job else self.name)
        self.profiler_s3_output_path = self._source.path
        self.system_metrics_reader: SystemMetricsReader | None = None
        self.framework_metrics_reader: AlgorithmMetricsReader | None = None

    @property
    def profiler_config(self) -> dict[str, Any]:
        """The job's ProfilerConfig, as DescribeTrainingJob gives it; failing that, what the run shows of it."""
        if self._described_config is not None:
            return self._described_config
        self._source.refresh_unless_ended()
        return _config_of_run(self._source)

    def get_sm_client(self) -> Any:
        """boto3's SageMaker client, or None for a run that was given by its path."""
        return self.sm_client

    def get_config_and_profiler_s3_output_path(self) -> tuple[dict[str, Any], str]:
        return self.profiler_config, self.profiler_s3_output_path

    def describe_training_job(self) -> dict[str, Any]:
        """SageMaker's answer. For a path, only TrainingJobName, TrainingJobStatus and ProfilerConfig."""
        if self.sm_client is not None:
            description: dict[str, Any] = self.sm_client.describe_training_job(TrainingJobName=self.name)
            return description
        config, run = self.profiler_config, self._source.run
        status = _STATUSES.get(run.report()["job"]["status"]) if run else None
        return {"TrainingJobName": self.name, "TrainingJobStatus": status, "ProfilerConfig": config}

    def wait_for_sys_profiling_data_to_be_available(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Raises TimeoutError after `timeout` seconds, and SMDebugError if the job has ended without such data."""
        self.system_metrics_reader = readers_of(self._source)[0]
        self._wait_for("system metrics", lambda: self._source.about.system_end_ns != 0, timeout)

    def wait_for_framework_profiling_data_to_be_available(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Raises TimeoutError after `timeout` seconds, and SMDebugError if the job has ended without such data."""
        self.framework_metrics_reader = readers_of(self._source)[1]
        self._wait_for("framework events", lambda: self._source.about.framework_end_ns != 0, timeout)

    def get_systems_metrics_reader(self) -> SystemMetricsReader | None:
        """None until its wait has been called."""
        return self.system_metrics_reader

    def get_framework_metrics_reader(self) -> AlgorithmMetricsReader | None:
        """None until its wait has been called."""
        return self.framework_metrics_reader

    def _find_output(self) -> str:
        description = self.describe_training_job()
        self._described_config = description.get("ProfilerConfig") or None
        config = self._described_config or {}
        # Unless told otherwise, SageMaker's SDK puts the profiles beside the job's other output.
        root = config.get("S3OutputPath") or description.get("OutputDataConfig", {}).get("S3OutputPath")
        if not root:
            raise ValueError(f"the training job {self.name} has no S3OutputPath, so it has no profiler output")
        return f"{root.rstrip('/')}/{self.name}/profiler-output"

    def _has_job_ended(self) -> bool:
        return self.sm_client is not None and self.describe_training_job().get("TrainingJobStatus") in _ENDED

    def _wait_for(self, what: str, is_there: Callable[[], bool], timeout: float) -> None:
        self._source.wait_for(what, is_there, timeout, self._has_job_ended)
        print(f"{self.profiler_s3_output_path} has {what}.")
