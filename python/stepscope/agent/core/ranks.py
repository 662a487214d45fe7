"""Which rank this process is."""

from __future__ import annotations

import sys
from typing import Any

from .native_calls import launchers_rank_and_world_size


def rank_and_world_size() -> tuple[int, int]:
    """The framework's answer if it has one, else the launcher's. A size of -1 is unknown."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    jax = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if jax is not None and jax.client is not None:
        return jax.process_id, jax.num_processes
    rank, world_size = launchers_rank_and_world_size()
    return max(rank, 0), world_size


def requested_rank_and_world_size(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, int]:
    """The rank and world size of a call of PyTorch's init_process_group, which may never return."""
    given = {**dict(zip(("backend", "init_method", "timeout", "world_size", "rank"), args)), **kwargs}
    rank, world_size = given.get("rank"), given.get("world_size")
    if isinstance(rank, int) and isinstance(world_size, int) and 0 <= rank < world_size:
        return rank, world_size
    return launchers_rank_and_world_size()
