"""Saves the tensors of a Keras 3 model, as a callback."""

from .. import CollectionKeys, ReductionConfig, SaveConfig, SaveConfigMode, modes
from ..core.hook import del_hook, set_hook
from .keras import KerasHook, get_hook

__all__ = [
    "CollectionKeys",
    "KerasHook",
    "ReductionConfig",
    "SaveConfig",
    "SaveConfigMode",
    "del_hook",
    "get_hook",
    "modes",
    "set_hook",
]
