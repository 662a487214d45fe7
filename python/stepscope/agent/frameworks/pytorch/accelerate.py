"""Hugging Face's Accelerate. Its optimizer steps the real one only on real updates, so steps are PyTorch's."""

from __future__ import annotations

import sys
from types import ModuleType

from ..training import Training


def install(training: Training, package: ModuleType) -> None:
    loaders = sys.modules["accelerate.data_loader"]
    if training.torch is not None:
        training.torch.loaders.reading_ahead.add(loaders.DataLoaderShard.__iter__.__code__)
        training.torch.loaders.dispatching.add(loaders.DataLoaderDispatcher.__iter__.__code__)
    training.bracket_checkpoints("accelerate", "Accelerator", "save_state", "save_model")
