"""smdebug's TrainingJob for a job that moto's SageMaker describes, with its output on S3; and the example notebook."""

import ast
import json
from pathlib import Path

import pytest
import stepscope
from aws_server import refusal
from notebooks import execute, shown, text_of
from stepscope.compat.smdebug.exceptions import SMDebugError
from stepscope.compat.smdebug.profiler import S3AlgorithmMetricsReader, S3SystemMetricsReader
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.training_job import TrainingJob
from stepscope.compat.smdebug.profiler.analysis.python_profile_analysis import PyinstrumentAnalysis
from stepscope.compat.smdebug.profiler.analysis.utils.profiler_data_to_pandas import PandasFrame
from support import ROOT
from test_sagemaker_corpus import answers, case

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::stepscope.ReadWarning")]


def describe_with(aws, **fields):
    """moto keeps no ProfilerConfig, and its jobs are over at once. So its answer is added to."""
    description = {"TrainingJobName": "job", "TrainingJobStatus": "InProgress", **fields}
    aws.fault = lambda request: (200, json.dumps(description).encode()) if request.method == "POST" else None


def test_a_job_by_its_name(aws):
    bucket, tree = aws.new_bucket(), case("pt-pyinstrument") / "profiler-output"
    aws.client("sagemaker").create_training_job(
        TrainingJobName="waves",
        AlgorithmSpecification={"TrainingInputMode": "File"},
        RoleArn="arn:aws:iam::123456789012:role/training",
        OutputDataConfig={"S3OutputPath": f"{bucket}/jobs/"},
        ResourceConfig={"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1},
        StoppingCondition={},
    )
    job = TrainingJob("waves", "us-east-1")
    assert job.profiler_s3_output_path == f"{bucket}/jobs/waves/profiler-output"
    with pytest.raises(SMDebugError, match=r"the job has ended, and s3://.* has no system metrics"):
        job.wait_for_sys_profiling_data_to_be_available()

    aws.put_folder(tree, job.profiler_s3_output_path)
    job.wait_for_sys_profiling_data_to_be_available()
    job.wait_for_framework_profiling_data_to_be_available()
    readers, wanted = (job.get_systems_metrics_reader(), job.get_framework_metrics_reader()), answers("pt-pyinstrument")
    assert tuple(map(type, readers)) == (S3SystemMetricsReader, S3AlgorithmMetricsReader)
    assert [len(reader.get_events(0, 10**16)) for reader in readers] == [
        wanted[key]["events"] for key in ("system_reader", "framework_reader")
    ]
    aws.downloads()
    frames = PandasFrame(job.profiler_s3_output_path)
    assert frames.get_all_framework_metrics().equals(PandasFrame(tree).get_all_framework_metrics())
    window = ast.literal_eval(job.profiler_config["ProfilingParameters"]["PythonProfilingConfig"])
    pieces = PyinstrumentAnalysis("copy", job.profiler_s3_output_path).fetch_profile_stats_by_step(window["StartStep"])
    assert [Path(piece.html_file_path).is_file() for piece in pieces] == [True, True]
    assert aws.downloads() == []

    with pytest.raises(Exception, match="Could not find training job"):
        TrainingJob("no-such-job")


def test_a_running_job_has_its_own_config_and_a_wait_for_it_ends(aws):
    config = {"S3OutputPath": f"{aws.new_bucket()}/profiles", "ProfilingParameters": {"LocalPath": "/opt/ml/output"}}
    describe_with(aws, ProfilerConfig=config, OutputDataConfig={"S3OutputPath": "s3://elsewhere"})
    job = TrainingJob("job")
    assert job.get_config_and_profiler_s3_output_path() == (config, config["S3OutputPath"] + "/job/profiler-output")
    with pytest.raises(TimeoutError, match="has no framework events"):
        job.wait_for_framework_profiling_data_to_be_available(timeout=0)


def test_a_refusal_is_not_taken_for_data_that_is_yet_to_come(aws):
    with pytest.raises(stepscope.ReadError, match="bucket does not exist"):
        TrainingJob("s3://no-such-bucket/job").wait_for_sys_profiling_data_to_be_available(timeout=0)
    aws.fault = lambda request: refusal(403, "AccessDenied")
    with pytest.raises(stepscope.ReadError, match="access denied"):
        S3SystemMetricsReader(f"{aws.new_bucket()}/job").get_events(0, 1)


@pytest.mark.torch
def test_the_example_notebook():
    path = ROOT / "examples" / "notebooks" / "smdebug.ipynb"
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)
    outputs = dict(zip(("".join(cell["source"]) for cell in cells), execute(path)))

    def output_of(call):
        return next(output for source, output in outputs.items() if call in source)

    job = ast.literal_eval(shown(output_of("get_job_statistics("), "text/plain")[0])
    assert job["initialization"] + job["training_loop_duration"] + job["finalization"] == job["job_duration"] > 0
    assert "function calls" in text_of(output_of("fetch_pre_step_zero_profile_stats("))
    assert "function calls" in text_of(output_of("step_stats.print_top_n_functions("))
    assert "(export)" in text_of(output_of("fetch_post_hook_close_profile_stats("))
    phases = ast.literal_eval(shown(output_of("fetch_profile_stats_by_job_phase("), "text/plain")[0])
    assert list(phases) == ["initialization", "training_loop", "finalization"]
    assert "python_stats.html" in shown(output_of("IFrame("))[0]
    assert "Selected timerange" in text_of(output_of("find_time_annotations("))
    for chart in (
        "MetricsHistogram(",
        "StepTimelineChart(",
        "TimelineCharts(",
        "plot_detailed_profiler_data(",
        "Heatmap(",
    ):
        assert shown(output_of(chart))
    (timeline,) = Path().glob("*_merged_timeline.json")
    assert "aten::addmm" in timeline.read_text()
