"""Saves the tensors of the PyTorch modules that a script registers."""

from .. import CollectionKeys, ReductionConfig, SaveConfig, SaveConfigMode, modes
from ..core.hook import del_hook, set_hook
from .hook import Hook, get_hook

__all__ = [
    "CollectionKeys",
    "Hook",
    "ReductionConfig",
    "SaveConfig",
    "SaveConfigMode",
    "del_hook",
    "get_hook",
    "modes",
    "set_hook",
]
