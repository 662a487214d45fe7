"""`stepscope scale` on stores that MLflow wrote, against itwinai's results and figures worked out apart from both."""

import csv
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from pytest import approx
from studies import by_place, corpus_file, epoch_files, has_note, scale, to_twelve_digits, unpack_corpus
from support import pick, run

STORES = ["file-store/mlruns", "sqlite-store/mlflow.db"]


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return unpack_corpus(tmp_path_factory.mktemp("studies"))


def expected():
    return json.loads(corpus_file("expected.json").read_text())


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("store", STORES)
def test_every_case(studies, store):
    before = listing(studies)
    for case in expected()["cases"]:
        arguments = [
            studies / store,
            "--experiment",
            case["experiment"],
            "--run-names",
            ",".join(case["run_names"] or []),
        ]
        if "recomputed" not in case:
            assert "edge-cases, mixed-interval, scaling-study" in run("scale", *arguments, status=2).stderr
            continue
        points = by_place(scale(*arguments)["points"])
        assert points.keys() == by_place(case["recomputed"]).keys()
        for row in case["itwinai"]["epoch_time_report"]["rows"]:
            assert points[row["strategy"], row["global_world_size"]]["epoch_time_s"] == approx(row["avg_epoch_time"])
        for place, row in by_place(case["recomputed"]).items():
            point = points[place]
            assert (point["jobs"], point["epochs"]) == (row["jobs"], row["epochs"])
            assert point["steady_epoch_time_s"] == approx(row["avg_epoch_time_without_first"])
            assert point["sampled_energy_wh"] == approx(row.get("energy_wh_trapezoid"))
            if "power_samples" in row:
                assert point["gpu_utilization"] == approx(row["utilization_plain_mean"] / 100)
                assert point["energy_coverage"] == row["worker_runs"] / row["jobs"] / row["workers"]
                # The sampler misses each job's first 5 s, which its epochs include.
                sampled = 1 - 5.5 * row["jobs"] / (row["epochs"] * point["epoch_time_s"])
                whole = row["energy_wh_trapezoid"] / point["energy_coverage"] / sampled
                assert point["energy_wh"] == approx(whole / row["epochs"], rel=0.04)
    assert listing(studies) == before


def test_the_edge_cases_are_told_and_both_stores_agree(studies):
    study, other = (scale(studies / store, "--experiment", "edge-cases") for store in STORES)
    assert to_twelve_digits(study) == to_twelve_digits(other)
    assert [warning.split(":")[0] for warning in sorted(study["warnings"])] == [
        "ddp-2-repeat/worker_1",
        "deepspeed-2-slow-logging/worker_1",
        "no-children",
    ]
    points = by_place(study["points"])
    assert [place for place, point in points.items() if point["computation_fraction"] is None] == [("deepspeed", 4)]
    assert points["ray-torch-ddp", 2]["trials"] == 2 and "ddp-2-deleted" not in pick(study["jobs"], "job")
    assert has_note(study, "trials are pooled for ray-torch-ddp") and has_note(
        study, "did not finish normally for deepspeed on 4"
    )
    assert "does not pay" not in study["strategies"][0]["verdict"]
    assert has_note(
        scale(studies / STORES[1], "--experiment", "system-metrics-only"), "No GPU energy", "system metrics"
    )


def test_communication_is_seen_without_annotations(studies):
    """itwinai gives Horovod 100% at every size."""
    points = scale(f"sqlite:///{studies / STORES[1]}", "--experiment", "scaling-study")["points"]
    shares = [point["computation_vs_communication"] for point in points if point["strategy"] == "horovod"]
    assert shares[0] == 1 and shares == sorted(shares, reverse=True) and shares[-1] < 0.8


def test_a_database_with_a_write_ahead_log_or_damage(studies):
    shutil.copy(studies / STORES[1], "odd?#%.db")
    database = sqlite3.connect("odd?#%.db")
    database.execute("pragma journal_mode = wal")
    database.execute("update metrics set value = 7 where key = 'epoch_time_s'")
    database.commit()
    arguments = ["odd?#%.db", "--experiment", "mixed-interval"]
    assert pick(scale(*arguments)["points"], "epoch_time_s") == [7]
    database.close()
    before = listing(".")
    assert pick(scale(*arguments)["points"], "epoch_time_s") == [7] and listing(".") == before
    Path("cut.db").write_bytes((studies / STORES[1]).read_bytes()[:300_000])
    assert "cut.db: database disk image is malformed" in run("scale", "cut.db", status=2).stderr


def test_csv_folders(studies):
    theirs = expected()["csv_folders"]["itwinai"]
    study = scale(studies / "scalability-metrics")
    points = by_place(study["points"])
    assert len(points) == 4 and study["warnings"] == []
    for row in theirs["epoch_time_report"]["rows"]:
        assert points[row["name"], 4 * row["nodes"]]["epoch_time_s"] == approx(row["avg_epoch_time"])
    for row in theirs["gpu_data_report"]["rows"]:
        point = points[row["strategy"], row["num_global_gpus"]]
        assert point["gpu_utilization"] == approx(row["utilization"] / 100)
        assert point["sampled_energy_wh"] == approx(row["total_energy_wh"], rel=0.05)
        assert point["energy_coverage"] == 1 and point["computation_basis"] == "estimate"
    shutil.copytree(studies / "scalability-metrics", "copy", ignore=shutil.ignore_patterns("gpu-energy-data"))
    assert list(by_place(scale("copy", "--run-names", "deepspeed-run")["points"])) == [
        ("deepspeed", 4),
        ("deepspeed", 8),
    ]


@pytest.mark.parametrize("left_out", [4, 8, 16, 32])
def test_a_published_size_is_forecast_from_the_others(left_out):
    truths = {}
    for row in csv.DictReader(corpus_file("published.csv").read_text().splitlines()):
        name, workers, time = (
            f"{row['workload']}-{row['strategy']}",
            int(row["workers"]),
            float(row["avg_epoch_time_s"]),
        )
        if workers == left_out:
            truths[name] = time
        else:
            epoch_files({workers: [time]}, strategy=name)
    forecasts = scale("metrics", "--forecast", left_out)["forecasts"]
    assert len(forecasts) == len(truths) == 6
    for row in forecasts:
        assert (
            row["epoch_time_low_s"] < truths[row["strategy"]] < row["epoch_time_high_s"] < 1.6 * row["epoch_time_low_s"]
        )
        assert row["epoch_time_s"] == approx(truths[row["strategy"]], rel=0.1)
