"""stepscope.compat.smdebug on SageMaker's files, against smdebug 1.0.34's own answers where those are right."""

import json
import pstats
import shutil
from collections import Counter
from pathlib import Path

import pytest
from stepscope.compat.smdebug.exceptions import NoMoreProfilerData
from stepscope.compat.smdebug.profiler import LocalAlgorithmMetricsReader, LocalSystemMetricsReader
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.training_job import TrainingJob
from stepscope.compat.smdebug.profiler.analysis.python_profile_analysis import PyinstrumentAnalysis, cProfileAnalysis
from stepscope.compat.smdebug.profiler.analysis.utils.merge_timelines import MergedTimeline, MergeUnit
from stepscope.compat.smdebug.profiler.analysis.utils.pandas_data_analysis import PandasFrameAnalysis, Resource, StatsBy
from stepscope.compat.smdebug.profiler.analysis.utils.profiler_data_to_pandas import PandasFrame
from stepscope.compat.smdebug.profiler.analysis.utils.python_profile_analysis_utils import Metrics
from stepscope.compat.smdebug.profiler.analysis.utils.pytorch_dataloader_analysis import PT_dataloader_analysis
from stepscope.compat.smdebug.profiler.python_profile_utils import PythonProfileModes, StepPhase
from stepscope.compat.smdebug.trials import create_trial
from test_sagemaker_corpus import TREES, answers, case

pytestmark = pytest.mark.filterwarnings("ignore::stepscope.ReadWarning")

JOBS = ["pt-cprofile", "pt-pyinstrument", "tf-steps"]
TRAIN, GLOBAL, EVAL = (f"Step:ModeKeys.{mode}" for mode in ("TRAIN", "GLOBAL", "EVAL"))
FILTERS = {
    "analysis_train_steps_only": [TRAIN, GLOBAL],
    "analysis_all_step_modes": [TRAIN, GLOBAL, EVAL],
    "analysis_all_framework_rows": [],
}


def tree(name):
    return case(name) / "profiler-output" if name.startswith("pt-") else case(name)


def assert_frame(frame, wanted):
    assert list(map(str, frame.columns)) == wanted["columns"]
    rows = frame.to_numpy().tolist()
    if "rows" not in wanted:
        assert len(rows) == wanted["row_count"]
        rows = rows[: len(wanted["first_rows"])] + rows[-len(wanted["last_rows"]) :]
    theirs = wanted.get("rows") or wanted["first_rows"] + wanted["last_rows"]
    assert rows == [[pytest.approx(cell) if isinstance(cell, float) else cell for cell in row] for row in theirs]


def totals(stats):
    functions = stats.function_stats_list
    return {
        "functions": len(functions),
        "total_calls": sum(function.total_calls for function in functions),
        "primitive_calls": sum(function.prim_calls for function in functions),
        "total_time_s": pytest.approx(sum(function.total_time for function in functions), abs=1e-5),
    }


@pytest.mark.parametrize("name", TREES)
def test_readers(name):
    system, framework = LocalSystemMetricsReader(tree(name)), LocalAlgorithmMetricsReader(tree(name))
    samples, events = system.get_events(0, 2 * 10**15), framework.get_events(0, float("inf"))
    found = {
        "system_reader": samples
        and {
            "first_file_us": system.get_timestamp_of_first_available_file(),
            "latest_file_us": system.get_timestamp_of_latest_available_file(),
            "events": len(samples),
            "events_up_to_latest_file_us": len(system.get_events(0, system.get_timestamp_of_latest_available_file())),
            "min_timestamp_s": min(sample.timestamp for sample in samples),
            "max_timestamp_s": max(sample.timestamp for sample in samples),
            "by_node": Counter(sample.node_id for sample in samples),
            "by_type_and_dimension": Counter(f"{sample.type}|{sample.dimension}" for sample in samples),
        }
    }
    durations = Counter()
    for event in events:
        durations[event.event_phase] += event.duration
    found["framework_reader"] = events and {
        "first_file_us": framework.get_timestamp_of_first_available_file(),
        "latest_file_us": framework.get_timestamp_of_latest_available_file(),
        "events": len(events),
        "min_start_us": pytest.approx(min(event.start_time for event in events), rel=0, abs=0.5),
        "max_end_us": pytest.approx(max(event.end_time for event in events), rel=0, abs=0.5),
        "by_node": Counter(event.node_id for event in events),
        "by_file_type": Counter(event.file_type for event in events),
        "by_process": Counter(event.event_phase for event in events),
        "duration_sum_us_by_process": pytest.approx(durations, rel=0, abs=0.01),
    }
    for reader, figures in found.items():
        wanted = answers(name).get(reader, [])
        # smdebug gives 0 for a file whose name has no time.
        for key in [key for key in wanted if key.endswith("_file_us") and key[:6] != "events" and not wanted[key]]:
            assert figures.pop(key) > wanted.pop(key)
        assert figures == wanted


@pytest.mark.parametrize("name", JOBS)
def test_frames(name):
    wanted, frames = answers(name)["pandas"], PandasFrame(tree(name))
    system, steps = frames.get_all_system_metrics(), frames.get_all_framework_metrics([TRAIN, GLOBAL])
    assert (frames.start_time, len(system)) == (wanted["origin_us"], wanted["system_rows"])
    assert (len(frames.get_all_framework_metrics()), len(steps)) == (
        wanted["framework_rows"],
        wanted["train_step_rows"],
    )
    assert_frame(system.head(2), wanted["system_head"])
    assert_frame(steps.head(2).drop(columns="tid"), wanted["train_step_head_without_tid"])
    assert list(frames.get_all_framework_metrics(["no such track"]).columns) == list(steps.columns)
    assert [
        frames.convert_datetime_to_timestamp(text) - frames.start_time for text in system["timestamp"][::7]
    ] == list(system["timestamp_us"][::7])


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("rows", FILTERS)
def test_statistics(name, rows):
    wanted, frames = answers(name)["pandas"][rows], PandasFrame(tree(name))
    system, framework = frames.get_all_system_metrics(), frames.get_all_framework_metrics(FILTERS[rows])
    before = system.copy(), framework.copy()
    analysis = PandasFrameAnalysis(system, framework)

    job, theirs = json.loads(json.dumps(analysis.get_job_statistics())), wanted["job_statistics"]
    theirs["initialization"] -= system["timestamp_us"].min()
    theirs["initialization_%"] = 100 * theirs["initialization"] / theirs["job_duration"]
    theirs.update({key: value[0] for key, value in theirs.items() if isinstance(value, list)})
    assert job == {key: pytest.approx(value) if key.endswith("%") else value for key, value in theirs.items()}
    assert sum(value for key, value in job.items() if key.endswith("%")) == pytest.approx(100)

    assert_frame(analysis.get_step_statistics(), wanted["step_statistics"])
    if "training_phase_intervals" in wanted:
        assert_frame(analysis.get_training_phase_intervals(), wanted["training_phase_intervals"])
    analysis.get_utilization_stats(by=StatsBy.TRAINING_PHASE), analysis.get_device_usage_stats()
    assert system.equals(before[0]) and framework.equals(before[1])


@pytest.mark.parametrize("name", JOBS)
def test_utilization_is_smdebugs_once_its_metrics_are_mixed_again(name):
    wanted, frames = answers(name)["pandas"]["analysis_train_steps_only"], PandasFrame(tree(name))
    system, steps = frames.get_all_system_metrics(), frames.get_all_framework_metrics([TRAIN])
    mixed = system.replace({"I/OWaitPercentage": "CPUUtilization", "GPUMemoryUtilization": "GPUUtilization"})
    analysis = PandasFrameAnalysis(mixed, steps)
    by_phase = analysis.get_utilization_stats([Resource.CPU, Resource.GPU], StatsBy.TRAINING_PHASE)
    assert_frame(by_phase, wanted["utilization_stats_cpu_gpu_by_phase"])
    assert_frame(analysis.get_device_usage_stats(), wanted["device_usage_stats"])

    means = PandasFrameAnalysis(system, steps).get_utilization_stats().set_index("Resource")["utilization_mean"]
    mean_of = system.groupby(["system_metric", "dimension"])["value"].mean()
    assert list(means.index) == [row[0] for row in wanted["utilization_stats"]["rows"]]
    assert means["cpu"] == pytest.approx(mean_of[:, "CPUUtilization"].mean())
    assert means["i/o"] == pytest.approx(mean_of.filter(like="Throughput").sum())
    assert means["network"] == pytest.approx(mean_of[:, "Algorithm"].sum())


def test_training_and_validation_steps_of_one_number_stay_apart():
    frames = PandasFrame(tree("pt-cprofile"))
    system, framework = frames.get_profiler_data_by_step(2, 4)
    assert 2 * len(framework) == answers("pt-cprofile")["pandas"]["by_step_2_4_row_counts"][1]
    assert EVAL not in set(framework["process"]) and 0 < len(system) < 100

    framework = frames.get_all_framework_metrics()
    means = PandasFrameAnalysis(system, framework).get_step_statistics(StatsBy.PROCESS).set_index("process")
    sums = answers("pt-cprofile")["framework_reader"]["duration_sum_us_by_process"]
    for track in ("Forward", "DataLoaderIter"):
        assert means["duration_mean_us"][track] == pytest.approx(sums[track] / 600)


@pytest.mark.parametrize("name", JOBS)
def test_merged_timeline(name):
    wanted, timeline = answers(name)["merged_timeline_steps_1_10"], MergedTimeline(tree(name), output_directory="out")
    path = Path(timeline.merge_timeline(1, 10, unit=MergeUnit.STEP))
    records = json.loads(path.read_text())
    assert path.name.startswith(f"{wanted['window_us'][1]}_") and path.name.endswith("_merged_timeline.json")
    assert json.loads(Path(timeline.merge_timeline(*wanted["window_us"])).read_text()) == records
    times = [record["ts"] for record in records if record["ph"] != "M"]
    assert times == sorted(times)
    tracks = {record["args"]["name"]: record["pid"] for record in records if record["name"] == "process_name"}
    assert wanted["process_pids"].items() <= tracks.items()
    kinds = Counter(record["ph"] for record in records)
    assert kinds["X"] == wanted["records_by_ph"]["X"]
    assert kinds["C"] == len(LocalSystemMetricsReader(tree(name)).get_events(*wanted["window_us"])) > 0
    assert kinds["i"] >= wanted["records_by_ph"].get("i", 0)

    def kinds_with(choice):
        return {record["ph"] for record in json.loads(Path(timeline.merge_timeline(1, 10, "step", choice)).read_text())}

    assert (kinds_with(None), kinds_with({"lowgpu": (0,)})) == ({"M", "X"}, {"M", "X", "C"})


@pytest.mark.parametrize("name", JOBS[:2])
def test_dataloader_analysis(name, capsys):
    wanted, loader = answers(name)["dataloader_analysis"], PT_dataloader_analysis(PandasFrame(tree(name)))
    slow_calls, slow_batches = loader.analyze_dataloader_getnext(), loader.analyze_batchtime()
    assert wanted == {
        "getnext_rows": len(loader.dataIter_metric),
        "initialize_rows": len(loader.initialize_metric),
        "getnext_median_us": loader.dataIter_metric["duration_us"].median(),
        "getnext_outliers": None if slow_calls is None else len(slow_calls),
        "batchtime_outliers": len(slow_batches),
    }
    assert slow_batches["BatchTime_in_seconds"].is_monotonic_decreasing
    assert loader.analyze_dataloaderWorkers() is None
    loader.analyze_dataloaderIter_initialization()
    assert "2 calls of _" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "kind"), [("pt-cprofile", cProfileAnalysis), ("pt-pyinstrument", PyinstrumentAnalysis)]
)
def test_profiles_are_listed_alike_from_a_tree_its_profile_folder_and_a_copy(name, kind):
    wanted = answers(name)["python_stats"]
    for arguments in (["copy", tree(name)], [tree(name) / "framework" / "pytorch" / kind.name], ["copy/python_stats"]):
        analysis = kind(*arguments)
        listing = analysis.list_profile_stats()
        assert analysis.list_available_node_ids() == wanted["node_ids"]
        assert all(Path(path).is_file() for path in listing["stats_path"])
        listing = listing.assign(framework=listing["framework"].fillna("pytorch")).drop(columns="stats_path")
        rows = [[getattr(cell, "value", cell) for cell in row] for row in listing.to_numpy().tolist()]
        assert list(listing.columns) == wanted["listing"]["columns"]
        assert rows == [[float(cell) if cell == "inf" else cell for cell in row] for row in wanted["listing"]["rows"]]


def test_cprofile(capsys):
    wanted, analysis = answers("pt-cprofile")["python_stats"], cProfileAnalysis(tree("pt-cprofile"))
    assert totals(analysis.fetch_pre_step_zero_profile_stats()) == wanted["pre_step_zero"]
    assert totals(analysis.fetch_post_hook_close_profile_stats()) == wanted["post_hook_close"]
    assert totals(analysis.fetch_profile_stats_by_step(9, end_phase=StepPhase.FORWARD_PASS_END)) == wanted["by_step(9)"]
    step = analysis.fetch_profile_stats_by_step(
        9, 10, PythonProfileModes.TRAIN, StepPhase.STEP_START, StepPhase.STEP_START
    )
    assert totals(step) == wanted["by_step(9,10,STEP_START,STEP_START)"]
    assert analysis.fetch_profile_stats_by_step(9).ps.stats == step.ps.stats
    assert {phase: totals(stats) for phase, stats in analysis.fetch_profile_stats_by_job_phase().items()} == {
        "initialization": wanted["pre_step_zero"],
        "training_loop": wanted["by_job_phase"]["training_loop"],
        "finalization": wanted["post_hook_close"],
    }
    assert len(analysis.fetch_profile_stats_by_training_phase()) == 3

    files = pstats.Stats(*map(str, tree("pt-cprofile").rglob("train-9-*/python_stats"))).stats
    assert {key: (*row[:2], set(row[4])) for key, row in step.ps.stats.items()} == {
        key: (*row[:2], set(row[4])) for key, row in files.items()
    }
    assert step.get_function_stats()["total_calls"].sum() == step.ps.total_calls
    step.print_top_n_functions(Metrics.CUMULATIVE_TIME, 3)
    assert "from 181 to 3" in capsys.readouterr().out
    assert analysis.fetch_profile_stats_by_step(40) is analysis.fetch_pre_step_zero_profile_stats("algo-9") is None
    assert totals(analysis.fetch_profile_stats_by_time(1798179893, 1798179894)) == wanted["post_hook_close"]


def test_profiles_under_the_names_from_before_the_first_release():
    listing = cProfileAnalysis("copy", case("tf-detailed")).list_profile_stats()
    assert listing[["framework", "node_id", "start_step"]].to_numpy().tolist() == [
        ["tensorflow", "151-algo-1", step] for step in (-1, 2, 3)
    ]


def test_a_damaged_profile_keeps_its_whole_functions():
    shutil.copytree(tree("pt-cprofile") / "framework" / "pytorch" / "cprofile", "copy", copy_function=shutil.copyfile)
    path = next(Path("copy").rglob("*-start-*/python_stats"))
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.warns(UserWarning, match="cut short"):
        assert 0 < len(cProfileAnalysis("copy").fetch_pre_step_zero_profile_stats().function_stats_list) < 4747


def test_pyinstrument():
    wanted, analysis = answers("pt-pyinstrument")["python_stats"], PyinstrumentAnalysis("copy", tree("pt-pyinstrument"))
    found = {
        "pre_step_zero": analysis.fetch_pre_step_zero_profile_stats(),
        "post_hook_close": analysis.fetch_post_hook_close_profile_stats(),
        "by_step(2)": analysis.fetch_profile_stats_by_step(2, end_phase=StepPhase.FORWARD_PASS_END),
        "by_step(2,3,STEP_START,STEP_START)": analysis.fetch_profile_stats_by_step(
            2, 3, end_phase=StepPhase.STEP_START
        ),
    }
    for key, segments in found.items():
        assert [one.json_stats["root_frame"]["time"] for one in segments] == wanted[key]["root_frame_time_s"]
    page = Path(found["pre_step_zero"][0].html_file_path)
    original = tree("pt-pyinstrument") / "framework/pytorch/pyinstrument" / page.relative_to("copy/python_stats")
    assert page.read_bytes() == original.read_bytes()


def test_a_local_job_has_the_python_window_that_was_configured():
    job = TrainingJob(tree("pt-pyinstrument"))
    window = eval(job.profiler_config["ProfilingParameters"]["PythonProfilingConfig"])
    assert window == {"StartStep": 2, "NumSteps": 2, "ProfilerName": "pyinstrument"}
    assert job.describe_training_job()["TrainingJobStatus"] == "Completed"


def test_a_rule_that_goes_window_by_window_sees_every_sample():
    trial, wanted = create_trial(str(tree("pt-cprofile")), profiler=True, output_dir="out"), answers("pt-cprofile")
    assert trial.job_finished() and trial.first_timestamp == wanted["pandas"]["origin_us"] and Path("out").is_dir()
    samples = 0
    with pytest.raises(NoMoreProfilerData):
        for start in range(trial.first_timestamp, trial.first_timestamp + 10**9, 10**7):
            trial.wait_for_data(start + 10**7, start)
            samples += len(trial.get_system_metrics(start, start + 10**7 - 1))
    assert samples == wanted["system_reader"]["events"]
    assert len(trial.get_framework_metrics(0, trial.get_latest_timestamp())) == wanted["framework_reader"]["events"]
