"""DeepSpeed's engine. ZeRO steps the real optimizer once for each group of weights, so only the engine knows steps."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ...core import native
from ..training import Training


def install(training: Training, module: ModuleType) -> None:
    recorder, callbacks, state, hooks = training.recorder, training.callbacks, training.state, training.torch
    if hooks is None:
        return

    def begin(args: tuple[Any, ...], kwargs: object) -> tuple[Any, int, tuple[int, int]]:
        recorder.become_rank()
        phase = hooks.begin_timed(native.UPDATE, "DeepSpeedEngine.step")
        state.update = (phase[0], None)  # the updates inside are part of this one
        return args[0], args[0].global_steps, phase

    def end(token: tuple[Any, int, tuple[int, int]], result: object, error: BaseException | None) -> None:
        engine, number, phase = token
        state.update = None
        hooks.end_timed(phase)
        hooks.after_update(phase[0])
        # A trainer that drives the engine has its own count, and knows the epoch.
        if error is None and not callbacks.has_trainer:
            callbacks.end_step(number, -1, engine.global_steps)

    training.guard.bracket("DeepSpeed's steps", [module.DeepSpeedEngine], "_take_model_step", begin, end)
    training.bracket_checkpoints(module.__name__, "DeepSpeedEngine", "save_checkpoint", "save_16bit_model")
