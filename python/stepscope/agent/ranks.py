"""Which rank this process is."""

from __future__ import annotations

import os
import sys

# Launchers nest, and inner ones inherit the outer ones' variables, so the innermost comes first.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PALS_RANKID", "PMI_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() and len(value) < 10 else -1


def rank_and_world_size() -> tuple[int, int]:
    """The framework's answer if it has one, else the launcher's. A size of -1 is unknown."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for rank, size in _LAUNCHERS:
        if _number(rank) >= 0:
            return _number(rank), _number(size)
    return 0, -1
