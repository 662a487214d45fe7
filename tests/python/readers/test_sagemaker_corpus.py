"""SageMaker Debugger's own files, against what smdebug 1.0.34 made of them."""

import json
import pstats
import shutil
from collections import Counter
from datetime import datetime, timezone

import pytest
from support import assert_same_rows, corpus, pick, report, run, show, sql

TREES = [
    "early-layout",
    "horovod",
    "pt-cprofile",
    "pt-pyinstrument",
    "sagemaker-system-excerpt",
    "tf-detailed",
    "tf-detailed-no-metadata",
    "tf-model-timeline",
    "tf-steps",
]
SOURCES = {
    "cpu_utilization": "cpu|CPUUtilization",
    "cpu_iowait": "cpu|I/OWaitPercentage",
    "gpu_utilization": "gpu|GPUUtilization",
    "gpu_memory_busy": "gpu|GPUMemoryUtilization",
    "memory_utilization": "memory|",
    "disk_operations": "i/o|",
    "disk_read": "i/o|",
    "disk_write": "i/o|",
}


def case(name):
    return corpus().parent / "smdebug" / name


def answers(name):
    return json.loads(case("expected.json").read_text())[name]


def origin_ns(path):
    date, _, fraction = report(path)["job"]["origin"].rstrip("Z").partition(".")
    return int(datetime.fromisoformat(date).replace(tzinfo=timezone.utc).timestamp()) * 10**9 + int(
        fraction.ljust(9, "0")
    )


def test_every_case_is_tested():
    assert {*TREES, "loose", "_about"} == json.loads(case("expected.json").read_text()).keys()


@pytest.mark.parametrize("name", TREES)
def test_spans_are_smdebugs_events(name):
    wanted = answers(name).get("framework_reader", {"by_process": {}, "duration_sum_us_by_process": {}})
    rows = sql("select category, count(*), sum(duration_ns) from spans group by 1", case(name))
    assert {track: count for track, count, _ in rows} == wanted["by_process"]
    assert {track: total / 1000 for track, _, total in rows} == pytest.approx(
        wanted["duration_sum_us_by_process"], abs=0.01
    )
    if not rows:
        return
    ((start, end),) = sql("select min(start_ns), max(start_ns + duration_ns) from spans", case(name))
    if name == "tf-detailed-no-metadata":
        # smdebug puts a trace with no anchor in 1970. Its date is not known.
        assert report(case(name))["job"]["origin"] is None
        assert (end - start) / 1000 == pytest.approx(wanted["max_end_us"] - wanted["min_start_us"])
    else:
        origin = origin_ns(case(name))
        assert ((origin + start) // 1000, (origin + end) // 1000) == (wanted["min_start_us"], wanted["max_end_us"])


@pytest.mark.parametrize(
    "name", ["early-layout", "pt-cprofile", "pt-pyinstrument", "sagemaker-system-excerpt", "tf-steps"]
)
def test_counters_are_smdebugs_records(name):
    wanted, found = answers(name)["system_reader"], Counter()
    for row in show("system", case(name)):
        assert row["host"] == "algo-1"
        found[SOURCES.get(row["metric"]) or f"network|{row['device']}"] += row["samples"]
    assert found == wanted["by_type_and_dimension"]
    times = sql("select min(time_ns), max(time_ns) from counters", case(name))[0]
    origin = origin_ns(case(name))
    assert [(origin + time) / 1e9 for time in times] == pytest.approx(
        [wanted["min_timestamp_s"], wanted["max_timestamp_s"]], abs=1e-6
    )


@pytest.mark.parametrize("name", ["pt-cprofile", "pt-pyinstrument", "tf-steps"])
def test_steps_and_phases_of_the_job(name):
    wanted = answers(name)["pandas"]["analysis_all_step_modes"]
    steps = show("steps", case(name))
    for phase, mean, least, most, *_ in wanted["step_statistics"]["rows"]:
        # smdebug's step is the marker, which in PyTorch is only the forward pass.
        markers = [row["marker_ns"] / 1000 for row in steps if row["mode"] == phase.split(".")[1].lower()]
        assert len(markers) == answers(name)["framework_reader"]["by_process"][phase]
        assert (sum(markers) / len(markers), min(markers), max(markers)) == pytest.approx((mean, least, most))
    assert all(a["start_ns"] + a["duration_ns"] == b["start_ns"] for a, b in zip(steps, steps[1:]))

    job, statistics = report(case(name))["job"], wanted["job_statistics"]
    assert job["training_ns"] == pytest.approx(statistics["training_loop_duration"][0] * 1000, abs=2000)
    # smdebug counts initialization from the first file's whole minute, so its three parts exceed the job.
    first_sample = answers(name)["system_reader"]["min_timestamp_s"] * 1e6 - answers(name)["pandas"]["origin_us"]
    assert job["initialization_ns"] == pytest.approx((statistics["initialization"] - first_sample) * 1000, abs=2000)
    if name != "tf-steps":  # which has no end marker
        assert job["status"] == "finished"
        assert job["finalization_ns"] == pytest.approx(statistics["finalization"] * 1000, abs=2000)


def test_load_is_not_averaged_with_waiting():
    means = dict(sql("select metric, avg(value) from counters group by 1", case("pt-cprofile")))
    statistics = answers("pt-cprofile")["pandas"]["analysis_train_steps_only"]["utilization_stats"]
    mixed = {row[0]: row[2] for row in statistics["rows"]}
    # smdebug's one figure for the CPU is the mean of these two, and so half the true load.
    assert (means["cpu_utilization"] + means["cpu_iowait"]) / 2 == pytest.approx(mixed["cpu"])
    assert (means["gpu_utilization"] + means["gpu_memory_busy"]) / 2 == pytest.approx(mixed["gpu"])
    assert means["cpu_utilization"] > 1.9 * mixed["cpu"]
    assert means["memory_utilization"] == pytest.approx(mixed["memory"])


def test_the_rest_of_a_pytorch_step_is_not_blamed_on_the_user():
    result = report(case("pt-cprofile"))
    assert "host" not in result["budget"]
    assert [finding["cause"] for finding in result["findings"] if finding["severity"] != "info"] == ["input"]
    assert "only the forward pass" in result["warnings"][0]
    requests = sql("select count(*), median(duration_ns) / 1000.0 from spans where role = 'input'", case("pt-cprofile"))
    loader = answers("pt-cprofile")["dataloader_analysis"]
    assert requests == [(loader["getnext_rows"], loader["getnext_median_us"])]


@pytest.mark.parametrize(
    ("answer", "rows"),
    [
        # smdebug's by_job_phase gives the shutdown's profile as the initialization.
        ("pre_step_zero", "phase = 'initialization'"),
        ("post_hook_close", "phase = 'finalization'"),
        ("by_step(9)", "step = 9 and phase = 'forward'"),
        ("by_step(9,10,STEP_START,STEP_START)", "step = 9"),
    ],
)
def test_cprofile_by_step_and_phase(answer, rows):
    wanted = answers("pt-cprofile")["python_stats"][answer]
    identity = "function || ifnull(file, '') || ifnull(line, '')"
    query = f"select count(distinct {identity}), sum(calls), sum(primitive_calls), sum(self_ns) / 1e9"
    found = sql(f"{query} from functions_by_step where {rows}", case("pt-cprofile"))[0]
    assert found == pytest.approx(
        tuple(wanted[key] for key in ("functions", "total_calls", "primitive_calls", "total_time_s"))
    )


def test_steps_select_profiles():
    wanted = answers("pt-cprofile")["python_stats"]
    for steps, answer in (
        ("9:10", wanted["by_step(9,10,STEP_START,STEP_START)"]),
        ("9:12", wanted["by_job_phase"]["training_loop"]),
    ):
        assert sum(pick(show("functions", case("pt-cprofile"), "--steps", steps), "calls")) == answer["total_calls"]
    assert show("functions", case("pt-cprofile"), "--steps", "20:30") == []


def test_pyinstrument_by_step_and_phase():
    wanted = answers("pt-pyinstrument")["python_stats"]
    times = {(row["step"], row["phase"]): row["measured_ns"] / 1e9 for row in show("profiles", case("pt-pyinstrument"))}
    assert len(times) == 6
    found = [times[None, "initialization"], times[None, "finalization"], times[2, "forward"], times[2, "after_forward"]]
    roots = [
        time
        for key in ("pre_step_zero", "post_hook_close", "by_step(2,3,STEP_START,STEP_START)")
        for time in wanted[key]["root_frame_time_s"]
    ]
    assert found == pytest.approx(roots, abs=1e-4)


def test_profiles_in_the_naming_that_smdebug_cannot_read():
    found = sql("select ifnull(step, -1), sum(calls) from functions_by_step group by 1", case("tf-detailed"))
    files = case("tf-detailed").rglob("python_stats")
    assert dict(found) == {int(path.parent.name.split("_")[-1]): pstats.Stats(str(path)).total_calls for path in files}


def test_a_process_with_only_python_profiles_does_not_dilute_the_steps_budget():
    tree = case("tf-detailed")
    (step,) = show("steps", tree)
    assert {row["rank"] for row in show("profiles", tree)} == {1 - step["rank"]}
    result = report(tree)
    assert result["budget"] == pytest.approx(
        {cause: step[f"{cause}_ns"] / step["duration_ns"] for cause in ("input", "compute", "host")}
    )
    assert "python_profile" not in [finding["rule"] for finding in result["findings"]]
    for style in ("text", "markdown"):
        assert f"{step['input_ns'] / 1e6:.1f} ms" in run("report", tree, "--format", style).stdout


def test_loose_files():
    torn = case("loose/1591160699.algo-1.json.corrupt")
    assert len(show("counters", torn)) == answers("loose")[torn.name]["events"]
    assert "1 line with no complete system record" in report(torn)["warnings"][0]
    # smdebug raises KeyError on an end with no name.
    horovod = case("loose/horovod_timeline_small.json")
    phases = Counter(line.split('"ph": "')[1][0] for line in horovod.read_text().splitlines() if '"ph"' in line)
    assert len(show("spans", horovod)) == phases["X"] + phases["E"]
    assert sql("select count(*) from spans where role = 'negotiation'", horovod) == [(phases["E"],)]
    result = report(horovod)
    assert (result["sources"][0]["format"], result["job"]["origin"]) == ("horovod", None)


def test_any_folder_of_a_tree_gives_its_own_files():
    output = case("pt-pyinstrument/profiler-output")
    for folder in (output, *(path for path in output.rglob("*") if path.is_dir())):
        assert pick(show("runs", folder), "format") == ["sagemaker"]
        assert len(show("profiles", folder)) == len(list(folder.rglob("python_stats.json")))
        assert sql("select count(*) from counters", folder) == [(360 * len(list(folder.rglob("*.algo-1.json"))),)]
    (timeline,) = output.rglob("*timeline.json")
    assert_same_rows(show("budget", timeline), show("budget", output))
    assert report(timeline)["job"]["initialization_ns"] is None


def test_an_export_keeps_the_steps():
    run("export", case("tf-steps"), "-o", "all.json")
    columns = ("step", "mode", "start_ns", "duration_ns")
    assert pick(show("steps", "all.json"), *columns) == pick(show("steps", case("tf-steps")), *columns)


@pytest.mark.parametrize("name", ["jax-cpu", "jax-cpu-async", "gpu-pascal-windows", "gpu-v100-resnet"])
def test_a_json_trace_tells_what_its_xplane_does(name):
    folder = corpus().parent / "xplane" / name
    twin, xplane = shutil.copy(next(folder.rglob("*.trace.json.gz")), "."), next(folder.rglob("*.xplane.pb"))
    assert report(twin)["budget"] == pytest.approx(report(xplane)["budget"], abs=0.002)
    for view, column in (("steps", "duration_ns"), ("device", "busy_ns"), ("kernels", "total_ns")):
        assert pick(show(view, twin), column) == pytest.approx(pick(show(view, xplane), column), rel=0.002)
