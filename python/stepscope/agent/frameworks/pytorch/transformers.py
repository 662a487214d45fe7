"""Hugging Face's Trainer. The phases inside a step are PyTorch's."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

from ..training import Training

_PART = "the Trainer's loop"
_EVENTS = frozenset({"on_train_begin", "on_train_end", "on_epoch_begin", "on_step_end", "on_prediction_step"})


class _TrainerLoop:
    def __init__(self, training: Training) -> None:
        self._callbacks = training.callbacks
        self._is_starting = False

    def before_event(self, args: tuple[Any, ...], kwargs: object) -> tuple[str, Any] | None:
        return (args[1], args[3]) if len(args) > 3 and args[1] in _EVENTS else None

    def after_event(self, token: tuple[str, Any], result: object, error: BaseException | None) -> None:
        event, state = token
        if event == "on_step_end":
            # Both counts already include this step, and the epoch is a fraction.
            epoch = max(math.ceil(state.epoch - 1e-9) - 1, 0)
            self._callbacks.end_step(state.global_step - 1, epoch, state.global_step)
        elif event == "on_prediction_step":
            self._callbacks.end_validation_batch()
        elif event == "on_train_end":
            self._callbacks.end_training()
        elif event == "on_train_begin":
            self._is_starting = True
        elif self._is_starting:  # only now, as a validation may come first
            self._is_starting = False
            self._callbacks.begin_training("transformers", state.global_step)


def install(training: Training, module: ModuleType) -> None:
    loop = _TrainerLoop(training)
    training.guard.bracket(_PART, [module.CallbackHandler], "call_event", loop.before_event, loop.after_event)
    # Subclasses often replace the first, and call the second themselves.
    for name in ("evaluate", "evaluation_loop"):
        training.callbacks.bracket_validation(_PART, module.Trainer, name)
    training.bracket_checkpoints(module.__name__, "Trainer", "_save_checkpoint", "save_model")
