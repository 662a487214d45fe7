"""SageMaker Debugger's profiler rules, on trees built here."""

import math
import random
from pathlib import Path

import pytest
from support import corpus, pick, report, run, show, warnings_of
from test_device_rules import finding_of
from test_gpu_logs import stamp, write_log
from test_sagemaker import Timeline, record, system, write

SERIES = {
    "cpu0": ("cpu0", "CPUUtilization", 80),
    "cpu1": ("cpu1", "CPUUtilization", 80),
    "iowait": ("cpu1", "I/OWaitPercentage", 0),
    "gpu0": ("gpu0", "GPUUtilization", 100),
    "gpu1": ("gpu1", "GPUUtilization", 100),
    "memory": ("gpu0", "GPUMemoryUtilization", 50),
}


def node(host="algo-1", ticks=1200, **series):
    """A healthy node, but for the series that are given as a number or as a function of the tick."""
    lines = []
    for tick in range(ticks):
        for place, (key, (name, dimension, usual)) in enumerate(SERIES.items()):
            value = series.get(key, usual)
            lines.append(
                record(tick / 2 + place / 1000, value(tick) if callable(value) else value, host, name, dimension)
            )
    system("".join(lines), host)
    write("job/system/training_job_end.ts", "")
    return "job"


def evidence_of(rule, *settings, path="job"):
    finding = finding_of(rule, path, *(part for setting in settings for part in ("--rule", f"{rule}.{setting}")))
    return finding and finding["evidence"]


def test_a_healthy_tree_is_only_summed_up():
    result = report(node())
    assert pick(result["findings"], "rule", "severity") == [("system_load", "info")]
    assert "GPUs are 100% busy, and the cores are 80% busy" in " ".join(run("report", "job").stdout.split())


@pytest.mark.parametrize(
    ("rule", "series", "threshold"), [("CPUBottleneck", "cpu1", "cpu"), ("IOBottleneck", "iowait", "io")]
)
def test_a_bottleneck_is_an_idle_gpu_beside_a_busy_core(rule, series, threshold):
    node(gpu1=lambda tick: 0 if tick % 5 else 100, **{series: lambda tick: 95 if tick % 5 != 1 else 5})
    assert finding_of(rule, "job")["severity"] == "info"
    wanted = {"share": 0.6, "violations": 720, "low_gpu_utilization": 960, "datapoints": 1200, "host": "algo-1"}
    assert evidence_of(rule) == wanted
    assert evidence_of(rule, "patience=1199", "threshold=59") == wanted
    for setting in ("threshold=60", "patience=1200", "gpu_threshold=0", f"{threshold}_threshold=95"):
        assert evidence_of(rule, setting) is None


def test_nodes_are_not_pooled():
    node("algo-1", gpu0=0)
    node("algo-2", cpu0=100)
    assert evidence_of("CPUBottleneck") is None
    node("algo-3", gpu0=0, cpu0=100)
    assert evidence_of("CPUBottleneck")["host"] == "algo-3"


def test_the_view_joins_each_gpu_with_its_hosts_cores():
    rows = show("gpu_load", node(ticks=1, gpu1=30, cpu1=20, iowait=7))
    columns = ("device", "utilization", "memory", "idlest_gpu", "cpu", "busiest_core", "iowait")
    assert pick(rows, *columns) == [("gpu0", 100, 50, 30, 50, 80, 7), ("gpu1", 30, None, 30, 50, 80, 7)]


def test_low_and_swinging_utilization():
    node(gpu1=60)
    assert pick([evidence_of("LowGPUUtilization")], "device", "gpu_95", "violations") == [("gpu1", 60, 2)]
    assert evidence_of("LowGPUUtilization", "threshold_p95=55") is None
    node(gpu0=lambda tick: 100 if tick % 10 else 0)
    assert "swings" in finding_of("LowGPUUtilization", "job")["summary"]
    # What was over before patience ran out is outside every window.
    node(gpu0=lambda tick: 100 if tick > 500 else 0)
    assert evidence_of("LowGPUUtilization") is None
    assert evidence_of("LowGPUUtilization", "window=1000")["gpu_5"] == 0


def test_a_running_job_is_judged_by_its_latest_window():
    node(ticks=2000, gpu0=lambda tick: 0 if tick in range(900, 1100) else 100)
    assert evidence_of("LowGPUUtilization")
    Path("job/system/training_job_end.ts").unlink()
    assert evidence_of("LowGPUUtilization") is None


def test_batch_size_takes_all_three_to_be_low():
    node(cpu0=100, cpu1=20, gpu0=40)
    assert pick([evidence_of("BatchSize")], "cpu_p95", "gpu_p95", "gpu_memory_p95") == [(60, 40, 50)]
    for setting in ("cpu_threshold_p95=60", "gpu_threshold_p95=40", "gpu_memory_threshold_p95=50"):
        assert evidence_of("BatchSize", setting) is None


def test_a_log_of_nvidia_smi_goes_by_the_memory_in_use():
    header = "timestamp, index, utilization.gpu [%], memory.used [MiB], memory.total [MiB]"
    path = write_log(
        [header, *(f"{stamp(second)}, 0, 30, {100 if second < 20 else 300}, 1000" for second in range(50))]
    )
    assert evidence_of("BatchSize", path=path) is None
    assert pick([evidence_of("BatchSize", "patience=10", path=path)], "cpu_p95", "gpu_memory_p95") == [(None, 30)]
    assert evidence_of("GPUMemoryIncrease", "patience=10", path=path)["increase"] == pytest.approx(20)


def test_memory_must_rise_and_stay_up():
    node(memory=lambda tick: 40 if tick < 600 else 52)
    assert pick([evidence_of("GPUMemoryIncrease")], "before", "after", "device") == [(40, 52, "gpu0")]
    assert evidence_of("GPUMemoryIncrease", "increase=12") is None
    noise = random.Random(1)
    for fluctuation in (lambda _: noise.uniform(0, 100), lambda tick: 70 if tick % 100 in range(40, 60) else 40):
        node(memory=fluctuation)
        assert evidence_of("GPUMemoryIncrease") is None


def test_load_balancing_compares_two_gpus_and_keeps_loads_of_100():
    node(gpu1=lambda tick: 100 if tick % 2 else 20)
    found = evidence_of("LoadBalancing")
    divergence = (math.log(1 / 0.75) + 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(2)) / 2
    assert (found["device"], found["other_device"]) == ("gpu0", "gpu1")
    assert found["distance"] == pytest.approx(math.sqrt(divergence))
    assert evidence_of("LoadBalancing", "threshold=0.5") is None
    node("algo-1", gpu0=20, gpu1=20)
    node("algo-2")
    assert evidence_of("LoadBalancing") is None


def test_step_outlier_filters_by_mode():
    timeline, at = Timeline(), 0
    for mode, slow in (("TRAIN", 2000), ("EVAL", 1000)):
        for number in range(400):
            track, length = f"Step:ModeKeys.{mode}", slow if number % 30 == 29 else 1000
            timeline.span(track, track, at, at + length, pid=51, step_num=str(number))
            at += length
    timeline.write()
    assert pick([evidence_of("StepOutlier")], "mode", "number_of_outliers", "steps", "max_ns") == [
        ("train", 13, 400, 2e6)
    ]
    assert evidence_of("StepOutlier", "mode=TRAIN")
    for setting in ("mode=eval", "n_outliers=13", "stddev=6"):
        assert evidence_of("StepOutlier", setting) is None


def test_a_late_first_step_is_a_warning_only_when_time_is_at_stake():
    node(ticks=30)
    Timeline().steps(range(5)).write()
    assert evidence_of("MaxInitializationTime") is None
    (finding,) = warnings_of(report("job", "--rule", "MaxInitializationTime.threshold=0.1"))
    assert (finding["cause"], finding["evidence"]["initialization_ns"]) == ("startup", 10 * 10**9)


def test_the_two_that_never_fire_are_accepted_by_name():
    settings = ("--rule", "OverallSystemUsage.scan_interval_us=1000", "--rule", "OverallFrameworkMetrics.enabled=0")
    assert pick(report(node(ticks=20), *settings)["findings"], "rule") == ["system_load"]
    assert "CPUBottleneck" in run("report", "job", "--rule", "CpuBottleneck.threshold=3", status=2).stderr


def test_dataloader_comes_after_the_finding_that_names_the_cause():
    tree = corpus().parent / "smdebug" / "pt-cprofile"
    findings = report(tree)["findings"]
    assert pick(warnings_of({"findings": findings}), "rule") == ["input_bound"]
    assert pick([evidence_of("Dataloader", path=tree)], "cores", "dataloaders", "num_workers") == [(2, 1, 0)]
    assert evidence_of("Dataloader", "min_threshold=50", path=tree) is None
    assert evidence_of("Dataloader", "min_threshold=0", "max_threshold=40", path=tree)
    alone = warnings_of(report(tree, "--rule", "input_bound.enabled=0"))
    assert pick(alone, "rule", "speedup") == [("Dataloader", None)]
