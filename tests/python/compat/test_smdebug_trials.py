"""smdebug's trials, tensors and custom rules."""

import hashlib
import json
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import stepscope
from aws_server import refusal
from stepscope.compat.smdebug import exceptions, modes
from stepscope.compat.smdebug.analysis.utils import no_refresh
from stepscope.compat.smdebug.core.tensor import StepState
from stepscope.compat.smdebug.rules import Rule, invoke_rule
from stepscope.compat.smdebug.trials import S3Trial, create_trial
from support import EXECUTABLE, pick, record, script, show
from test_sagemaker_corpus import answers
from trials import DTYPES, Trial, real_job

pytestmark = pytest.mark.filterwarnings("error::stepscope.ReadWarning")

PATIENCE = 120


def counting(steps, **options):
    trial = Trial(has_checksums=False, **options)
    for step in steps:
        trial.save(step, {"loss": np.array(step, np.float32), "w": np.full((2, 2), step, np.int64)})
    return trial


def numbers(values):
    return {key: value.item() for key, value in values.items()}


@pytest.mark.parametrize("folder", ["debug-output", ""])
def test_a_real_trial_gives_smdebugs_answers(folder):
    trial, wanted = create_trial(real_job() / folder), answers("pt-cprofile")["trial"]
    assert trial.workers() == wanted["workers"] and trial.loaded_all_steps
    assert {mode.name: trial.steps(mode) for mode in [modes.GLOBAL, *trial.modes()]} == wanted["steps"]
    assert {name: trial.tensor_names(collection=name) for name in trial.collections()} == wanted["collections"]
    assert trial.tensor_names() == sorted(wanted["tensors"])
    for name, expected in wanted["tensors"].items():
        tensor, last = trial.tensor(name), expected["global_steps"][-1]
        assert tensor.steps() == expected["global_steps"]
        found = {"abs_" * is_abs + op: value for (op, is_abs), value in tensor.reduction_values(last).items()}
        assert numbers(found) == {op: float(value) for op, value in expected["last_reductions"].items()}
        if "raises" in expected["last_value"]:
            with pytest.raises(getattr(exceptions, expected["last_value"]["raises"]), match="its reductions were"):
                tensor.value(last)
            assert tensor.reduction_value(last, "max", abs=True) == found["abs_max"]
            continue
        for value in (tensor.value(last), tensor.values()[last], tensor.value(*trial.mode_modestep(last)[::-1])):
            described = {"dtype": value.dtype.name, "shape": list(value.shape), "first": value.flat[0].item()}
            described["sha256_of_bytes"] = hashlib.sha256(value.tobytes()).hexdigest()
            assert described == {**expected["last_value"], "first": float(expected["last_value"]["first"])}
    assert trial.collection("weights").save_config.get_save_config(modes.TRAIN).save_interval == 100
    assert trial.collection("gradients").reduction_config.norms == ["l2"]


def test_every_dtype_comes_back_as_it_was_written():
    arrays = {name: np.arange(-3, 3).astype(name).reshape(2, 3) for name in DTYPES if name != "bfloat16"}
    arrays.update(scalar=np.array(1.5), empty=np.zeros((0, 4), np.float32))
    halves = ("bfloat16", (2,), bytes([0xC0, 0x3F, 0x80, 0xFF]))
    Trial().save(0, {**arrays, "halves": halves, "words": ["a", 'é"\n', ""]}).end()
    trial = create_trial("trial")
    arrays.update(halves=np.array([1.5, -np.inf], np.float32), words=np.array(["a", 'é"\n', ""]))
    for name, array in arrays.items():
        value = trial.tensor(name).value(0)
        assert type(value) is np.ndarray and value.flags.writeable and trial.tensor(name).shape(0) == array.shape
        assert (value.dtype, value.shape, value.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_a_long_history_is_the_same_in_any_order():
    written = counting(range(0, 1800, 3)).save(1801, {"w": np.ones(5)})
    for step in (1802, 1803, 1804):
        written.save(step, {"w": np.full(30_000, step)})
    written.end()
    weight = create_trial("trial").tensor("w")
    wanted = {step: [[step] * 2] * 2 for step in range(0, 1800, 3)}
    wanted.update({1801: [1] * 5, **{step: [step] * 30_000 for step in (1802, 1803, 1804)}})
    assert {step: value.tolist() for step, value in weight.values().items()} == wanted
    steps = weight.steps()
    for step in [*steps, *steps, *steps[::-7], *steps[::5], *np.array(steps[:9])]:
        value = weight.value(step)
        assert value.tolist() == wanted[step]
        value += 1
    assert create_trial("trial", range_steps=(4, 12)).steps() == [6, 9]
    assert pickle.loads(pickle.dumps(weight)).value(9).sum() == 36


def test_modes_names_and_what_is_missing():
    written = Trial(collections={"inputs": ["model_input_10", "model_input_2"]})
    written.save(0, {"loss": np.array(4.0)}, shapes={"big": [7, 9]})
    data = {"model_input_10": np.array(10), "model_input_2": np.array(2), "labels_0": np.array(1)}
    written.save(5, {"loss": np.array(3.0), "predictions": np.array(0), **data}, mode="EVAL", mode_step=0)
    written.save(9, {"loss": np.array(2.0)}, mode_step=8).end()
    trial = create_trial(" trial ")
    loss = trial.tensor("loss")
    assert (trial.name, trial.modes()) == ("trial", [modes.TRAIN, modes.EVAL])
    assert (trial.mode(5), trial.mode_step(9), trial.mode_modestep(1)) == (modes.EVAL, 8, (None, None))
    assert (trial.global_step(modes.TRAIN, 8), trial.global_step(modes.EVAL, 1)) == (9, None)
    assert numbers(loss.values(modes.TRAIN)) == {0: 4, 8: 2} and loss.value(0, modes.EVAL) == 3
    assert (loss.prev_steps(8), loss.prev_steps(9, 2), loss.prev_steps(8, 5, modes.TRAIN)) == ([0, 5], [5, 9], [0, 8])
    assert trial.tensor_names(mode=modes.TRAIN) == trial.tensor_names(step=0) == ["big", "loss"]
    assert trial.tensor_names(step=0, mode=modes.EVAL, regex=["^l", "big"]) == ["labels_0", "loss"]
    assert trial.tensor_names(mode=modes.PREDICT) == trial.tensor_names(step=3, mode=modes.EVAL) == []
    assert [each(0, modes.EVAL) for each in (trial.inputs, trial.labels, trial.predictions)] == [[2, 10], [1], [0]]
    assert trial.tensor("big").shape(0) == (7, 9) and not trial.has_tensor("nothing")
    for error, attempt in [
        (exceptions.TensorUnavailable, lambda: trial.tensor("nothing")),
        (exceptions.TensorUnavailableForStep, lambda: trial.tensor("big").value(0)),
        (exceptions.TensorUnavailableForStep, lambda: trial.tensor("big").values()),
        (exceptions.TensorUnavailableForStep, lambda: trial.tensor("big").shape(5)),
        (exceptions.TensorUnavailableForStep, lambda: trial.tensor("big").reduction_value(0, "max")),
        (exceptions.StepUnavailable, lambda: loss.value(1)),
        (exceptions.StepUnavailable, lambda: loss.value(10)),
        (exceptions.StepUnavailable, lambda: trial.wait_for_steps([0, 1])),
        (exceptions.NoMoreData, lambda: trial.wait_for_steps([1], modes.EVAL)),
        (exceptions.InvalidWorker, lambda: loss.value(0, worker="worker_1")),
        (ValueError, lambda: loss.reduction_value(0, "median")),
        (ValueError, lambda: trial.tensor_names(regex="l", collection="inputs")),
        (ValueError, lambda: create_trial("trial", range_steps=(5, 5))),
    ]:
        with pytest.raises(error):
            attempt()


def test_reductions_are_stored_or_else_computed_over_all_elements():
    cube = np.arange(-4, 4, dtype=np.float32).reshape(2, 2, 2)
    stored = {"smdebug/reductions/abs_max/w": np.array(99.0), "smdebug/reductions/l2/g": np.array(7.0)}
    Trial().save(0, {"w": cube, **stored}).end()
    trial = create_trial("trial")
    weight = trial.tensor("w")
    wanted = {"min": -4, "max": 3, "mean": -0.5, "sum": -4, "prod": 0, "variance": 5.25, "l1": 16}
    wanted.update(std=math.sqrt(5.25), l2=math.sqrt(44))
    assert {name: weight.reduction_value(0, name) for name in wanted} == pytest.approx(wanted)
    assert [weight.reduction_value(0, name, abs=True) for name in ("max", "mean")] == [99, 2]
    assert trial.tensor_names() == ["g", "w"] and trial.tensor("g").reduction_values(0) == {("l2", False): 7}
    with pytest.raises(exceptions.ShapeUnavailableForStep):
        trial.tensor("g").shape(0)


def test_a_step_is_complete_when_all_workers_have_written_it_or_a_later_one():
    written = Trial(workers=2)

    def save(step, worker):
        written.save(step, {"loss": np.array(10.0 * step + worker)}, f"worker_{worker}", mode_step=step // 2)

    save(0, 1)
    trial = create_trial("trial")
    loss = trial.tensor("loss")
    assert (trial.steps(), loss.steps(), trial.steps(show_incomplete_steps=True)) == ([], [], [0])
    assert trial.has_passed_step(0) is StepState.NOT_YET_AVAILABLE and loss.value(0) == 1
    with pytest.raises(exceptions.StepNotYetAvailable):
        loss.value(0, worker="worker_0")
    save(0, 0), save(2, 0)
    assert (trial.steps(), loss.steps(modes.TRAIN), loss.workers(0)) == ([0], [0], ["worker_0", "worker_1"])
    assert (loss.value(0), loss.value(0, worker="worker_1")) == (0, 1)
    assert trial.has_passed_step(1) is StepState.NOT_YET_AVAILABLE
    save(4, 0), save(4, 1), save(6, 1)
    with no_refresh(trial):
        assert trial.steps() == [0]
    assert trial.steps() == [0, 2, 4] and trial.has_passed_step(1) is StepState.UNAVAILABLE
    assert not trial.loaded_all_steps and create_trial("trial", range_steps=(None, 3)).loaded_all_steps
    written.end()
    assert numbers(loss.values()) == {0: 0, 2: 20, 4: 40, 6: 61} and trial.loaded_all_steps
    assert numbers(loss.values(worker="worker_1")) == {0: 1, 4: 41, 6: 61}


def test_tensorflows_workers_are_named_after_devices():
    written = Trial().save(0, {"w": np.array(1)}, "_replica-0_task-0_device-GPU-1").end()
    device = "/replica:0/task:0/device:GPU:1"
    weight = create_trial(written.folder).tensor("w")
    assert device in weight.trial.workers() and weight.workers(0) == [device] and weight.value(0, worker=device) == 1


def test_damage_is_skipped_with_a_warning():
    written = Trial()
    for step in range(6):
        written.save(step, {"a": np.array([step]), "b": np.array([step])})
    written.events(1).write_bytes(written.events(1).read_bytes()[:-6] + b"\xaa" * 6)
    written.events(2).unlink()
    os.truncate(written.index(3), 50)
    written.end().put("collections/000000000/worker_0_collections.json", b"{")
    with pytest.warns(stepscope.ReadWarning) as caught:
        trial = create_trial("trial")
        assert list(trial.tensor("b").values()) == [0, 3, 4, 5] and trial.collections() == {}
    told = "\n".join(str(warning.message) for warning in caught)
    for words in ("1_worker_0.tfevents: the record of b has a wrong checksum", "2_worker_0.tfevents: No such file"):
        assert words in told
    assert "3_worker_0.json, which is damaged" in told and {warning.filename for warning in caught} == {__file__}
    assert [trial.tensor("a").value(step) for step in (0, 1)] == [0, 1]
    with pytest.warns(stepscope.ReadWarning, match="No such file"), pytest.raises(exceptions.TensorUnavailableForStep):
        trial.tensor("a").value(2)


def test_waits_end():
    with pytest.raises(TimeoutError, match="trial: No such file"):
        create_trial("trial", timeout=0)
    counting([0])
    with pytest.raises(TimeoutError, match="has not reached step 1 "):
        create_trial("trial", timeout=0.1).wait_for_steps([1])
    counting([0], folder="other")
    with pytest.raises(stepscope.ReadError, match="several trials"):
        create_trial(".")
    Path("ended").mkdir()
    Path("ended/training_job_end.ts").touch()
    with pytest.raises(exceptions.MissingCollectionFiles):
        create_trial("ended")
    record("pass")
    with pytest.raises(exceptions.SMDebugError, match="record --tensors"):
        create_trial("run")


class LossAbove(Rule):
    def __init__(self, base_trial, limit, **options):
        super().__init__(base_trial, **options)
        self.limit, self.seen = limit, []

    def set_required_tensors(self, step):
        for trial in self.trials:
            self.req_tensors.add("^loss|Loss_output", [step], trial, should_match_regex=True)

    def invoke_at_step(self, step):
        self.seen.append(step)
        return sum(loss.value(step) for trial in self.trials for loss in self.req_tensors.get(trial)) > self.limit


def test_a_rule_judges_the_steps_that_have_what_it_needs(caplog):
    counting([0, 2, 6, 8]).save(4, {"w": np.array(0)}).save(9, {"smdebug/reductions/max/loss": np.array(9)}).end()
    counting([0, 4, 6, 8], folder="other").end()
    rule = LossAbove(create_trial("trial"), 5, action_str="command:cat >> fired")
    with pytest.raises(exceptions.NoMoreData):
        invoke_rule(rule)
    assert rule.seen == [0, 2, 6, 8, 9] and "LossAbove fired at step 8" in caplog.text
    assert "LossAbove skips steps: the value of loss was not saved in step 9" in caplog.text
    fired = json.loads(Path("fired").read_text())
    assert (fired["rule"], fired["summary"]) == ("LossAbove", "its condition was met at step 6")
    rule = LossAbove(create_trial("trial"), 13, other_trials=[create_trial("other")])
    invoke_rule(rule, start_step=1, end_step=8, raise_eval_cond=True)
    with pytest.raises(exceptions.RuleEvaluationConditionMet, match="at step 8"):
        invoke_rule(rule, start_step=7, raise_eval_cond=True)
    assert rule.seen == [6, 8] and rule.req_tensors.get_tensor_steps("loss") == [8]
    with pytest.raises(ValueError, match="stoptraining, email or sms"):
        LossAbove(rule.base_trial, 0, action_str='{"name": "shout"}')


def test_a_rule_follows_a_trial_from_before_its_start():
    def write():
        time.sleep(0.2)
        written = Trial("staged")
        os.rename("staged", "trial")
        written.folder = Path("trial")
        for step in range(0, 600, 2):
            written.save(step, {"loss": np.array(step)})
            time.sleep(0.001)
        written.end()

    writer = threading.Thread(target=write)
    writer.start()
    rule = LossAbove(create_trial("trial", timeout=PATIENCE), math.inf)
    with pytest.raises(exceptions.NoMoreData):
        invoke_rule(rule)
    writer.join()
    assert rule.seen == list(range(0, 600, 2))


@pytest.mark.slow
def test_a_trial_on_s3(aws, monkeypatch):
    uri, written = f"{aws.new_bucket()}/job/debug-output", counting([0, 1])
    aws.put_folder("trial", uri)
    assert pick(show("tensors", uri), "name", "step") == [("loss", 0), ("w", 0), ("loss", 1), ("w", 1)]
    trial = create_trial(uri, timeout=PATIENCE)
    assert isinstance(trial, S3Trial) and (trial.path, trial.steps()) == (uri, [0, 1])
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    aws.fault = lambda request: refusal(503, "SlowDown")
    with pytest.warns(stepscope.ReadWarning, match="what was read before stays"):
        trial.refresh_data()
    aws.fault = None
    index = counting([2]).index(2)
    aws.put(f"{uri}/{index.relative_to('trial')}", index.read_text())
    trial.wait_for_steps([2])
    aws.put_folder(written.end().folder, uri)
    assert trial.tensor("loss").value(2) == 2 and trial.loaded_all_steps
    with pytest.raises(stepscope.ReadError, match="bucket does not exist"):
        create_trial("s3://no-such-bucket/job")


TRAINING = """
    import json, sys, time, torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 1))
    optimizer, criterion = torch.optim.SGD(model.parameters(), 0.1), torch.nn.MSELoss()
    with open("truth", "w") as truth:
        for step in range(12_000):
            optimizer.zero_grad()
            loss = criterion(model(torch.randn(8, 4)), torch.full((8, 1), 1e30 if step == 25 else 1.0))
            loss.backward()
            gradient = model[0].weight.grad
            print(json.dumps([loss.item(), model[0].weight.tolist(), gradient.tolist()]), file=truth, flush=True)
            optimizer.step()
            time.sleep(0.01)
"""


@pytest.mark.torch
def test_a_rule_stops_a_recorded_run_whose_tensors_are_the_models():
    raw = {"save_raw_tensor": True}
    settings = {"save_interval": 10, "collections": {"weights": raw, "labels": raw, "gradients": {}}}
    Path("config.json").write_text(json.dumps({"tensors": settings}))
    # For a moment, the launcher's log is the only one.
    launcher = f"import subprocess, sys, time; time.sleep(1); subprocess.run([sys.executable, {script(TRAINING)!r}])"
    command = [EXECUTABLE, "record", "-o", "run", "--config", "config.json", "--", sys.executable, "-c", launcher]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        try:
            trial = create_trial("run", timeout=PATIENCE)
            rule = LossAbove(trial, 1e6, action_str="stop")
            with pytest.raises(exceptions.RuleEvaluationConditionMet, match="at step 25"):
                invoke_rule(rule, raise_eval_cond=True)
            with pytest.raises(exceptions.NoMoreData):
                trial.wait_for_steps([11_999])
        finally:
            job.terminate()
    assert rule.seen == list(range(26)) and trial.workers() == ["worker_0"]
    losses, weights, gradients = zip(*map(json.loads, Path("truth").read_text().splitlines()[:26]))
    for trial in (rule.base_trial, create_trial("run")):
        (loss,) = map(trial.tensor, trial.tensor_names(collection="losses"))
        assert [loss.value(step, modes.TRAIN) for step in range(26)] == list(losses) and losses[25] == math.inf
        assert (loss.value(0).dtype, loss.shape(0), loss.reduction_value(3, "max")) == (np.float32, (), losses[3])
        weight, gradient = (
            trial.tensor(trial.tensor_names(collection=name)[index])
            for name, index in (("weights", 0), ("gradients", 1))
        )
        assert weight.value(20).tolist() == weights[20] and gradient.shape(20) == (3, 4)
        true = np.array(gradients[20])
        wanted = {"min": true.min(), "max": true.max(), "mean": true.mean(), "sum": true.sum(), "std": true.std()}
        wanted.update(variance=true.var(), l1=abs(true).sum(), l2=np.linalg.norm(true))
        wanted = {(name, False): value for name, value in wanted.items()}
        wanted.update({("max", True): abs(true).max(), ("mean", True): abs(true).mean()})
        assert numbers(gradient.reduction_values(20)) == pytest.approx(wanted, rel=1e-4)
        assert gradient.reduction_value(20, "sum", abs=True) == pytest.approx(abs(true).sum(), rel=1e-4)
        assert [labels.tolist() for labels in trial.labels(10)] == [[[1]] * 8]
        with pytest.raises(exceptions.TensorUnavailableForStep, match="its reductions were"):
            gradient.value(20)
