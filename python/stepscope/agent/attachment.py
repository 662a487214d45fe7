"""The agent's life in one process. It sleeps, costing almost nothing, until a framework or a mark wakes it."""

from __future__ import annotations

import atexit
import sys

from . import marks
from .imports import ImportWatcher, MarksFinder

TYPE_CHECKING = False  # every Python process of the job loads this file, and typing is slow to import
if TYPE_CHECKING:
    from types import ModuleType

    from .pytorch import TorchHooks
    from .recorder import Recorder

# In the order in which they are patched when they are already loaded.
_WATCHED = ("torch", "torch._dynamo", "torch.distributed.checkpoint.state_dict_saver", "safetensors.torch")


class Attachment:
    def __init__(self, folder: str, *, from_process_start: bool) -> None:
        self.folder = folder
        self._from_process_start = from_process_start
        self._watcher = ImportWatcher(_WATCHED, self._before_import, self._after_import)
        self._has_woken = False
        self._recorder: Recorder | None = None
        self._torch: TorchHooks | None = None

    def attach(self) -> None:
        marks.attached = self
        if self._from_process_start:
            sys.meta_path.append(MarksFinder())
        # Registered first, so it runs after the job's own exit handlers.
        atexit.register(self.detach)
        self._watcher.start()

    def wake(self) -> Recorder | None:
        if not self._has_woken:
            self._has_woken = True
            try:
                from .recorder import Recorder

                self._recorder = Recorder(self.folder, from_process_start=self._from_process_start)
            except Exception as error:
                print(f"stepscope: warning: the agent could not start ({error!r}); the job goes on", file=sys.stderr)
        return self._recorder

    def detach(self) -> None:
        marks.attached = None
        atexit.unregister(self.detach)
        self._watcher.stop()
        if self._recorder is not None:
            self._recorder.close()
        self._recorder = self._torch = None

    def _before_import(self) -> None:
        self.wake()

    def _after_import(self, module: ModuleType) -> None:
        if self._recorder is not None:
            self._recorder.guard.run("hooking PyTorch", self._patch, self._recorder, module)

    def _patch(self, recorder: Recorder, module: ModuleType) -> None:
        if module.__name__ == "torch._dynamo":
            recorder.guard.hide_from(module)
        if module.__name__ == "torch":
            from .pytorch import TorchHooks

            self._torch = TorchHooks(recorder, module)
        elif self._torch is not None:
            self._torch.patch_library(module)
