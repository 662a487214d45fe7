"""stepscope.compat.smdebug on recorded runs, on trees built here, and on a job that SageMaker describes."""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import stepscope
from stepscope.compat.smdebug.exceptions import SMDebugError
from stepscope.compat.smdebug.profiler import LocalAlgorithmMetricsReader, LocalSystemMetricsReader
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.training_job import TrainingJob
from stepscope.compat.smdebug.profiler.analysis.python_profile_analysis import PyinstrumentAnalysis, cProfileAnalysis
from stepscope.compat.smdebug.profiler.analysis.utils.merge_timelines import MergedTimeline
from stepscope.compat.smdebug.profiler.analysis.utils.pandas_data_analysis import PandasFrameAnalysis, Resource, StatsBy
from stepscope.compat.smdebug.profiler.analysis.utils.profiler_data_to_pandas import PandasFrame
from stepscope.compat.smdebug.profiler.analysis.utils.pytorch_dataloader_analysis import PT_dataloader_analysis
from stepscope.compat.smdebug.profiler.python_profile_utils import StepPhase
from stepscope.compat.smdebug.profiler.utils import TimeUnits, us_since_epoch_to_human_readable_time
from stepscope.compat.smdebug.trials import create_trial
from support import EXECUTABLE, SITE, Trace, run, run_python, script, show, sql
from test_sagemaker import BASE, MINUTE, Timeline, record, system, write

pytestmark = pytest.mark.filterwarnings("ignore::stepscope.ReadWarning")

TRAIN, EVAL = "Step:ModeKeys.TRAIN", "Step:ModeKeys.EVAL"

TORCH_JOB = """
    import time
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    def prepare(): time.sleep(0.05)
    def note_progress(): time.sleep(0.01)
    def wrap_up(): time.sleep(0.05)

    prepare()
    model = torch.nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    data = TensorDataset(torch.randn(48, 8), torch.randint(2, (48,)))
    for epoch in range(2):
        for inputs, labels in DataLoader(data, 8, num_workers=1):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model.train()(inputs), labels).backward()
            note_progress()
            optimizer.step()
        with torch.no_grad():
            for inputs, labels in DataLoader(data, 16):
                model.eval()(inputs)
    wrap_up()
"""
MARKED_JOB = """
    import os, time
    import stepscope

    def work(): time.sleep(0.03)

    for step in range(5):
        with stepscope.step():
            work()
    while os.path.exists("hold"):
        with stepscope.step():
            work()
"""


def analyse(path="job"):
    frames = PandasFrame(path)
    return PandasFrameAnalysis(frames.get_all_system_metrics(), frames.get_all_framework_metrics())


def functions(stats):
    return {name: calls for (_, _, name), (_, calls, *_) in stats.ps.stats.items()}


@pytest.mark.torch
def test_a_recorded_pytorch_job():
    options = ["--interval-ms", 50, "--python", "3:5", "--detailed", "1:2"]
    run("record", "-o", "run", *options, "--", sys.executable, script(TORCH_JOB))
    frames, analysis = PandasFrame("run"), analyse("run")
    samples, events = analysis.sys_metrics_df, analysis.framework_metrics_df

    markers, steps = events[events["process"].isin([TRAIN, EVAL])], show("steps", "run")
    assert list(zip(markers["process"], markers["step"])) == [
        (f"Step:ModeKeys.{step['mode'].upper()}", step["step"]) for step in steps
    ]
    assert list(markers["duration_us"]) == pytest.approx([step["duration_ns"] / 1000 for step in steps], abs=1)
    counts = events["process"].value_counts()
    assert [counts[track] for track in ("Forward", "Backward(post-forward)", "DataLoaderIter")] == [18, 12, 18]
    assert set(events[events["framework_metric"] == "aten::addmm"]["step"]) == {1}
    assert set(frames.get_profiler_data_by_step(0, 1)[1].query("process == 'Forward'")["step"].value_counts()) == {1}
    job = analysis.get_job_statistics()
    assert job["initialization"] + job["training_loop_duration"] + job["finalization"] == job["job_duration"]
    assert list(analysis.get_training_phase_intervals()["phase"])[:5] == [f"Before {TRAIN}", TRAIN, EVAL, TRAIN, EVAL]

    cores = "select avg(value) from counters where metric = 'cpu_utilization' and device is not null"
    memory = "select 100 * sum(value * (metric = 'memory_used')) / sum(value) from counters where metric in "
    means = analysis.get_utilization_stats().set_index("Resource")["utilization_mean"]
    assert means["cpu"] == pytest.approx(sql(cores, "run")[0][0])
    assert means["memory"] == pytest.approx(sql(memory + "('memory_used', 'memory_available')", "run")[0][0], rel=1e-3)
    assert not samples.duplicated(["timestamp_us", "system_metric", "dimension"]).any()

    loader = PT_dataloader_analysis(frames)
    assert loader.initialize_metric[["framework_metric", "num_workers", "pin_memory"]].to_numpy().tolist() == 2 * [
        ["_MultiProcessingDataLoaderIter.__init__", 1, "False"],
        ["_SingleProcessDataLoaderIter.__init__", 0, "False"],
    ]
    assert loader.dataWorker_metric["pid"].nunique() == 2

    window = eval(TrainingJob("run").profiler_config["ProfilingParameters"]["PythonProfilingConfig"])
    assert window == {"StartStep": 3, "NumSteps": 2, "ProfilerName": "cprofile"}
    profiles = cProfileAnalysis("copy", s3_path="run")
    phases = {phase: functions(stats) for phase, stats in profiles.fetch_profile_stats_by_job_phase().items()}
    assert {
        phase: {name: calls[name] for name in ("prepare", "note_progress", "wrap_up") if name in calls}
        for phase, calls in phases.items()
    } == {
        "initialization": {"prepare": 1},
        "training_loop": {"note_progress": 2},
        "finalization": {"wrap_up": 1},
    }
    forward = functions(profiles.fetch_profile_stats_by_step(3, end_phase=StepPhase.FORWARD_PASS_END))
    assert "forward" in forward and "backward" not in forward
    assert {"forward", "backward"} <= functions(profiles.fetch_profile_stats_by_step(3)).keys()
    assert set(profiles.list_profile_stats()["framework"]) == {"pytorch"}

    records = json.loads(Path(MergedTimeline("run").merge_timeline(2, 4, "step")).read_text())
    assert [record["args"]["step_num"] for record in records if record["name"] == TRAIN][-2:] == [2, 3]


def test_a_running_job_is_followed_and_its_pyinstrument_profiles_get_pages(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SITE))
    Path("hold").touch()
    options = ["--interval-ms", "50", "--python", "2:4", "--python-profiler", "pyinstrument"]
    job = TrainingJob("./run")
    assert job.get_systems_metrics_reader() is None
    with subprocess.Popen([EXECUTABLE, "record", "-o", "run", *options, "--", sys.executable, script(MARKED_JOB)]):
        try:
            job.wait_for_sys_profiling_data_to_be_available(timeout=120)
            job.wait_for_framework_profiling_data_to_be_available(timeout=120)
            assert job.describe_training_job()["TrainingJobStatus"] == "InProgress"
            frames, trial = PandasFrame("run"), create_trial("run", profiler=True, timeout=120)
            first, now = len(frames.get_all_system_metrics()), time.time() * 1e6
            trial.wait_for_data(now + 200_000, 0)
            assert not trial.job_finished() and len(frames.get_all_system_metrics()) > first
        finally:
            Path("hold").unlink()
    assert trial.job_finished()

    before = sorted(Path("run").rglob("*"))
    for analysis in (PyinstrumentAnalysis("copy", "run"), PyinstrumentAnalysis("run")):
        pieces = analysis.fetch_profile_stats_by_step(2, 3)
        working = [piece for piece in pieces if '"work"' in json.dumps(piece.json_stats)]
        assert working and "train.py" in Path(working[0].html_file_path).read_text()
    assert sorted(Path("run").rglob("*")) == before
    assert cProfileAnalysis("run").fetch_profile_stats_by_step(2) is None


def test_a_trace_from_another_tool():
    Trace().step(5, 0, 100).op("aten::mm", 10, 30).work("gemm", (12, 14), 120, 150, device=1).step(6, 100, 200).write()
    events = PandasFrame("trace.json").get_all_framework_metrics(["aten::mm", "gemm"])
    assert events[["process", "step", "start_time_us"]].to_numpy().tolist() == [
        ["cpu_functions", 5, 10],
        ["gpu_functions-dev:1", 5, 120],
    ]
    job = analyse("trace.json").get_job_statistics()
    assert (job["training_loop_duration"], job["initialization"], job["training_loop_%"]) == (200, None, None)


def test_a_window_includes_both_ends_in_any_unit():
    system("".join(record(second) for second in (1, 2.000001, 3)))
    Timeline().steps(range(4), length=500).write()
    samples, events = LocalSystemMetricsReader("job"), LocalAlgorithmMetricsReader("job")
    for unit, scale in zip(TimeUnits, (1, 10**3, 10**6, 10**9)):
        assert len(samples.get_events((MINUTE + 1) * scale, (MINUTE + 3) * scale, unit)) == 3
    assert [sample.timestamp for sample in samples.get_events(*[MINUTE + 2.000001] * 2, TimeUnits.SECONDS)] == [
        MINUTE + 2.000001
    ]
    assert samples.get_events(0, 1e30, event_type="gpu") == []
    assert [event.event_args for event in events.get_events(BASE + 1500, BASE + 2000)] == [
        {"pid": 51, "step_num": step} for step in (1, 2)
    ]
    assert events.get_events(BASE + 1501, BASE + 1999) == events.get_events_by_step(1, 9) == []
    assert len(events.get_events_by_step(1, 3, file_suffix_filter=["pythontimeline.json"])) == 2
    assert events.get_events_by_step(1, 3, file_suffix_filter=["model_timeline.json"]) == []


def test_times_as_text_and_sums_at_times_match_a_plain_count():
    chance, timeline = random.Random(4), Timeline()
    spans = [
        (chance.choice("ABC"), start, start + chance.randrange(40))
        for start in chance.choices(range(999_900, 1_000_100), k=80)
    ]
    for name, start, end in spans:
        timeline.span(name.lower(), name, start, end)
    timeline.write()
    frames = PandasFrame("job")

    def texts(times):
        return [us_since_epoch_to_human_readable_time(BASE + time) for time in times]

    assert list(frames.get_all_framework_metrics()["end_time"]) == texts(end for _, _, end in spans)
    times = chance.choices(range(999_900, 1_000_100), k=20)
    sums = {key: sum(b - a for name, a, b in spans for t in times if name == key and a < t < b) for key in "ABC"}
    scaled = {key.lower(): value / max(sums.values()) for key, value in sums.items()}
    assert frames.get_framework_metrics_by_timesteps(texts(times)) == (scaled, sums, {})
    sums = {
        key: sum(b - a for name, a, b in spans for t in times if name == key and a <= t + 9 and t <= b) for key in "ABC"
    }
    found = frames.get_framework_metrics_by_begin_and_end_timesteps(texts(times), texts(time + 9 for time in times))
    assert found[1] == {key: value / max(sums.values()) for key, value in sums.items()}
    assert frames.get_framework_metrics_by_timesteps([]) == ({}, {}, {})


def test_equal_events_stay_and_overlapping_windows_add_each_once():
    Timeline().span("a", "same", 0, 5).span("a", "same", 0, 5).span(
        "a", "x", 10, 15, layer_name="conv", bytes_fetched=7
    ).write()
    frames = PandasFrame("job")
    assert len(frames.get_profiler_data_by_time(BASE, BASE + 5, cache_metrics=True)[1]) == 2
    events = frames.get_profiler_data_by_time(BASE, BASE + 20, cache_metrics=True)[1]
    assert events[["framework_metric", "bytes"]].to_numpy().tolist() == [["same", -1], ["same", -1], ["conv", 7]]


def test_a_step_spans_its_workers_but_not_a_restart():
    Timeline().steps(range(3), length=500).span("DataIterator", "next", 1100, 1200).span(
        "DataIterator", "next", 9000, 9100
    ).write()
    Timeline(BASE + 100).steps(range(3), length=500, pid=52).write(node="52-algo-2")
    Timeline(BASE + 10**6).steps(range(3), length=600, pid=53).write(node="53-algo-1", end=2 * 10**6)
    analysis = analyse()
    assert analysis.get_step_statistics().to_numpy().tolist() == [[TRAIN, *[600] * 6]]
    assert list(analysis.framework_metrics_df.query("process == 'DataIterator'")["step"]) == [1, -1]
    assert list(analysis.get_step_statistics(StatsBy.PROCESS)["duration_max_us"]) == [100, 600]


def test_a_job_with_system_metrics_alone(caplog):
    system(
        record(1, 100) + record(1, 0, dimension="I/OWaitPercentage") + record(2, 90) + record(3, 1, dimension="Steal")
    )
    write("job/system/training_job_end.ts", "")
    analysis = analyse()
    assert analysis.get_job_statistics()["job_duration"] == 2 * 10**6
    assert analysis.get_job_statistics()["initialization"] is None and analysis.get_step_statistics().empty
    assert list(analysis.get_utilization_stats()["utilization_mean"]) == [95]
    assert analysis.get_device_usage_stats().to_dict("records") == [{"type": "cpu", "nodeID": "algo-1", (90, 100): 2}]
    assert analysis.get_utilization_stats(Resource.GPU).empty and analysis.get_device_usage_stats(Resource.GPU).empty
    assert analysis.sys_metrics_df.iloc[-1].to_list()[3:] == ["cpu0", "Steal", "algo-1", "cpu"]
    assert analysis.get_training_phase_intervals() is analysis.get_utilization_stats(by=StatsBy.TRAINING_PHASE) is None
    assert analysis.get_step_statistics("process") is analysis.get_utilization_stats("cpu") is None
    assert analysis.get_device_usage_stats(utilization_ranges=[(1, 2, 3)]).empty and "(1, 2, 3)" in caplog.text
    assert PT_dataloader_analysis(PandasFrame("job")).analyze_batchtime() is None
    assert all(frame.empty for frame in PandasFrame("job").get_profiler_data_by_step(0, 1))
    with pytest.raises(SMDebugError, match=r"has ended, and .*job has no framework events"):
        TrainingJob("job").wait_for_framework_profiling_data_to_be_available()


def test_a_path_with_no_data_yet():
    reader = LocalSystemMetricsReader("job")
    assert reader.get_timestamp_of_latest_available_file() == 0
    with pytest.warns(stepscope.ReadWarning, match="job"):
        assert reader.get_events(0, 10**16) == []
    with pytest.raises(FileNotFoundError, match="job"):
        PandasFrame("job")
    with pytest.raises(TimeoutError, match="No such file"):
        create_trial("job", profiler=True, timeout=0)
    system(record(1))
    reader.refresh_event_file_list()
    assert reader.get_timestamp_of_latest_available_file() == MINUTE * 10**6
    shutil.rmtree("job")
    reader.refresh_event_file_list()
    with pytest.warns(stepscope.ReadWarning, match="what was read before stays"):
        assert len(reader.get_events(0, 10**16)) == 1


def test_the_readers_need_no_pandas():
    system(record(1))
    result = run_python("""
        import sys
        sys.modules["pandas"] = None
        from stepscope.compat.smdebug.trials import create_trial
        print(len(create_trial("job", profiler=True).get_system_metrics(0, 10**16)))
        try:
            import stepscope.compat.smdebug.profiler.analysis.utils.profiler_data_to_pandas
        except ImportError as error:
            print(error)
    """)
    assert result.stdout.startswith("1\n") and "pip install pandas" in result.stdout
