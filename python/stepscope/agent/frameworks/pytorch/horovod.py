"""Horovod's optimizer for PyTorch, which waits for the gradients of all ranks before it steps the real one."""

from __future__ import annotations

from types import ModuleType

from ...core import native
from ..training import Training


def install(training: Training, module: ModuleType) -> None:
    owners = [module._DistributedOptimizer]
    training.bracket_phase("collectives", owners, "synchronize", native.COLLECTIVE, "Horovod all_reduce")
