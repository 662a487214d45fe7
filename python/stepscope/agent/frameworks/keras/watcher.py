"""Offers a saver the tensors of Keras's batches and of TensorFlow's eager tapes. Its owner begins the steps."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import weakref
from typing import Any, Callable, ContextManager, Mapping

from ...core.guard import Guard
from ...tensors import native_api as kinds
from ...tensors.class_ids import ToClassIds, first_ids
from ...tensors.saver import Saver
from ...tensors.values import TensorInfo
from . import names
from .arrays import ArrayAdapters
from .gradients import GradientRecomputer, can_recompute_gradients
from .loss import StepLosses

PART = "tensors"
_GRADIENTS_PART = "the gradients of compiled Keras steps"
_MAX_HELD_ELEMENTS = 1 << 26


class KerasWatcher:
    def __init__(
        self,
        guard: Guard,
        keras: Any,
        timed: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda hook: hook,
        unrecorded: Callable[[], ContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._guard = guard
        self._keras = keras
        self._timed = timed
        self._unrecorded = unrecorded
        self._backend = keras.backend.backend()
        self._libraries = ArrayAdapters()
        self._recomputers: weakref.WeakKeyDictionary[Any, GradientRecomputer] = weakref.WeakKeyDictionary()
        self._saver: Saver | None = None  # during a batch
        self._model: Any = None  # of that batch, unless it is a tape's
        self._thread = 0
        self._held: list[tuple[Any, Any]] = []  # layers and their outputs, until the loss is known
        self._room = 0
        self._loss: Any = None  # of this batch, if it was computed eagerly
        self._step_losses = StepLosses(keras)
        self._scaling: tuple[Any, Any] | None = None  # a loss under a tape, and its scale

    def install(self) -> None:
        keras, timed = self._keras, self._timed
        if self._backend == "jax":
            return

        def bracket(owner: type, name: str, end: Callable[..., Any]) -> None:
            self._guard.bracket(PART, [owner], name, self._if_eager, timed(end))

        base = sys.modules["keras.src.optimizers.base_optimizer"].BaseOptimizer
        bracket(keras.layers.Layer, "__call__", self._after_layer)
        trainer = next(each for each in keras.Model.__mro__ if "compute_loss" in vars(each))
        bracket(trainer, "compute_loss", self._after_loss)
        # The loss scaler has a method of its own, and calls this with the true gradients if they are finite.
        self._guard.bracket(PART, [base], "apply", timed(self._before_update))
        bracket(keras.optimizers.LossScaleOptimizer, "scale_loss", self._after_scaling)
        if self._backend == "tensorflow":
            bracket(sys.modules["tensorflow"].GradientTape, "gradient", self._after_tape)

    def _if_eager(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
        if self._saver is None or threading.get_ident() != self._thread:
            return None
        return (args, kwargs) if self._backend == "torch" or sys.modules["tensorflow"].executing_eagerly() else None

    def _offer(self, info: TensorInfo, value: Any, ids: ToClassIds | None = None, *, again: bool = False) -> None:
        """Of a step's micro-batches, the first stands for all. Several tensors are numbered."""
        saver, parts = self._saver, self._keras.tree.flatten(value)
        for index, part in enumerate(parts):
            own = info._replace(name=f"{info.name}_{index}") if len(parts) > 1 else info
            if saver is not None and saver.step is not None and (again or own.name not in saver.step.values):
                adapted = self._libraries.adapt(part) if saver.is_due(own) and hasattr(part, "shape") else None
                if adapted is not None:
                    saver.add(own, *adapted, ids)

    def _wants(self, *categories: str) -> bool:
        return self._saver is not None and self._saver.wants(*categories)

    def begin_batch(self, saver: Saver, model: Any, *, is_training: bool) -> None:
        """`model` is None for a tape."""
        self._saver, self._model, self._thread = saver, model, threading.get_ident()
        self._held.clear()
        self._room = _MAX_HELD_ELEMENTS if is_training and saver.awaits_nonfinite and saver.is_chosen else 0
        if model is None:
            return
        if self._backend != "jax":
            self._save_variables()
        is_compiled = self._backend == "jax" or (self._backend == "tensorflow" and not model.run_eagerly)
        if is_training and is_compiled and self._wants("weights", "biases", "gradients", "inputs", "labels", "outputs"):
            self._intercept_call(model)

    def begin_pass(self, *_: object) -> None:
        self._step_losses.restart()

    def end_batch(self, logs: Mapping[str, Any] | None, *, keeps_running_mean: bool = True) -> None:
        """Without `keeps_running_mean`, the batch's own loss is saved in place of the one that Keras logs."""
        saver, model, loss, logs = self._saver, self._model, self._loss, dict(logs or {})
        self._saver = self._model = self._loss = None
        self._held.clear()
        if saver is None or loss is not None:
            self._step_losses.lose_track()
        if saver is None:
            return
        if "loss" in logs and not keeps_running_mean:
            if loss is not None:
                logs["loss"] = loss
            elif saver.is_chosen and len(getattr(logs["loss"], "shape", ())) == 0:
                reading = self._step_losses.read(model, logs.pop("loss"))
                saver.add_scalar(names.logged_info("loss"), reading, self._step_losses)
        self.save_logs(saver, logs, is_always=False)

    def save_logs(self, saver: Saver, logs: Mapping[str, Any], *, is_always: bool) -> None:
        awaited = saver.awaits_nonfinite
        for name, value in logs.items():
            info = names.logged_info(name)
            is_due = is_always or info.role == kinds.LOSS or saver.is_due(info)
            # SageMaker Debugger keeps a plain number as an array of one.
            value = [value] if isinstance(value, float) else value
            adapted = self._libraries.adapt(value, is_logged=True) if is_due else None
            if adapted is not None and math.prod(getattr(value, "shape", ())) == 1:
                saver.add_scalar(info, *adapted, is_always=is_always)
        if awaited and not saver.awaits_nonfinite:
            saver.save_next_whole()

    def _save_variables(self, values: Mapping[int, Any] | None = None) -> None:
        """JAX keeps their values apart while it trains."""
        model = self._model
        for variable in model.weights if self._wants("weights", "biases") else ():
            self._offer(names.variable_info(variable, model)[0], variable if values is None else values[id(variable)])
        if values is None and self._wants("optimizer_variables"):
            for variable in getattr(getattr(model, "optimizer", None), "variables", ()):
                self._offer(TensorInfo(f"{variable.path}:0", kinds.OTHER, ("optimizer_variables",)), variable)

    def _save_gradients(self, variables: Any, gradients: Any, scale: Any) -> None:
        for variable, gradient in zip(variables, gradients):
            if gradient is not None and hasattr(variable, "trainable"):
                if type(gradient).__name__ == "IndexedSlices":
                    gradient = sys.modules["tensorflow"].convert_to_tensor(gradient)
                if scale is not None:
                    gradient = gradient / self._keras.ops.cast(scale, gradient.dtype)
                self._offer(names.variable_info(variable, self._model)[1], gradient)

    def _save_data(self, inputs: Any, labels: Any, predictions: Any) -> None:
        ids = names.class_ids_for(getattr(self._model, "loss", None))
        self._offer(names.INPUTS, inputs)
        self._offer(names.PREDICTIONS, predictions, ids[0])
        self._offer(names.LABELS, labels, ids[1])

    def _after_layer(self, call: tuple[Any, Any], result: Any, error: BaseException | None) -> None:
        layer = call[0][0]
        if error is not None or isinstance(layer, self._keras.Model):
            return
        if self._room > 0 and "cpu" in str(getattr(result, "device", "")).lower():
            self._room -= math.prod(result.shape)
            self._held.append((layer, result))
        if self._wants("activations", "layers", "inputs"):
            info = names.layer_info(layer, is_input=True)
            self._offer(info, call[0][1:2], first_ids if info.layer_kind == kinds.EMBEDDING else None)
            self._offer(names.layer_info(layer, is_input=False), result)

    def _save_held_outputs(self) -> None:
        for layer, result in self._held:
            self._offer(names.layer_info(layer, is_input=False), result, again=True)

    def _after_loss(self, call: tuple[Any, Any], loss: Any, error: BaseException | None) -> None:
        saver = self._saver
        if error is not None or saver is None or call[0][0] is not self._model:
            return
        self._loss = loss
        # Outputs are held only where reading the loss is no wait.
        if self._held and saver.note_nonfinite(float(self._keras.ops.sum(self._keras.ops.stop_gradient(loss)))):
            self._save_variables()
            self._save_held_outputs()
        self._held.clear()
        if self._wants("inputs", "labels", "predictions", "outputs"):
            given = {**dict(zip(("x", "y", "y_pred"), call[0][1:])), **call[1]}
            self._save_data(given.get("x"), given.get("y"), given.get("y_pred"))

    def _after_scaling(self, call: tuple[Any, Any], result: Any, error: BaseException | None) -> None:
        if error is not None or self._saver is None or self._saver.step is None:
            return
        optimizer, loss = call[0][0], [*call[0], *call[1].values()][1]
        if self._model is not None:
            self._saver.step.is_skipped = self._wants("gradients")  # until the update shows otherwise
        else:
            self._scaling = loss, optimizer.dynamic_scale.value if optimizer.built else optimizer.initial_scale

    def _before_update(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        saver = self._saver
        if (
            self._if_eager(args, kwargs)
            and self._model is not None
            and saver
            and saver.step
            and saver.wants("gradients")
        ):
            saver.step.is_skipped = False
            given = {**dict(zip(("grads", "trainable_variables"), args[1:])), **kwargs}
            variables = given.get("trainable_variables") or args[0]._trainable_variables
            self._save_gradients(variables, given["grads"], args[0].loss_scale_factor)

    def _after_tape(self, call: tuple[Any, Any], gradients: Any, error: BaseException | None) -> None:
        saver, flatten = self._saver, self._keras.tree.flatten
        if error is not None or self._model is not None or saver is None or saver.step is None:
            return
        given = {**dict(zip(("target", "sources"), call[0][1:])), **call[1]}
        variables = flatten(given["sources"])
        if not any(hasattr(variable, "trainable") for variable in variables):
            return  # with respect to an input
        (loss, scale), self._scaling = self._scaling or (given["target"], None), None
        saver.step.is_scaled |= scale is not None
        awaited, adapted = saver.awaits_nonfinite, self._libraries.adapt(loss) if hasattr(loss, "shape") else None
        if adapted is not None and math.prod(loss.shape) == 1:
            saver.add_scalar(names.logged_info("loss"), *adapted, is_summed=True)
        for variable in variables if self._wants("weights", "biases") else ():
            if hasattr(variable, "trainable"):
                self._offer(names.variable_info(variable, None)[0], variable)
        if awaited and not saver.awaits_nonfinite:
            self._save_held_outputs()
        if self._wants("gradients"):
            self._save_gradients(variables, flatten(gradients), scale)
        self.end_batch(None)

    def _intercept_call(self, model: Any) -> None:
        """For one call, to see the batch that the compiled step is about to take."""
        guard, timed, attributes = self._guard, self._timed, vars(model)
        original, has_one_batch = attributes["train_function"], model.steps_per_execution == 1

        def on_tensorflow(iterator: Any) -> Any:
            attributes["train_function"] = original
            if not has_one_batch or type(iterator).__name__ != "OwnedIterator":
                return original(iterator)

            def get_next_as_optional() -> Any:
                optional = type(iterator).get_next_as_optional(iterator)
                guard.run(_GRADIENTS_PART, timed(self._see_optional), optional)
                return optional

            iterator.get_next_as_optional = get_next_as_optional
            try:
                return original(iterator)
            finally:
                del iterator.get_next_as_optional

        def on_jax(state: Any, iterator: Any) -> Any:
            attributes["train_function"] = original
            guard.run(PART, timed(self._see_state), state)

            def see(batch: Any) -> Any:
                guard.run(_GRADIENTS_PART, timed(self._see_batch), state, batch)
                return batch

            return original(state, map(see, iterator) if has_one_batch and hasattr(iterator, "__next__") else iterator)

        attributes["train_function"] = on_jax if self._backend == "jax" else on_tensorflow

    def _see_state(self, state: Any) -> None:
        model = self._model
        if model is not None:
            variables = (*model.trainable_variables, *model.non_trainable_variables)
            self._save_variables(dict(zip(map(id, variables), (*state[0], *state[1]))))

    def _see_optional(self, optional: Any) -> None:
        tf = sys.modules["tensorflow"]
        if tf.executing_eagerly() and optional.has_value():
            batch = optional.get_value()
            self._see_batch(None, tf.nest.map_structure(lambda x: None if isinstance(x, type(optional)) else x, batch))

    def _see_batch(self, state: Any, batch: Any) -> None:
        keras, model, saver = self._keras, self._model, self._saver
        if model is None or saver is None or saver.step is None or not model.trainable_variables:
            return
        variables, predictions = model.trainable_variables, None
        gradients = (names.variable_info(variable, model)[1] for variable in variables)
        if can_recompute_gradients(keras, model) and any(
            saver.is_due(g) and g.name not in saver.step.values for g in gradients
        ):
            # A model that is compiled again may have another loss, or other weights to train.
            recomputer = self._recomputers.setdefault(model.train_function, GradientRecomputer(keras, model))
            with self._unrecorded():
                outcome = recomputer.run(state, batch)
            if outcome is not None:
                found, predictions, scale = outcome
                saver.step.is_scaled = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
                self._save_gradients(variables, found, scale)
        inputs, labels, _ = keras.utils.unpack_x_y_sample_weight(batch)
        self._save_data(inputs, labels, predictions)
