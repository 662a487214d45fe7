"""DeepSpeed's engine. ZeRO steps the real optimizer once for each group of weights, so only the engine knows steps."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...core import native
from ..training import Training


def install(training: Training, module: ModuleType) -> None:
    recorder, callbacks, state = training.recorder, training.callbacks, training.state

    def begin(args: tuple[Any, ...], kwargs: object) -> tuple[Any, int, int]:
        recorder.become_rank()
        label = recorder.begin(native.UPDATE, "DeepSpeedEngine.step")
        state.update = (label, None)  # the updates inside are part of this one
        return args[0], args[0].global_steps, label

    def end(token: tuple[Any, int, int], result: object, error: BaseException | None) -> None:
        engine, number, label = token
        state.update = None
        recorder.end(label)
        if training.torch is not None:
            training.torch.after_update(label)
        # A trainer that drives the engine has its own count, and knows the epoch.
        if error is None and not callbacks.has_trainer:
            callbacks.end_step(number, -1, engine.global_steps)

    training.guard.bracket("DeepSpeed's steps", [module.DeepSpeedEngine], "_take_model_step", begin, end)
    training.bracket_checkpoints(module.__name__, "DeepSpeedEngine", "save_checkpoint", "save_16bit_model")
