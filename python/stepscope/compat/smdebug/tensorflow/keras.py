"""The hook for Keras 3, on any of its back ends."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar, Iterator, Mapping

import keras

from ....agent.frameworks.keras.watcher import PART, KerasWatcher
from ..core.hook import BaseHook, _get_hook
from ..core.modes import ModeKeys

_NAMES = "weights biases gradients losses metrics sm_metrics inputs outputs layers optimizer_variables default all"
Logs = Mapping[str, Any]


class KerasHook(BaseHook, keras.callbacks.Callback):  # type: ignore[misc]
    """Give it to `fit`, `evaluate` or `predict` among the callbacks, or wrap the tapes of an eager loop."""

    _COLLECTIONS: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(_NAMES.split(), ())
    _ALWAYS_SAVED = ("metrics", "losses", "sm_metrics")

    def _start_guarding(self) -> None:
        keras.callbacks.Callback.__init__(self)
        super()._start_guarding()
        self._watcher = KerasWatcher(self._guard, keras)
        self._is_in_profiled_step = False
        self._guard.run(PART, self._watcher.install)

    def _begin_batch(self, mode: ModeKeys, model: Any) -> None:
        self.set_mode(mode)
        saver = self._begin_step(getattr(model, "steps_per_execution", 1))
        self._watcher.begin_batch(saver, model, is_training=mode is ModeKeys.TRAIN)

    # These use `_model`, since on JAX reading `model` copies the whole state back into it.
    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._guard.run(PART, self._begin_batch, ModeKeys.TRAIN, self._model)

    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._guard.run(PART, self._begin_batch, ModeKeys.EVAL, self._model)

    def on_predict_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._guard.run(PART, self._begin_batch, ModeKeys.PREDICT, self._model)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._guard.run(PART, self._watcher.end_batch, logs)

    on_test_batch_end = on_train_batch_end

    def on_predict_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._guard.run(PART, self._watcher.end_batch, None)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """The epoch's loss and metrics are saved whatever the interval, in its last step."""
        self._guard.run(PART, self._end_epoch, logs or {})

    def _end_epoch(self, logs: Logs) -> None:
        self._watcher.end_batch(None)
        step = None if self._saver is None else self._saver.step
        if self._saver is not None and step is not None:
            # After validation the step is of that mode, where `loss` is the validation's.
            is_training = step.mode == ModeKeys.TRAIN.value
            new = {key: value for key, value in logs.items() if is_training or key.startswith("val_")}
            for key in new:
                step.values.pop(key, None)
            self._watcher.save_logs(self._saver, new, is_always=True)

    def wrap_optimizer(self, optimizer: Any) -> Any:
        """Gives it back as it is: gradients are seen without it."""
        return optimizer

    def wrap_tape(self, tape: Any) -> Any:
        """Begin a step whose loss, weights and gradients are those of the tape's next `gradient`."""
        if not self._is_in_profiled_step:
            self._guard.run(PART, self._begin_batch, ModeKeys.TRAIN, None)
        return tape

    @contextlib.contextmanager
    def profiler(self, mode: ModeKeys = ModeKeys.TRAIN) -> Iterator[None]:
        """Makes the block one step of that mode."""
        self._guard.run(PART, self._begin_batch, mode, None)
        self._is_in_profiled_step = True
        try:
            yield
        finally:
            self._is_in_profiled_step = False
            self._guard.run(PART, self._watcher.end_batch, None)


def get_hook(
    hook_type: str | None = None, json_config_path: str | None = None, create_if_not_exists: bool = False
) -> KerasHook | None:
    """The last hook that was made; or, if asked, one from the configuration file. None if there is neither."""
    if hook_type not in (None, "keras"):
        raise ValueError(f"hook_type must be 'keras', not {hook_type!r}")
    return _get_hook(KerasHook, json_config_path, create_if_not_exists)
