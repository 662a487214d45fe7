"""Finds PyTorch's losses, and the labels and predictions that go into them."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Callable

from ...core.guard import Guard
from ...tensors.class_ids import ToClassIds, argmax_ids, first_ids, threshold_ids

_MAX_EVENTS = 300
_MAX_MISSES = 8


def _class_ids(scores: Any, labels: Any) -> tuple[ToClassIds, ToClassIds]:
    classes = argmax_ids(min(scores.ndim - 1, 1))
    return classes, classes if labels.shape == scores.shape else first_ids


def class_ids_for(loss: str, predictions: Any, labels: Any) -> tuple[ToClassIds | None, ToClassIds | None]:
    """How to get classes from each, given the name of a loss's class or function."""
    loss = loss.lower().replace("_", "")
    if loss.startswith(("bce", "binarycrossentropy")):
        return threshold_ids(0 if "logits" in loss else 0.5), threshold_ids(0.5)
    return _class_ids(predictions, labels) if loss.startswith(("crossentropy", "nll")) else (None, None)


class LossFunctionHook:
    """Sees the next call of a loss in torch.nn.functional, through a profile function that is set for a few calls.

    Replacing those functions instead would break TorchScript, and change what torch.compile and tensor subclasses see.
    """

    def __init__(self, guard: Guard, functional: Any, on_loss: Callable[[str, dict[str, Any], Any], None]) -> None:
        names = [name for name in vars(functional) if name.endswith("_loss") or "entropy" in name or name == "kl_div"]
        codes = {getattr(getattr(functional, name), "__code__", None): name for name in names if name[0] != "_"}
        self._events_left = self._misses = 0

        def watch(frame: FrameType, event: str, result: Any) -> None:
            self._events_left -= 1
            if event == "return" and result is not None and frame.f_code in codes and self._events_left >= 0:
                self._events_left = self._misses = 0
                guard.run("tensors", on_loss, codes[frame.f_code], frame.f_locals, result)
            if self._events_left <= 0:
                sys.setprofile(None)

        self._watch = guard.hidden(watch)
        guard.on_close(self.stop)

    def start(self, *, tries_anew: bool) -> None:
        """A job that uses none of these functions is soon left alone."""
        if (tries_anew or self._misses < _MAX_MISSES) and sys.getprofile() is None:
            self._misses += 1
            self._events_left = _MAX_EVENTS
            sys.setprofile(self._watch)

    def stop(self) -> None:
        if self._events_left > 0 and sys.getprofile() is self._watch:
            sys.setprofile(None)
        self._events_left = 0
