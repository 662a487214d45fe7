"""stepscope.step() and stepscope.span()."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every Python process of the job loads this file, and typing is slow to import
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from .boot.attachment import Attachment
    from .recorder import Recorder

attached: Attachment | None = None
_HAS_NVTX_TOOL = bool(os.environ.get("NVTX_INJECTION64_PATH"))


def active_attachment() -> Attachment | None:
    """Under `stepscope record` a process can hold two copies of the agent, and the recorder's is the one at work."""
    return getattr(sys.modules.get("_stepscope_agent.marks"), "attached", None) or attached


class _Mark:
    """A range with a name, or a step for None. It can be entered again, and inside itself."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._open: list[tuple[Recorder, int | None] | None] = []

    def __enter__(self) -> None:
        recorder = attached.wake() if attached is not None and not _is_compiling() else None
        if recorder is None:
            self._open.append(None)
            if _HAS_NVTX_TOOL:
                _mark_nvtx(self._name, begins=True)
        else:
            label = recorder.guard.run("marks", recorder.begin_mark, self._name, sys._getframe(1))
            self._open.append((recorder, label))

    def __exit__(self, *exception: object) -> None:
        entered = self._open.pop()
        if entered is None and _HAS_NVTX_TOOL:
            _mark_nvtx(self._name, begins=False)
        if entered is not None and entered[1]:
            entered[0].guard.run("marks", entered[0].end_mark, self._name, entered[1])


def _mark_nvtx(name: str | None, *, begins: bool) -> None:
    """Outside a recording. A call into C would break a graph that is being compiled."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    if not (hasattr(compiler, "is_compiling") and compiler.is_compiling()):  # type: ignore[union-attr]
        from .core.native_calls import mark_nvtx

        mark_nvtx("step" if name is None else name, begins=begins)


def _is_compiling() -> bool:
    return False


def step() -> AbstractContextManager[None]:
    """Mark one training step, for a loop that no hook recognises: `with stepscope.step(): ...`.

    A step lasts from its start to the next one's. Outside a recording, this does nothing.
    """
    return _Mark(None)


def span(name: str) -> AbstractContextManager[None]:
    """Name a range of the program: `with stepscope.span("augment"): ...`. It shows in the `ops` and `spans` views.

    Outside a recording, or inside a region that torch.compile compiles, this does nothing.
    """
    return _Mark(str(name))
