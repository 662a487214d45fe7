"""Calls back around the import of chosen modules, without importing anything itself."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # every Python process of the job loads this file, and typing is slow to import
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Sequence


class ImportWatcher:
    def __init__(self, names: Sequence[str], before: Callable[[], None], after: Callable[[ModuleType], None]) -> None:
        self._names = names
        self._before = before
        self._after = after
        self._searching: set[str] = set()

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._names:
            if sys.modules.get(name) is not None:
                self._before()
                self._after(sys.modules[name])

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._names or name in self._searching:
            return None
        self._searching.add(name)
        try:
            specs = (f.find_spec(name, path, target) for f in list(sys.meta_path) if hasattr(f, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        # A file's loader is its own. One that serves many modules is left alone.
        if spec is not None and getattr(spec.loader, "name", None) == name:
            self._watch_loader(spec.loader)
        return spec

    def _watch_loader(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            if self in sys.meta_path:
                self._before()
            execute(module)
            if self in sys.meta_path:
                self._after(module)

        loader.exec_module = exec_module


class MarksFinder:
    """Lets a job say `import stepscope` for step() and span() where stepscope is not installed. It is asked last."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "stepscope":
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from contextlib import nullcontext

        from .. import marks

        def record(folder: object = None, **settings: object) -> object:
            return nullcontext(marks.attached.folder if marks.attached else None)

        vars(module).update(step=marks.step, span=marks.span, record=record)
