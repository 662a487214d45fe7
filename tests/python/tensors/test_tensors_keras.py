"""`record --tensors` and KerasHook on Keras 3. Imports are slow, so each back end has one process for all its runs."""

import json
import math

import pytest
from support import pick, report, show
from tensor_checks import read_with_smdebug, rows_of, train

pytestmark = pytest.mark.torch

JOB = """
    import json, sys, numpy as np, keras, stepscope
    from contextlib import ExitStack
    from stepscope.compat.smdebug.tensorflow import KerasHook, SaveConfig
    backend, told = keras.backend.backend(), {}
    data = np.random.default_rng(0)
    X, Y = data.normal(size=(90, 6)).astype("float32"), data.integers(3, size=90)
    def build(dropout=0.3, **options):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(8, activation="relu", name="hidden"), keras.layers.BatchNormalization(name="norm")]
        layers += [keras.layers.Dropout(dropout, name="drop"), keras.layers.Dense(3, name="last")]
        model = keras.Sequential([keras.Input((6,)), *layers])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.SGD(0.5), loss, metrics=["accuracy"], **options)
        return model
    class Witness(keras.callbacks.Callback):
        means, kernels = [], []
        def on_train_batch_begin(self, batch, logs):
            self.kernels.append(self.model.get_weights()[0])
        def on_train_batch_end(self, batch, logs):
            self.means.append(logs["loss"])
    def fit(model, x=X, **options):
        model.fit(x, Y, batch_size=16, epochs=2, shuffle=False, validation_data=(X[:32], Y[:32]), verbose=0, **options)
        return [weight.tolist() for weight in model.get_weights()], np.random.random()

    wanted = fit(build(), callbacks=[Witness()])
    told["means"] = Witness.means
    told["gradient_norms"] = [float(np.linalg.norm(a - b) / 0.5) for a, b in zip(Witness.kernels, Witness.kernels[1:])]
    with stepscope.record("plain", tensors={"save_interval": 5}):
        assert fit(build()) == wanted
    hook = KerasHook("hooked", save_config=SaveConfig(save_interval=5), include_collections=["weights", "gradients"])
    assert fit(build(), callbacks=[hook]) == wanted
    hook.close()
    told["kernel"] = Witness.kernels[5].tolist()

    spoilt = X.copy()
    spoilt[50, 2] = np.inf
    with stepscope.record("spoilt", tensors=True):
        build(run_eagerly=backend != "jax").fit(spoilt[:80], Y[:80], batch_size=16, shuffle=False, verbose=0)

    # The labels are the losses: the mean's sums drown the last two, and saving begins in the middle of the epoch.
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, dtype="mixed_bfloat16")])
    model.compile("sgd", "mae")
    with ExitStack() as stack:
        def begin(batch, logs):
            if batch == 0:
                stack.enter_context(stepscope.record("late", tensors={"save_steps": [1], "save_raw_tensor": True}))
        labels, late = np.array([8, 1, 2, 2.0**30, 3, 5]), keras.callbacks.LambdaCallback(on_train_batch_end=begin)
        model.fit(np.zeros((6, 1)), labels, batch_size=1, shuffle=False, verbose=0, callbacks=[late])
    if backend == "tensorflow":
        import tensorflow as tf
        model, told["taped"] = build(), []
        with stepscope.record("taped", tensors={"save_interval": 2}):
            for step in range(3):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(model(X, training=True) ** 2)
                gradients = tape.gradient(loss, model.trainable_variables)
                model.optimizer.apply(gradients, model.trainable_variables)
                told["taped"].append([float(loss), float(tf.norm(gradients[0]))])

        class Counting(keras.layers.Layer):
            calls = tf.Variable(0.0, trainable=False)
            def call(self, x):
                Counting.calls.assign_add(1.0)
                return x
        model = keras.Sequential([keras.Input((6,)), Counting(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        with stepscope.record("stateful", tensors=True):
            before = float(Counting.calls)
            model.fit(X, Y, batch_size=45, verbose=0)
            assert float(Counting.calls) == before + 2
    if backend != "torch":
        import random, threading
        def draw():
            return random.random(), np.random.random()
        class Drawing(keras.layers.Layer):
            def call(self, x):
                if traces:  # the second pass is being traced, while another thread loads data
                    draw()
                    loader = threading.Thread(target=lambda: drawn.append(draw()))
                    loader.start()
                    loader.join()
                return x
        traces, drawn = False, []
        model = keras.Sequential([keras.Input((6,)), Drawing(), keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=backend == "jax")
        from stepscope.agent.frameworks.keras.gradients import GradientRecomputer
        model.optimizer.build(model.trainable_variables)
        parts = model.trainable_variables, [], model.optimizer.variables, model.metrics_variables
        state = [[each.value for each in part] for part in parts] if backend == "jax" else None
        traces, _, _ = True, random.seed(0), np.random.seed(0)
        recomputer = GradientRecomputer(keras, model)
        recomputer.run(state, (keras.ops.convert_to_tensor(X), keras.ops.convert_to_tensor(X[:, :1])))
        drawn.append(draw())
        random.seed(0), np.random.seed(0)
        assert len(drawn) > 1 and drawn == [draw() for _ in drawn]

        from stepscope.agent.frameworks.keras.arrays import KerasArrays
        from tensor_checks import assert_same_figures
        from stepscope.agent.tensors.arrays import NumpyArrays
        assert_same_figures(KerasArrays(keras, NumpyArrays(np)), keras.ops.convert_to_tensor, cases=1)
    print(json.dumps(told))
"""


@pytest.fixture(scope="module", params=["tensorflow", "jax", "torch"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return request.param, folder, json.loads(train(folder, JOB, KERAS_BACKEND=request.param))


def test_each_step_has_its_own_loss_and_not_the_running_mean(job):
    _, folder, told = job
    losses = rows_of(folder / "plain", "loss", "train")
    assert pick(losses, "mode_step") == list(range(12))
    counts = [0, 16, 32, 48, 64, 80, 90]
    for epoch in (0, 1):
        totals = [0] + [mean * count for mean, count in zip(told["means"][6 * epoch :], counts[1:])]
        own = [(totals[i + 1] - totals[i]) / (counts[i + 1] - counts[i]) for i in range(6)]
        assert pick(losses[6 * epoch : 6 * epoch + 6], "value") == pytest.approx(own, rel=1e-4)
    assert len(rows_of(folder / "plain", "loss", "eval")) == 4
    assert pick(show("steps", folder / "plain"), "mode").count("train") == 12


def test_a_loss_that_the_running_mean_does_not_tell_is_left_out(job):
    backend, folder, _ = job
    wanted = [1, 2, 2**30, 3, 5] if backend == "torch" else [2, 2**30]
    assert pick(rows_of(folder / "late", "loss"), "value") == pytest.approx(wanted)


def test_gradients_are_those_that_the_update_used(job):
    _, folder, told = job
    rows = rows_of(folder / "plain", "gradients/hidden/kernelGrad")
    assert pick(rows, "mode_step") == [0, 5, 10]
    assert pick(rows, "l2_norm") == pytest.approx([told["gradient_norms"][step] for step in (0, 5, 10)], rel=1e-3)


def test_activations_are_saved_only_outside_compiled_steps(job):
    backend, folder, _ = job
    assert bool(rows_of(folder / "plain", "hidden/outputs")) == (backend == "torch")
    assert pick(rows_of(folder / "plain", "labels", "train"), "mode_step") == [0, 5, 10]


def test_smdebug_opens_what_the_hook_saved(job):
    _, folder, told = job
    trial = read_with_smdebug(folder / "hooked")
    assert trial["tensors"]["hidden/weights/hidden/kernel:0"]["TRAIN"]["5"]["value"] == told["kernel"]
    assert trial["tensors"]["loss"]["TRAIN"]["10"]["value"] == pytest.approx([told["means"][10]])
    assert "gradients/last/biasGrad" in trial["collections"]["gradients"]
    assert "val_loss" in trial["collections"]["losses"]
    assert "accuracy" in trial["collections"]["metrics"]


def test_a_step_whose_loss_is_not_finite_is_named_and_if_eager_saved_whole(job):
    backend, folder, _ = job
    finding = report(folder / "spoilt")["findings"][0]
    assert (finding["rule"], finding["evidence"]["step"]) == ("ExplodingTensor", 3)
    if backend == "jax":
        return
    rows = {row["name"]: row for row in show("tensors", folder / "spoilt") if row["mode_step"] == 3}
    assert [rows[name]["finite"] for name in ("hidden/weights/hidden/kernel:0", "hidden/outputs", "loss")] == [1, 0, 0]


def test_tapes_are_followed_and_a_model_with_effects_is_not_run_again(job):
    backend, folder, told = job
    if backend != "tensorflow":
        return
    assert pick(rows_of(folder / "taped", "loss"), "value") == [loss for loss, _ in told["taped"]]
    name = next(name for name in pick(show("tensors", folder / "taped"), "name") if name.endswith("hidden/kernelGrad"))
    assert pick(rows_of(folder / "taped", name), "l2_norm") == pytest.approx([told["taped"][i][1] for i in (0, 2)])
    roles = pick(show("tensors", folder / "stateful"), "role")
    assert "weight" in roles and "gradient" not in roles
    assert all(map(math.isfinite, pick(rows_of(folder / "stateful", "loss"), "value")))
