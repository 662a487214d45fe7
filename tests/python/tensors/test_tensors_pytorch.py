"""`record --tensors` and the Hook on PyTorch, read back by stepscope, smdebug and TensorBoard. See tensor_jobs.py."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import SITE, pick, report, run, run_python, script, show
from tensor_checks import read_with_smdebug, rows_of, train

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensors")
    return folder, json.loads(train(folder, "import tensor_jobs; tensor_jobs.run_all()", GLOO_SOCKET_IFNAME="lo"))


@pytest.fixture(scope="module")
def np():
    return pytest.importorskip("numpy")


def names_in(folder):
    return set(pick(show("tensors", folder), "name"))


def test_the_loss_is_saved_at_every_step_of_training_and_validation(jobs):
    folder, told = jobs[0] / "plain", jobs[1]["plain"]
    assert pick(rows_of(folder, "CrossEntropyLoss_output_0", "train"), "value") == told["losses"]
    assert pick(rows_of(folder, "CrossEntropyLoss_output_0", "eval"), "step", "mode_step", "value") == [
        (51 + step, step, loss) for step, loss in enumerate(told["held_out"])
    ]
    assert [name for name in names_in(folder) if "oss_output" in name] == ["CrossEntropyLoss_output_0"]
    assert not (folder / "tensors").exists()


def test_figures_are_those_of_the_weights_before_the_update_and_of_the_gradients(jobs, np):
    folder, told = jobs[0] / "plain", jobs[1]["plain"]
    weights, gradients = rows_of(folder, "Net_fc1.weight", "train"), rows_of(folder, "gradient/Net_fc2.weight")
    assert pick(weights, "mode_step") == pick(gradients, "mode_step") == [0, 5, 10, 20, 50]
    for row, x in ((weights[0], np.array(told["weight"])), (gradients[-1], np.array(told["gradient"]))):
        wanted = x.min(), x.max(), x.mean(), x.std(), abs(x).sum(), np.linalg.norm(x), (x == 0).mean(), 0
        found = pick([row], "min", "max", "mean", "std", "l1_norm", "l2_norm", "zero_share", "nonfinite_share")[0]
        assert found == pytest.approx(wanted, abs=1e-9)
    # The ReLU works in place, so its input is gone once it has run.
    assert rows_of(folder, "relu_input_0")[0]["min"] < 0 == rows_of(folder, "relu_output_0")[0]["min"]


def test_functions_are_losses_too_and_a_sum_has_another_name(jobs):
    folder, told = jobs[0] / "functions", jobs[1]["functions"]
    assert pick(rows_of(folder, "cross_entropy_loss_output_0"), "value") == told["losses"] + told["held_out"]
    assert pick(rows_of(folder, "cross_entropy_sum_loss_output_0"), "mode") == ["eval", "eval"]
    assert [len(rows_of(folder, f"CrossEntropyLoss{end}_output_0")) for end in ("", "_sum")] == [2, 2]
    assert rows_of(folder, "cross_entropy_loss_input_1")[0]["role"] == "labels"


def test_micro_batches_add_up_to_one_step(jobs):
    folder, told = jobs[0] / "accumulating", jobs[1]["accumulating"]
    assert rows_of(folder, "loss_output_0")[1]["value"] == pytest.approx(told["loss"])
    assert rows_of(folder, "gradient/Net_fc1.weight")[1]["l2_norm"] == pytest.approx(told["norm"])


def test_loss_scaling_is_undone_and_a_skipped_update_is_no_fault(jobs):
    folder, told = jobs[0] / "scaled", jobs[1]["scaled"]
    assert told[0][1] is None and told[-1][1] is not None
    assert pick(rows_of(folder, "loss_output_0"), "value") == [loss for loss, _ in told]
    wanted = [(step, pytest.approx(norm)) for step, (_, norm) in enumerate(told) if norm is not None]
    assert pick(rows_of(folder, "gradient/Net_fc2.weight"), "mode_step", "l2_norm") == wanted
    assert all(pick(show("tensors", folder), "finite"))


def test_the_first_step_whose_loss_is_not_finite_is_saved_whole_between_intervals(jobs):
    rows = [row for row in show("tensors", jobs[0] / "spoilt") if row["mode_step"] == 33]
    outputs = [row for row in rows if row["role"] == "layer_output"]
    assert pick(outputs, "layer", "finite")[:3] == [("fc1", True), ("norm", False), ("relu", False)]
    assert pick([row for row in rows if row["role"] == "weight"], "finite") == [True] * 3
    assert pick(rows_of(jobs[0] / "spoilt", "Net_fc1.weight"), "mode_step") == [0, 5, 10, 20, 33]
    finding = report(jobs[0] / "spoilt")["findings"][0]
    assert (finding["rule"], *pick([finding["evidence"]], "step", "layer")[0]) == ("ExplodingTensor", 33, "norm")


def test_a_nan_is_not_blamed_on_the_relu_that_overwrote_it(jobs):
    folder = jobs[0] / "overwritten"
    assert pick([report(folder)["findings"][0]["evidence"]], "step", "layer") == [(33, "norm")]
    assert pick(rows_of(folder, "norm_output_0")[-1:], "mode_step", "nonfinite_share", "min") == [(33, 1, None)]


def test_passes_that_no_backward_pass_follows_give_no_training_loss(jobs):
    folder = jobs[0] / "careless"
    assert pick(rows_of(folder, "CrossEntropyLoss_output_0"), "value") == pytest.approx(jobs[1]["careless"])
    others = [row for row in show("tensors", folder) if row["role"] == "loss" and "Loss_output_0" not in row["name"]]
    assert sorted(pick(others, "name", "mode_step")) == [("CrossEntropyLoss_output_1", 3), ("loss_output_0", 3)]


def test_a_backward_pass_in_eval_mode_gives_a_loss_only_if_an_update_follows(jobs):
    rows = [row for row in show("tensors", jobs[0] / "explained", "--limit", 0) if row["mode"] == "train"]
    losses = [row for row in rows if row["role"] == "loss"]
    assert pick(losses, "name", "mode_step") == [("CrossEntropyLoss_output_0", step) for step in range(5)]
    assert pick(losses, "value") == pytest.approx(jobs[1]["explained"])
    for name in ("gradient/Net_fc2.weight", "fc2_output_0"):
        assert [row["mode_step"] for row in rows if row["name"] == name] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_loss_that_its_divisor_spoils(jobs, reduction):
    folder = jobs[0] / f"divided-{reduction}"
    evidence = report(folder)["findings"][0]["evidence"]
    assert pick([evidence], "tensor", "step", "last_finite_step", "layer") == [("loss_output_0", 3, 2, None)]
    before = [row["value"] for row in rows_of(folder, "loss_output_0") if row["mode_step"] < 3]
    assert before == (jobs[1]["divided"]["sum"] if reduction == "sum" else [])


def test_only_the_first_call_of_a_closure_gives_the_loss(jobs):
    assert pick(rows_of(jobs[0] / "closures", "loss_output_0"), "value") == pytest.approx(jobs[1]["closures"])


def test_autograd_grad_before_an_update_gives_the_loss(jobs):
    assert pick(rows_of(jobs[0] / "differentiated", "loss_output_0"), "value") == jobs[1]["differentiated"]


def test_two_models_keep_their_names_losses_and_gradients_apart(jobs):
    folder = jobs[0] / "adversaries"
    assert {"0_output_0", "Sequential2_0_output_0", "loss_output_0", "loss_output_1"} <= names_in(folder)
    assert rows_of(folder, "gradient/Sequential2_0.weight")[-1]["l2_norm"] == pytest.approx(jobs[1]["adversaries"])


@pytest.mark.parametrize("job", ["compiled", "hidden"])
def test_a_compiled_model_has_weights_and_gradients_but_no_inner_activations(jobs, job):
    names = names_in(jobs[0] / job)
    assert {"Net_fc1.weight", "gradient/Net_fc1.weight"} <= names and "relu_output_0" not in names


@pytest.mark.parametrize("path", ["configured/tensors", "hooked"])
def test_smdebug_opens_what_debughookconfig_asked_for(jobs, np, path):
    trial, told = read_with_smdebug(jobs[0] / path), jobs[1]["configured"]
    tensors = trial["tensors"]
    assert list(tensors["Net_fc1.weight"]["TRAIN"]) == ["4", "8"]
    assert tensors["Net_fc1.weight"]["TRAIN"]["8"]["value"] == told["weight"]
    assert list(tensors["relu_output_0"]["GLOBAL"]) == ["0", "1", "3", "4", "8", "9", "10"]
    losses = tensors["CrossEntropyLoss_output_0"]
    assert losses["TRAIN"]["4"]["value"] == told["losses"][4]
    assert pick(losses["EVAL"].values(), "value") == told["held_out"]
    x, reduced = np.array(told["gradient"]), tensors["gradient/Net_fc2.weight"]["TRAIN"]["8"]
    assert pick([reduced], "abs_max", "l2", "std")[0] == pytest.approx((abs(x).max(), np.linalg.norm(x), x.std()))
    assert trial["collections"]["relus"] == ["relu_output_0"] and "Net_fc1.bias" not in tensors
    assert (jobs[0] / path / "training_job_end.ts").exists()
    own = rows_of(jobs[0] / path.split("/")[0], "Net_fc1.weight", "train")
    assert pick(own, "mode_step", "raw") == [(4, True), (8, True)]


def test_every_common_dtype_and_what_a_script_saves_by_hand(jobs):
    folder = jobs[0] / "by-hand"
    tensors, values = read_with_smdebug(folder)["tensors"], [[0, 1, 2], [3, 100, 5]]
    for dtype in ("float16", "float32", "float64", "int32", "int64", "uint8"):
        assert pick([tensors[dtype]["GLOBAL"]["2"]], "dtype", "value") == [(dtype, values)]
    assert tensors["bfloat16"]["GLOBAL"]["2"]["value"] == tensors['numpy "é"']["GLOBAL"]["2"]["value"] == values
    assert tensors["bool"]["GLOBAL"]["2"]["value"] == [[False, True, True], [True] * 3]
    assert tensors["complex128"]["GLOBAL"]["2"]["value"][1][1] == "(100+0j)"
    assert tensors["scalar/early"]["GLOBAL"]["0"]["value"] == [0.25]
    assert tensors["scalar/rate"]["GLOBAL"]["2"]["value"] == 0.5
    assert list(tensors["fc1_input_0"]["GLOBAL"]) == list(tensors["Net_output_0"]["GLOBAL"]) == ["1"]
    for dtype in ("int8", "int16"):
        assert pick(rows_of(folder, "unreadable " + dtype), "dtype", "max") == [(dtype, 100)]
    assert pick(show("spans", folder), "name", "duration_ns") == [("download", 250_000_000)]


def test_tensorboard_opens_scalars_and_histograms_and_accepts_every_checksum(jobs, np):
    text = """
        import glob, json, sys
        sys.modules["tensorflow"] = None  # TensorBoard's own reader then checks the records
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        events = EventAccumulator(sys.argv[1] + "/plain/tensorboard/train", {"histograms": 0}).Reload()
        first = events.Histograms("weights/Net_fc1.weight")[0].histogram_value
        raw = glob.glob(sys.argv[1] + "/by-hand/events/000000000001/*")[0]
        losses = [each.value for each in events.Scalars("CrossEntropyLoss_output_0")]
        print(json.dumps([losses, first.bucket, first.bucket_limit, len(list(RawEventFileLoader(raw).Load()))]))
    """
    losses, counts, limits, records = json.loads(run_python(text, jobs[0]).stdout)
    wanted_counts, edges = np.histogram(jobs[1]["plain"]["weight"], 32)
    assert losses == jobs[1]["plain"]["losses"]
    assert (counts, limits) == (wanted_counts.tolist(), pytest.approx(edges[1:]))
    index = json.loads(next((jobs[0] / "by-hand/index").glob("*/000000000001_*")).read_text())
    assert records == len(index["tensor_payload"]) > 20


def test_the_chosen_workers_save(jobs):
    for workers, ranks in (("all", [0, 1]), ("one", [0])):
        assert pick(rows_of(jobs[0] / workers, "Net_fc1.weight"), "rank") == ranks
        assert len(rows_of(jobs[0] / workers, "cross_entropy_loss_output_0")) == 3 * len(ranks)
    assert read_with_smdebug(jobs[0] / "all/tensors")["workers"] == ["worker_0", "worker_1"]


def test_saving_can_be_turned_on_while_the_job_runs(jobs):
    rows = show("tensors", jobs[0] / "reloaded")
    assert set(pick(rows, "role")) == {"bias", "loss"} and min(pick(rows, "mode_step")) >= 2


def test_raw_tensors_stop_at_their_part_of_max_disk_and_the_log_goes_on(jobs):
    folder = jobs[0] / "limited"
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 8_000_000 * 0.5
    raw = pick(rows_of(folder, "Linear_weight"), "raw")
    assert len(raw) == 20 and raw[0] and not raw[-1]
    assert any("--max-disk" in warning for warning in report(folder)["warnings"])


def test_sparse_lazy_and_bfloat16_tensors(jobs):
    assert rows_of(jobs[0] / "odd", "gradient/Sequential_0.weight")[0]["zero_share"] > 0.8
    assert pick(rows_of(jobs[0] / "odd", "Sequential_2.weight", "train"), "mode_step")[:1] == [1]
    assert rows_of(jobs[0] / "odd", "2_output_0")[0]["dtype"] == "bfloat16"


def test_the_command_needs_no_change_to_the_script_and_outlives_wrong_settings():
    text = """
        import os, torch
        model = torch.nn.Linear(2, 1)
        for _ in range(3):
            model(torch.ones(4, 2)).sum().backward()
        os._exit(0)
    """
    script('{"tensors": {"include_regex": "("}}', "config.json")
    result = run("record", "--tensors", "--config", "config.json", "-o", "run", "--", sys.executable, script(text))
    assert "include_regex has '(', which is no regular expression" in result.stderr
    assert pick(rows_of("run", "loss_output_0"), "mode_step") == [0, 1, 2]
    assert rows_of("run", "gradient/Linear_weight")[0]["mean"] == 4


def test_a_hook_works_inside_a_recording_and_its_trace_events_join_that():
    text = """
        import time, torch
        from stepscope.compat.smdebug import pytorch as smd
        model, hook = torch.nn.Linear(2, 1), smd.Hook("trial", include_collections=["gradients"])
        hook.register_module(model)
        for _ in range(3):
            model(torch.ones(4, 2)).sum().backward()
        hook.record_trace_events(time.time() - 0.001, op_name="download", duration=0.001)
    """
    run("record", "--tensors", "-o", "run", "--", sys.executable, script(text), env={"PYTHONPATH": str(SITE)})
    assert (
        rows_of("trial", "gradient/Linear_weight")[0]["mean"]
        == rows_of("run", "gradient/Linear_weight")[0]["mean"]
        == 4
    )
    assert Path("trial/training_job_end.ts").exists()
    assert ("download", 1_000_000) in pick(show("spans", "run"), "name", "duration_ns")


def test_a_changed_byte_in_a_raw_tensor_is_noticed(jobs):
    shutil.copytree(jobs[0] / "hooked", "damaged")
    path = Path("damaged/events/000000000004/000000000004_worker_0.tfevents")
    content = bytearray(path.read_bytes())
    content[content.index(b"Net_fc1.weight") + 150] ^= 1
    path.write_bytes(content)
    assert pick(rows_of("damaged", "Net_fc1.weight", "train"), "mode_step") == [8]
    assert report("damaged")["warnings"]
