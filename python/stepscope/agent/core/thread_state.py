"""Where one thread is in its step. The hooks of all frameworks share it, since frameworks run inside each other."""

from __future__ import annotations

import threading
from typing import Any


class ThreadState(threading.local):
    busy = False  # in a phase whose inner module calls are not phases of their own
    in_request = False
    inner_request = 0  # the label of the last DataLoader that served a request from inside it
    in_backward = False
    in_collective = False
    has_forward = False  # since the last backward pass, update or batch
    has_samples = False  # the last request counted them, and no model has been given that batch yet
    has_tokens = False  # the last request counted them
    update: tuple[int, object] | None = None  # the open update's label, and the frame or optimizer that will end it
    compiled_call: Any = None  # the open call of a compiled function
    tapes = 0  # TensorFlow's, recording

    def leave_phases(self) -> None:
        """The hooks that would have cleared these may never run."""
        self.busy = self.in_request = self.in_backward = self.in_collective = False
        self.update = self.compiled_call = None
