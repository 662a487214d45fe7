"""`stepscope scale` on studies whose answers are known."""

import csv
import io
import math
import os
import random
import shutil
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pytest import approx
from serving import HOSTILE, serve
from stand_ins import with_nvml
from studies import Store, by_place, epoch_files, has_note, profile_table, scale, write
from support import SITE, Trace, pick, run, script

GPU_HEADER = "sample_idx,utilization,power,local_rank,node_idx,num_global_gpus,strategy,probing_interval\n"


def test_times_are_pooled_and_related_to_each_strategys_smallest_size():
    store = Store()
    store.job(2, [14, 10, 12])
    store.job(8, [7, 3], name="first")
    store.job(8, [6, 2, 2], name="again")
    store.job(4, [9, 9], strategy="other")
    study = scale("mlruns", "--epoch-samples", 1100)
    assert pick(study["points"], "strategy", "workers", "jobs", "epochs", "epoch_time_s", "speedup", "efficiency") == [
        ("ddp", 2, 1, 3, 12, 1, 1),
        ("ddp", 8, 2, 5, 4, 3, 0.75),
        ("other", 4, 1, 2, 9, 1, 1),
    ]
    small, large, _ = study["points"]
    assert pick([small], "epoch_time_stddev_s", "epoch_time_min_s", "epoch_time_max_s") == [(2, 10, 14)]
    assert (small["steady_epoch_time_s"], small["samples_per_s"]) == (11, 100)
    assert large["steady_speedup"] == approx(11 / (7 / 3))
    assert pick(study["jobs"], "job", "epoch_time_s")[1:3] == [("again", approx(10 / 3)), ("first", 5)]
    assert has_note(study, "Repeats are pooled for ddp on 8")
    assert has_note(study, "averaged together differ for ddp on 8")
    assert has_note(study, "smallest jobs have different numbers")


def test_what_is_missing_is_null_and_explained():
    Store().job(1, [3, 2])
    study = scale("mlruns")
    missing = ("energy_wh", "energy_coverage", "gpu_utilization", "computation_fraction", "samples_per_s", "cost")
    assert pick(study["points"], *missing) == [(None,) * len(missing)]
    text = run("scale", "mlruns").stdout
    for what in ("GPU energy", "GPU utilisation", "computation fraction", "throughput", "cost", "forecast"):
        assert has_note(study, f"No {what}: ") and f"No {what}: " in text


def test_energy_follows_the_real_times_within_training_and_stands_for_all_workers():
    # 100 W for 2 s, a ramp, then 300 W for 14 s with few samples. What follows the last epoch does not count.
    power = [(2, 100), (3, 100), (4, 100), (6, 300), (20, 300), (21, 300), (60, 0), (60.5, "nan")]
    Store().job(4, [10, 10], power=power)
    study = scale("mlruns")
    joules = 200 + 400 + 4200
    [point] = study["points"]
    assert point["sampled_energy_wh"] == approx(joules / 3600, rel=1e-3)
    assert point["energy_wh"] == approx(4 * (joules / 18) * 10 / 3600, rel=1e-3)
    assert (point["energy_coverage"], point["sampled_workers"]) == (0.25, 1)
    assert has_note(study, "scaled up to all workers")


def test_an_estimate_counts_each_kernel_once():
    rows = [
        ("ProfilerStep*", 0),
        ("ProfilerStep*", 1000),
        ("DistributedDataParallel.forward", 700),
        ("aten::mm", 400),
        ("ampere_sgemm_128x64_tn", 400),
        ("aten::add_", 100),
        ("void at::native::add_kernel<4, float>(int, float)", 100),
        ("aten::copy_", 50),
        ("Memcpy HtoD (Pageable -> Device)", 50),
        ("record_param_comms", 125),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", 125),
    ]
    store = Store()
    store.job(1, [1], profile=profile_table(rows, workers=1.0))
    store.job(2, [1], profile=profile_table([("aten::mm", 0)], workers=2))
    store.job(4, [1], profile=profile_table(rows, workers=4)[:-9])
    study = scale("mlruns")
    found = pick(study["points"], "computation_fraction", "computation_vs_communication", "computation_basis")
    assert found == [(0.5, 0.8, "estimate"), (None, None, None), (None, None, None)]
    assert study["warnings"] == ["ddp-4/worker_0: its profile table is cut short or damaged at line 12; skipped"]


def test_weak_scaling_is_about_throughput():
    epoch_files({1: [10, 10], 2: [10, 10], 4: [12.5, 12.5]})
    assumed, told = scale("metrics"), scale("metrics", "--scaling", "weak", "--forecast", 4)
    assert pick(assumed["points"], "speedup") == [1, 1, 0.8] and has_note(assumed, "Strong scaling is assumed")
    assert pick(told["points"], "scaling", "speedup", "efficiency")[2] == ("weak", 3.2, 0.8)
    assert told["forecasts"][0]["epoch_time_low_s"] < 12.5 < told["forecasts"][0]["epoch_time_high_s"]


def test_the_best_size_depends_on_the_goal():
    store = Store()
    for workers, time, watts in [
        (1, 100, 400),
        (2, 45, 400),
        (4, 30, 200),
        (8, 20, 200),
        (16, 19.9, 200),
        (32, 30, 99),
    ]:
        store.job(workers, [time, time], power=[(1, watts), (time, watts)])
    store.job(64, [1])  # only a warm-up, which is no ground for advice
    study = scale("mlruns", "--price-per-hour", 3.6)
    assert pick(study["recommendations"], "goal", "workers") == [("time", 8), ("cost", 2), ("energy", 4)]
    assert study["recommendations"][1]["cost"] == study["points"][1]["cost"] == approx(0.09)
    assert "More than 16 make it slower" in study["strategies"][0]["verdict"]
    assert "cost" not in pick(scale("mlruns")["recommendations"], "goal")


def test_forecast_intervals_hold_most_curves_and_stay_useful():
    chance, truths = random.Random(9), {}
    for number in range(60):
        fixed, by_log = chance.uniform(0, 15), chance.choice([0, 0, chance.uniform(0, 2)])
        times = {n: (fixed + 100 / n + by_log * math.log2(n)) * chance.gauss(1, 0.02) for n in (1, 2, 4, 8, 16)}
        truths[f"s{number}"] = times.pop(16)
        epoch_files({size: [time] for size, time in times.items()}, strategy=f"s{number}")
    rows = scale("metrics", "--forecast", 16)["forecasts"]
    assert sum(row["epoch_time_low_s"] <= truths[row["strategy"]] <= row["epoch_time_high_s"] for row in rows) >= 57
    assert len(rows) == 60 and max(row["epoch_time_high_s"] / row["epoch_time_low_s"] for row in rows) < 2


def test_a_curve_that_turns_up_is_followed():
    epoch_files({n: [64 / n + n] for n in (1, 2, 4, 8, 16)})
    assert pick(scale("metrics")["forecasts"], "workers", "epoch_time_s") == [(32, approx(34)), (64, approx(65))]


def traces(workers, compute, exchange=0):
    for rank in range(workers):
        trace, length = Trace(pid=100 + rank, rank=rank, world_size=workers), 100 + compute + exchange
        for number in range(6):
            start = number * length
            trace.step(number, start, start + length).fetch(start, start + 100)
            trace.span("user_annotation", "DistributedDataParallel.forward", start + 100, start + 100 + compute)
            trace.op("aten::mm", start + 100, start + 100 + compute)
            if exchange:
                trace.span("user_annotation", "gloo:all_reduce", start + 100 + compute, start + length)
        trace.write(f"logs/{workers}/rank{rank}.json")


@pytest.mark.parametrize(("compute", "scaling", "speedup"), [(900, "weak", 1.6), (400, "strong", 4 / 3)])
def test_traces_are_compared_by_their_steps(compute, scaling, speedup):
    traces(1, 900)
    traces(2, compute, exchange=250)
    study = scale("logs")
    one, two = study["points"]
    assert (two["strategy"], two["epoch_time_s"], two["scaling"]) == ("torch-ddp", None, scaling)
    assert two["speedup"] == approx(speedup) and has_note(study, "inferred")
    told = scale("logs", "--epoch-samples", 1000, "--scaling", scaling)
    assert (
        has_note(told, "No throughput") and not has_note(told, "--epoch-samples") and has_note(told, "applied to steps")
    )
    assert (one["computation_fraction"], one["computation_basis"]) == (approx(0.9), "timeline")
    assert two["computation_vs_communication"] == approx(compute / (compute + 250))
    lost = dict(pick(study["losses"], "cause", "efficiency_lost"))
    assert lost["communication"] == approx(250 / (compute + 350))
    assert sum(lost.values()) == approx(1 - two["efficiency"])


def test_runs_are_chosen_named_and_served():
    for workers in (1, 2, 4):
        traces(workers, 900)
    write("logs/empty/idle.json", Trace().op("aten::mm", 0, 5).text())
    study = scale("logs", "--strategy", "mine")
    assert list(by_place(study["points"])) == [("mine", 1), ("mine", 2), ("mine", 4)]
    assert "no training steps, which need" in study["warnings"][0]
    chosen = scale("logs", "--run-names", ",".join(pick(study["jobs"], "job")[1:]), "--ranks", 0)
    assert pick(chosen["points"], "workers", "speedup") == [(2, 1), (4, approx(2))]
    with serve("logs") as server:
        assert len(server.ask("scaling")["points"]["rows"]) == 3


def test_a_recording_gives_its_strategy_and_the_power_of_its_own_gpu():
    job = script("""
        import time, stepscope
        for _ in range(12):
            with stepscope.step():
                time.sleep(0.03)
    """)
    env = with_nvml(CUDA_VISIBLE_DEVICES="0", PYTHONPATH=str(SITE))
    run("record", "-o", "runs/a", "--strategy", "by hand", "--interval-ms", 20, "--", sys.executable, job, env=env)
    found = scale("runs", "--strategy", "other")["points"]
    assert pick(found, "strategy", "gpu_power_w", "gpu_utilization", "energy_coverage", "energy_wh") == [
        ("by hand", approx(250.5), approx(0.4), 1, None)
    ]


def test_damage_costs_only_what_it_touches():
    store = Store()
    torn = store.job(1, [4, 2])
    with open(torn / "metrics/epoch_time_s", "a") as lines:
        lines.write("1760000009000 nan 2\nrubbish\n1760000010000 1")
    write(store.job(2, [1, 1]) / "meta.yaml", "run_id: 'unended\n")
    write(store.job(4, [1, 1]) / "params/global_world_size", "four")
    result = run("scale", "mlruns", "--format", "csv")
    assert pick(list(csv.DictReader(io.StringIO(result.stdout))), "workers", "epoch_time_s") == [("1", "3")]
    for part in ("epoch_time_s: 2 of its lines", "1 of its epoch times", "meta.yaml: line 2", "global_world_size"):
        assert part in result.stderr


def test_runs_that_are_not_workers_are_jobs_of_their_own():
    store = Store()
    sweep = store.run("sweep")
    for parent, workers in [(None, 1), (sweep, 2), (sweep, 4)]:
        params = {"strategy": "ddp", "global_world_size": workers}
        store.run(f"on-{workers}", parent, params, {"epoch_time_s": [(9, 8 / workers)]})
    assert pick(scale("mlruns")["jobs"], "job", "epoch_time_s") == [("on-1", 8), ("sweep/on-2", 4), ("sweep/on-4", 2)]


def test_a_store_is_found_by_path_uri_or_parent_and_counts_once():
    Store("my project/mllogs/mlflow", name='"caf\\xE9 \\"1\\"\\\n  \\ two"').job(1, [2])
    root = Path("my project/mllogs/mlflow").resolve()
    shutil.copytree(root, "copy")
    for places in ([root], [root.as_uri()], [root / "1"], ["my project"], [root, "copy"]):
        study = scale(*places)
        assert (study["experiment"], pick(study["points"], "jobs")) == ('café "1" two', [1])


def test_a_stray_store_hides_nothing():
    Store("stores/mllogs").job(1, [2])
    epoch_files({2: [2]}, "files/metrics")
    traces(4, 900)
    for folder, workers in [("stores", 1), ("files", 2), ("logs", 4)]:
        Store(f"{folder}/mlruns", "Default", 0)
        study = scale(folder)
        assert (pick(study["points"], "workers"), study["warnings"]) == ([workers], [])
    assert "it holds no run" in run("scale", "files/mlruns", status=2).stderr


def test_stores_that_lack_the_experiment_and_files_beside_them_are_named():
    Store("project/a", "other").job(2, [2])
    Store("project/b", "mine", 2).job(1, [2])
    epoch_files({4: [2]}, "project/metrics")
    study = scale("project", "--experiment", "mine")
    files, store = study["warnings"]
    assert pick(study["points"], "workers") == [1] and "epochtime_ddp_4N.csv" in files and "left out" in files
    assert store == "project/a: it has no experiment 'mine'; it has: other; skipped"
    assert "--experiment: mine, other" in run("scale", "project", status=2).stderr
    refusal = run("scale", "project", "--experiment", "third", status=2).stderr
    assert all(part in refusal for part in ("it has: other", "it has: mine", "none of the MLflow stores"))


@pytest.mark.parametrize("command", ["scale", "serve", "report"])
def test_another_database_is_refused_without_its_password(command):
    refusal = run(command, "postgresql+psycopg2://me:se cret@127.0.0.1:1/mlflow", status=2).stderr
    assert "postgresql+psycopg2://" in refusal and "cret" not in refusal and "No such file" not in refusal
    assert command == "report" or "mlflow server" in refusal


def test_a_second_set_of_workers_under_one_run_is_a_second_attempt():
    store = Store()
    job = store.run("job")
    for start, seconds in [(100, 4), (0, 8)]:
        for rank in range(2):
            metrics = {"epoch_time_s": [(start + seconds, seconds)], "gpu_power_W": [(start + 1, 50), (start + 3, 50)]}
            store.run(f"worker_{rank}", job, {"strategy": "ddp", "global_world_size": 2, "global_rank": rank}, metrics)
    found = pick(scale("mlruns")["jobs"], "job", "epoch_time_s", "sampled_workers")
    assert found == [("job/attempt 1", 8, 2), ("job/attempt 2", 4, 2)]


def test_nodes_become_workers_only_where_a_file_shows_how():
    epoch_files({1: [4], 2: [2]}, size="nodes")
    study = scale("metrics")
    assert pick(study["points"], "workers") == [1, 2] and "each node counts as one worker" in study["warnings"][0]
    rows = "".join(f"{i},50,100,{gpu},0,4,ddp,2\n" for i in range(3) for gpu in range(4))
    write("metrics/gpu-energy-data/ddp_4.csv", GPU_HEADER + rows)
    assert pick(scale("metrics")["points"], "workers", "energy_wh") == [(4, approx(1600 / 3600)), (8, None)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_csv_files_as_windows_saves_them(encoding):
    Path("times.csv").write_bytes(
        '"time","workers","name","epoch_id"\r\n2.5,2,é,0\r\n,,,\r\n3.5,2.0,é,1'.encode(encoding)
    )
    study = scale("times.csv")
    assert (pick(study["points"], "strategy", "workers", "epoch_time_s"), study["warnings"]) == ([("é", 2, 3)], [])


def test_names_stay_text_in_every_format():
    Store().job(1, [2], strategy=f"=\033[2J{HOSTILE}", name="job")
    shown = {form: run("scale", "mlruns", "--format", form).stdout for form in ("text", "csv", "markdown", "html")}
    assert not any("\033" in text for text in shown.values())
    assert shown["csv"].splitlines()[1].startswith("\"'=")
    assert "<img" not in MarkdownIt().render(shown["markdown"]) and "<img src=x" not in shown["html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the PATH"),
        (["nowhere"], "nowhere: No such file"),
        (["sqlite:///nowhere.db"], "nowhere.db: No such file"),
        (["sqlite:///notes.txt"], "notes.txt: it is not an MLflow store"),
        (["mlruns"], "choose one with --experiment: one, two"),
        (["mlruns", "--experiment", "three"], "no experiment 'three'; it has: one, two"),
        (["mlruns", "--experiment", "one", "--run-names", "ddp-7"], "did you mean 'ddp-1'"),
        (["mlruns/1", "--steps", "1:2"], "select from recorded runs"),
        (["mlruns/1", "--forecast", "0"], "--forecast takes"),
        (["mlruns/1", "--plot-file-suffix", ".svg"], "needs --plot-dir"),
        (["empty.csv"], "empty.csv: it has only its headings"),
        (["other.csv"], "other.csv: its first line is not"),
        (["metrics", "--experiment", "one"], "no MLflow store"),
        (["metrics/epoch-time/epochtime_ddp_1N.csv", "-o", "metrics/epoch-time/epochtime_ddp_1N.csv"], "inputs"),
    ],
)
def test_wrong_usage(arguments, message):
    Store(name="one").job(1, [2])
    Store(name="two", number=2).job(1, [2])
    epoch_files({1: [2]})
    write("notes.txt", "text")
    write("other.csv", "epoch,seconds\n1,2\n")
    write("empty.csv", "epoch_id;time;name;nodes\n")
    result = run("scale", *arguments, status=2)
    assert message in result.stderr and result.stdout == ""


def test_a_missing_extra_is_named():
    Store().job(1, [2])
    os.chmod(write("bare", f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n'), 0o755)
    result = run("scale", "mlruns", "--plot-dir", "plots", status=2, env={"STEPSCOPE_PYTHON": "./bare"})
    assert "matplotlib" in result.stderr and "pip install" in result.stderr and not Path("plots").exists()
