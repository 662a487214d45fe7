"""Megatron-LM's pipeline schedules, which call autograd's engine themselves."""

from __future__ import annotations

from types import ModuleType

from ..training import Training


def install(training: Training, module: ModuleType) -> None:
    if training.torch is not None and "custom_backward" in vars(module):
        training.torch.bracket_backward(module, "custom_backward")
