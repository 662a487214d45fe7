"""stepscope.compat.sagemaker.debugger, and what stepscope.record() shares with the command."""

import json
import sys
import textwrap
from pathlib import Path

import pytest
from alerting import ALWAYS, SAVE, fired
from support import run, run_python, script, show, sql

STEPS = """
def train(count=13):
    for _ in range(count):
        with stepscope.step():
            time.sleep(0.01)
"""


def python(text):
    imports = "import json, time, stepscope\nfrom stepscope.compat.sagemaker.debugger import *\n"
    return run_python(imports + STEPS + textwrap.dedent(text))


def test_the_settings_are_written_as_the_sdk_writes_them():
    python("""
        ProfilerConfig("s3://b/p", 500, FrameworkProfile()).write("default.json")
        ProfilerConfig(framework_profile_params=FrameworkProfile(duration=2.5)).write("shared.json")
        window = PythonProfilingConfig(num_steps=2, python_profiler=PythonProfiler.PYINSTRUMENT)
        ProfilerConfig(None, None, FrameworkProfile(python_profiling_config=window, start_step=4)).write("named.json")
    """)
    default, shared, named = (json.loads(Path(f"{name}.json").read_text()) for name in ("default", "shared", "named"))
    assert default == {
        "S3OutputPath": "s3://b/p",
        "DisableProfiler": False,
        "ProfilingIntervalInMilliseconds": 500,
        "ProfilingParameters": {
            "LocalPath": "/opt/ml/output/profiler",
            "RotateMaxFileSizeInBytes": "10485760",
            "RotateFileCloseIntervalInSeconds": "60",
            "FileOpenFailThreshold": "50",
            "DetailedProfilingConfig": '{"StartStep": 5, "NumSteps": 1, }',
            "DataloaderProfilingConfig": '{"StartStep": 7, "NumSteps": 1, "MetricsRegex": ".*", }',
            "PythonProfilingConfig": '{"StartStep": 9, "NumSteps": 3, "ProfilerName": "cprofile", '
            '"cProfileTimer": "default", }',
            "HorovodProfilingConfig": '{"StartStep": 13, "NumSteps": 1, }',
            "SMDataParallelProfilingConfig": '{"StartStep": 15, "NumSteps": 1, }',
        },
    }
    assert shared["ProfilingParameters"]["DetailedProfilingConfig"] == '{"Duration": 2.5, }'
    assert [value for key, value in named["ProfilingParameters"].items() if key.endswith("Config")] == [
        '{"StartStep": 0, "NumSteps": 2, "ProfilerName": "pyinstrument", }'
    ]


def test_wrong_settings_are_refused_before_anything_is_recorded():
    wrong = {
        "DetailedProfilingConfig(start_step=-1)": "AssertionError start_step",
        "DetailedProfilingConfig(start_step=1, duration=2)": "AssertionError a window is given in steps or in time",
        "DataloaderProfilingConfig(metrics_regex='(')": "AssertionError metrics_regex",
        "PythonProfilingConfig(python_profiler='cprofile')": "AssertionError python_profiler",
        "ProfilerConfig(framework_profile_params={})": "AssertionError framework_profile_params",
        "rule_configs.Email('nobody')": "ValueError email_address",
        "rule_configs.SMS('555')": "ValueError phone_number",
        "rule_configs.ActionList('stop')": "TypeError an ActionList",
        "rule_configs.ProfilerReport(BatchSize_size=1)": "ValueError BatchSize_size",
        "rule_configs.CPUBottleneck(threshold=101)": "ValueError CPUBottleneck's threshold",
        "stepscope.record(interval_ms=1).__enter__()": "ValueError interval_ms",
        "stepscope.record(flops='many').__enter__()": "ValueError flops",
        "stepscope.record(actions='explode').__enter__()": "ValueError --action: there is no action",
        "stepscope.record('gs://b/p').__enter__()": "ValueError 'gs://b/p' is not s3://",
    }
    result = python(f"""
        for call in {list(wrong)}:
            try:
                eval(call)
            except Exception as error:
                print(type(error).__name__, error)
    """)
    lines = result.stdout.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, wrong.values())] == list(wrong.values())
    assert not Path("stepscope-runs").exists()


def test_one_config_serves_the_block_and_the_command():
    python("""
        config = ProfilerConfig(None, 60000, FrameworkProfile(python_profiling_config=PythonProfilingConfig(3, 2)))
        config.write("profilerconfig.json")
        rules = [ProfilerRule.sagemaker(rule_configs.ProfilerReport(StepOutlier_mode="TRAIN"))]
        with stepscope.record("block", config=config, rules=rules, flops=1e9, peak_tflops=2):
            train(60)
    """)
    job = script(f"import time, stepscope\n{STEPS}\ntrain(60)")
    run("record", "-o", "command", "--config", "profilerconfig.json", "--", sys.executable, job)
    given = json.loads(Path("profilerconfig.json").read_text())
    for folder in ("block", "command"):
        assert sql("select step from steps where profiled", folder) == [(3,), (4,)]
        assert json.loads(Path(folder, "control/config.json").read_text()) == given
        assert max(row["samples"] for row in show("system", folder) if row["metric"].startswith("memory")) <= 2
    assert json.loads(run("report", "block", "--format", "json").stdout)["job"]["mfu"] > 0


def test_rules_run_during_the_block_and_can_stop_it(monkeypatch):
    monkeypatch.delenv("TRAINING_JOB_NAME", raising=False)
    script(ALWAYS, "rules.yaml")
    result = python(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        actions = ["stepped={SAVE}", rule_configs.ActionList(rule_configs.StopTraining())]
        try:
            with stepscope.record("run", rule_file="rules.yaml", rules={{"hang.enabled": False}}, actions=actions):
                train(10_000)
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert result.stdout == "stopped\n"
    assert [(finding["rule"], finding["status"]) for finding in fired()] == [("stepped", "running")]


@pytest.mark.slow
def test_the_output_path_takes_the_run_under_its_name(aws):
    bucket = aws.new_bucket()
    python(f"with stepscope.record('runs/a', config=ProfilerConfig('{bucket}/jobs/')): train(3)")
    assert "run.json" in aws.objects(f"{bucket}/jobs/a")
