"""`record --tensors` for Keras 3's `fit` and `evaluate`, and for eager loops under a GradientTape."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from ...tensors.recording import TensorRecording
from .watcher import PART, KerasWatcher


class _KerasTensors:
    def __init__(self, recording: TensorRecording, keras: Any) -> None:
        self._recording = recording
        self._watcher = KerasWatcher(recording.guard, keras, recording.timed, recording.unrecorded)
        self._keras = keras
        self._has_trained = False

    def install(self) -> None:
        self._watcher.install()
        guard, timed, events = self._recording.guard, self._recording.timed, self._keras.callbacks.CallbackList

        def after(name: str, hook: Any) -> None:
            guard.bracket(PART, [events], name, lambda args, _: args[0], timed(hook))

        # After the job's callbacks, which may change the weights; and before them, as one may validate.
        after("on_train_batch_begin", self._begin_training)
        after("on_test_batch_begin", self._begin_evaluation)
        for name in ("on_train_batch_end", "on_test_batch_end"):
            guard.bracket(PART, [events], name, timed(self._end_batch))
        for name in ("on_epoch_end", "on_test_end"):
            guard.bracket(PART, [events], name, self._end_pass)
        for name in ("on_epoch_begin", "on_test_begin"):
            guard.bracket(PART, [events], name, self._watcher.begin_pass)
        if self._keras.backend.backend() == "tensorflow":
            guard.bracket(PART, [sys.modules["tensorflow"].GradientTape], "__enter__", timed(self._begin_tape))

    def _begin_training(self, callbacks: Any, result: object, error: BaseException | None) -> None:
        recording, model = self._recording, vars(callbacks).get("_model") or callbacks.model
        if recording.is_on and error is None:
            recording.has_keras_loop = self._has_trained = True
            saver = recording.join_training(model.steps_per_execution)
            self._watcher.begin_batch(saver, model, is_training=True)

    def _begin_evaluation(self, callbacks: Any, result: object, error: BaseException | None) -> None:
        recording, model = self._recording, vars(callbacks).get("_model") or callbacks.model
        if recording.is_on and self._has_trained and error is None:
            recording.has_keras_loop = True
            self._watcher.begin_batch(recording.begin_evaluation(), model, is_training=False)

    def _end_batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._watcher.end_batch(args[2] if len(args) > 2 else kwargs.get("logs"), keeps_running_mean=False)
        self._recording.has_keras_loop = False

    def _end_pass(self, *_: object) -> None:
        # A batch that finds the data at its end has begun, and never ends.
        self._watcher.end_batch(None)
        self._recording.has_keras_loop = False

    def _begin_tape(self, *_: object) -> None:
        recording = self._recording
        if recording.is_on and not recording.has_keras_loop and sys.modules["tensorflow"].executing_eagerly():
            self._watcher.begin_batch(recording.join_training(), None, is_training=True)


def install(recording: TensorRecording, keras: ModuleType) -> None:
    if str(keras.__version__).startswith("3."):
        _KerasTensors(recording, keras).install()
