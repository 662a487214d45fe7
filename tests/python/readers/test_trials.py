"""Reading trials of tensors."""

import json
import os
import random
import shutil

import numpy as np
import pytest
from support import pick, report, run, show, sql
from trials import DTYPES, Trial, real_job

LOSS = "CrossEntropyLoss_output_0"


def three_tensors(steps=3, **options):
    trial = Trial(**options)
    for step in range(steps):
        trial.save(step, {name: np.arange(50, dtype="float32") + step for name in "abc"})
    return trial


def saved(path="trial"):
    result = run("show", "tensors", path, "--format", "json")
    return [f"{row['name']}{row['step']}" for row in json.loads(result.stdout)], result.stderr


def change(path, at, replacement):
    content = path.read_bytes()
    path.write_bytes(content[:at] + replacement + content[at + len(replacement) :])


def test_a_real_trial_reads_as_in_smdebug():
    wanted = json.loads((real_job().parent / "expected.json").read_text())["pt-cprofile"]["trial"]
    rows = show("tensors", real_job() / "debug-output")
    assert {row["name"] for row in rows} == set(wanted["tensors"])
    for mode in ("TRAIN", "EVAL"):
        assert sorted({row["mode_step"] for row in rows if row["mode"] == mode.lower()}) == wanted["steps"][mode]
    for name, tensor in wanted["tensors"].items():
        own = [row for row in rows if row["name"] == name]
        last, value, reductions = own[-1], tensor["last_value"], tensor["last_reductions"]
        assert pick(own, "step") == tensor["global_steps"]
        assert last["collections"] == next((key for key, names in wanted["collections"].items() if name in names), None)
        assert last["raw"] == ("raises" not in value)
        if last["raw"]:
            assert (last["dtype"], json.loads(last["shape"])) == (value["dtype"], value["shape"])
            assert last["value"] == (value["first"] if last["elements"] == 1 else None)
        else:
            assert pick([last], "mean", "l2_norm", "abs_max") == pick([reductions], "mean", "l2", "abs_max")
            assert (last["min"], last["zero_share"], last["finite"]) == (None, None, None)


def test_a_real_trial_is_healthy_and_has_no_budget():
    result = report(real_job() / "debug-output")
    assert (result["findings"], result["budget"], result["job"]["status"]) == ([], {}, "finished")
    assert "No fault found in the saved tensors" in run("report", real_job() / "debug-output").stdout


def test_a_jobs_tensors_join_its_profile():
    assert len(show("runs", real_job())) == 1
    assert show("budget", real_job()) == show("budget", real_job() / "profiler-output")
    # Each loss was saved during the step that has its number.
    query = f"""select t.mode_step, s.step from tensors t join steps s on t.time_ns >= s.start_ns
                and t.time_ns < s.start_ns + s.duration_ns where t.name = '{LOSS}' and t.mode = 'train'"""
    assert sql(query, real_job()) == [(step, step) for step in range(0, 500, 40)]


def test_a_trial_may_share_its_folder_with_the_profile():
    shutil.copytree(real_job() / "debug-output", "job")
    shutil.copytree(real_job() / "profiler-output", "job", dirs_exist_ok=True)
    assert len(show("tensors", "job", "--by", "name")) == 11
    assert show("steps", "job")


@pytest.mark.parametrize("has_checksums", [True, False])
def test_figures_of_every_dtype_are_numpys(has_checksums):
    draw = np.random.default_rng(1)
    arrays = {name: (draw.random((3, 700)) * 100).astype(name) for name in DTYPES if name != "bfloat16"}
    arrays["int8"] -= 50
    arrays["float16"][0, :3] = [6e-8, -65504, 0]
    arrays["complex64"] += 1j
    arrays["far_from_zero"] = 1e9 + draw.random((3, 700))
    halves = draw.normal(size=(3, 700)).astype("float32").view("uint32") >> 16
    stored = {**arrays, "bfloat16": ("bfloat16", (3, 700), halves.astype("uint16").tobytes())}
    Trial(has_checksums=has_checksums).save(0, stored).end()
    arrays["bfloat16"] = (halves << 16).view("float32")
    rows = show("tensors", "trial")
    assert pick(rows, "dtype") == [name if name in DTYPES else "float64" for name in stored]
    for row in rows:
        values = arrays[row["name"]]
        values = np.abs(values.astype(complex)) if values.dtype.kind == "c" else values.astype(float)
        wanted = {
            "min": values.min(),
            "max": values.max(),
            "mean": values.mean(),
            "std": values.std(),
            "elements": 2100,
        }
        wanted.update(l1_norm=abs(values).sum(), l2_norm=np.linalg.norm(values), zero_share=(values == 0).mean())
        assert {key: row[key] for key in wanted} == pytest.approx(wanted, rel=1e-6), row["name"]


def test_histograms_and_updates():
    weights = np.random.default_rng(2).normal(size=(2, 40, 30))
    Trial().save(0, {"Net_fc.weight": weights[0]}).save(5, {"Net_fc.weight": weights[1]}).end()
    counts, edges = np.histogram(weights[1], 32)
    bins = show("tensors", "trial", "--by", "bin", "--steps", "5:")
    assert pick(bins, "share") == pytest.approx(counts / 1200)
    assert [*pick(bins, "low"), bins[-1]["high"]] == pytest.approx(edges)
    ratio = np.linalg.norm(weights[1] - weights[0]) / np.linalg.norm(weights[1])
    assert sql("select layer, update_ratio from tensors", "trial") == [("fc", None), ("fc", pytest.approx(ratio))]
    assert sql("select step, round(sum(share), 6) from tensors_by_bin group by step", "trial") == [(0, 1), (5, 1)]


def test_tensors_without_figures():
    tensors = {"partly": np.array([1, np.nan, 3, -np.inf]), "nan": np.array(np.nan), "empty": np.zeros((0, 3))}
    tensors.update({'wörds "x"': ["a", "b"], "smdebug/reductions/mean/reduced": np.array(np.nan)})
    Trial().save(0, tensors, shapes={"outline": [2, 5]}).end()
    assert pick(show("tensors", "trial"), "name", "elements", "mean", "nonfinite_share", "finite") == [
        ("partly", 4, 2, 0.5, False),
        ("nan", 1, None, 1, False),
        ("empty", 0, None, None, None),
        ('wörds "x"', 2, None, None, None),
        ("reduced", None, None, None, False),
        ("outline", 10, None, None, None),
    ]


def test_names_give_roles_and_layers():
    roles = {
        "Net_block.fc_1.weight": ("weight", "block.fc_1"),
        "gradient/Net_block.fc_1.bias": ("gradient", "block.fc_1"),
        "weight_net_output_0": ("layer_output", "weight_net"),
        "Net_input_0": ("model_input", "Net"),
        "NLLLoss_input_1": ("labels", "NLLLoss"),
        "NLLLoss_output_0": ("loss", "NLLLoss"),
        "scalar/weight_decay": ("scalar", None),
        "own_objective": ("loss", None),
    }
    keras = {"dense/weights/dense/kernel:0": ("weight", "dense"), "dense/outputs": ("layer_output", "dense")}
    for folder, wanted in {"pytorch": roles, "keras": keras}.items():
        Trial(folder, collections={"losses": ["own_objective"]}).save(0, dict.fromkeys(wanted, np.ones(2))).end()
        assert {row["name"]: (row["role"], row["layer"]) for row in show("tensors", folder)} == wanted


@pytest.mark.parametrize(
    ("at", "problem"), [(2, "has a damaged header"), (9, "has a damaged header"), (150, "has a wrong checksum")]
)
def test_a_damaged_record_is_skipped(at, problem):
    trial = three_tensors().end()
    change(trial.events(1), trial.events(1).stat().st_size // 3 + at, b"\xaa\x55")
    rows, warnings = saved()
    assert rows == ["a0", "b0", "c0", "a1", "c1", "a2", "b2", "c2"]
    assert f"a record of b in 000000000001_worker_0.tfevents that {problem}" in warnings
    shutil.rmtree("trial/index")
    assert saved()[0] == rows


def test_lost_and_damaged_files():
    trial = three_tensors(5).end()
    os.truncate(trial.events(0), trial.events(0).stat().st_size - 5)
    trial.events(1).unlink()
    os.truncate(trial.index(2), 150)
    trial.index(3).unlink()
    trial.put("collections/000000000/worker_0_collections.json", b"{")
    rows, warnings = saved()
    assert rows == ["a0", "b0", "a2", "b2", "c2", "a3", "b3", "c3", "a4", "b4", "c4"]
    for words in ("is cut short", "1_worker_0.tfevents, which cannot be read", "2_worker_0.json, which is damaged"):
        assert words in warnings
    assert "collections.json, which is damaged" in warnings


def test_records_that_contradict_themselves():
    tensors = {"short": ("float32", (3,), b"1234"), "vast": ("int8", (2**40, 2**40), b""), "odd": (21, (), b"1")}
    trial = Trial().save(0, {**tensors, "good": np.ones(1)}).save(1, {"far": np.ones(1)}).end()
    trial.index(1).write_text(trial.index(1).read_text().replace('"length": ', '"length": 9999999999999'))
    rows, warnings = saved()
    assert rows == ["good0"]
    assert len(warnings.splitlines()) == 4


def test_random_damage_never_breaks_reading():
    trial, draw = three_tensors(40, has_checksums=False).end(), random.Random(3)
    for step in range(1, 40):
        path = draw.choice([trial.events(step), trial.events(step), trial.index(step)])
        for _ in range(3):
            change(path, draw.randrange(min(path.stat().st_size, 90)), draw.randbytes(1))
    assert saved()[0][:3] == ["a0", "b0", "c0"]
    assert len(report("trial")["warnings"]) == 9


def test_a_step_is_complete_when_all_workers_have_written_it():
    trial = Trial(workers=3)
    for worker, steps in {0: [0, 1, 2], 1: [0, 1], 10: [0]}.items():
        for step in steps:
            trial.save(step, {LOSS: np.array(1.0)}, f"worker_{worker}")
    query = "select step, group_concat(rank), min(complete), max(complete) from tensors group by step"
    assert sql(query, "trial") == [(0, "0,1,10", 1, 1), (1, "0,1", 0, 0), (2, "0", 0, 0)]
    assert pick(show("tensors", "trial", "--ranks", "1", "--steps", "1:9"), "rank", "step") == [(1, 1)]
    Trial("lonely", workers=2).save(0, {LOSS: np.array(1.0)})
    assert pick(show("tensors", "lonely"), "complete") == [False]


def test_a_trial_that_is_still_being_written():
    trial = Trial()
    assert (saved()[0], report("trial")["job"]["status"]) == ([], "running")
    three_tensors(2)
    trial.index(1).rename(f"{trial.index(1)}.tmp")
    os.truncate(trial.events(1), 100)
    assert saved() == (["a0", "b0", "c0"], "")
    three_tensors(2).end()
    assert (len(saved()[0]), report("trial")["job"]["status"]) == (6, "finished")


def test_the_unfinished_file_of_a_worker_that_lags_does_not_complete_its_step():
    trial = Trial(workers=2)
    for step, worker in [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1)]:
        trial.save(step, {LOSS: np.array(1.0)}, f"worker_{worker}")
    trial.index(1, "worker_1").unlink()
    os.truncate(trial.events(1, "worker_1"), 20)
    assert sql("select step, count(*), max(complete) from tensors group by step", "trial") == [
        (0, 2, 1),
        (1, 1, 0),
        (2, 1, 0),
    ]
    assert saved()[1] == ""


def test_a_trial_is_known_by_its_content():
    trial = three_tensors(folder="deep/down/anything")
    shutil.rmtree(trial.folder / "collections")
    shutil.rmtree(trial.folder / "index")
    assert pick(show("runs", "deep"), "run", "format") == [("down/anything", "smdebug")]
    for step in range(3):
        trial.events(step).write_text("something else altogether")
    assert "no run and no trace" in run("show", "runs", "deep", status=2).stderr
