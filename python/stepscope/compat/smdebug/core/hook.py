"""What the frameworks' hooks share. They save through the same code as `stepscope record --tensors`."""

from __future__ import annotations

import atexit
import json
import math
import os
import sys
from typing import Any, Callable, ClassVar, Iterable, Mapping, TypeVar

from ....agent.boot.imports import ImportWatcher
from ....agent.core import native
from ....agent.core.guard import Guard
from ....agent.core.ranks import rank_and_world_size
from ....agent.frameworks.keras.arrays import ArrayAdapters
from ....agent.tensors import native_api as kinds
from ....agent.tensors import settings as tensor_settings
from ....agent.tensors.files import FileOutput
from ....agent.tensors.saver import Saver
from ....agent.tensors.settings import Cadence, Settings, Storage, as_list, flag, keys_of_mode, make_storage
from ....agent.tensors.values import TensorInfo
from ..exceptions import SMDebugError
from ._timeline import Timeline
from .collection import Collection
from .modes import ModeKeys
from .reduction_config import ReductionConfig
from .save_config import SaveConfig, SaveConfigMode

_Hook = TypeVar("_Hook", bound="BaseHook")
_PART = "tensors"
_END_MARKER = "training_job_end.ts"
_DEFAULT_CONFIG, _DEFAULT_OUT_DIR = "/opt/ml/input/config/debughookconfig.json", "/opt/ml/output/tensors"

_current: BaseHook | None = None


def _print_warning(folder: bytes, message: bytes) -> None:
    print("stepscope: warning:", message.decode(errors="replace"), file=sys.stderr)


def _checked_folder(out_dir: str | os.PathLike[str] | None) -> str:
    if out_dir is None:
        raise SMDebugError("a hook needs an out_dir")
    if "://" in os.fspath(out_dir):
        raise SMDebugError(f"out_dir takes a local folder, not {out_dir}")
    folder = os.path.abspath(os.path.expanduser(out_dir))
    if os.path.exists(os.path.join(folder, _END_MARKER)):
        raise SMDebugError(f"{folder} holds the tensors of a job that has ended; give another out_dir")
    return folder


def _save_config(*levels: Mapping[str, Any]) -> SaveConfig:
    return SaveConfig({mode: SaveConfigMode(**keys_of_mode(mode.value, *levels)) for mode in ModeKeys})


class BaseHook:
    _COLLECTIONS: ClassVar[Mapping[str, tuple[str, ...]]]  # that always exist, with their regular expressions
    _ALWAYS_SAVED: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        out_dir: str | os.PathLike[str] | None = None,
        export_tensorboard: bool = False,
        tensorboard_dir: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        reduction_config: ReductionConfig | None = None,
        save_config: SaveConfig | SaveConfigMode | Mapping[ModeKeys, SaveConfigMode] | None = None,
        include_regex: str | Iterable[str] | None = None,
        include_collections: Iterable[str] | None = None,
        save_all: bool = False,
        include_workers: str = "one",
    ) -> None:
        self.out_dir = _checked_folder(out_dir)
        board = tensorboard_dir or (os.path.join(self.out_dir, "tensorboard") if export_tensorboard else None)
        self.tensorboard_dir = os.path.abspath(os.path.expanduser(board)) if board else None
        self.dry_run, self.save_all = dry_run, save_all
        self.save_all_workers = tensor_settings.has_all_workers(include_workers)
        self.save_config = SaveConfig.parse(save_config)
        self.reduction_config = reduction_config or ReductionConfig(save_raw_tensor=True)
        listed = [include_collections] if isinstance(include_collections, str) else include_collections or ()
        self.include_collections = [*listed, *(name for name in self._ALWAYS_SAVED if name not in listed)]
        self.mode, self.step, self.mode_steps = ModeKeys.GLOBAL, -1, dict.fromkeys(ModeKeys, -1)
        self._collections = {name: Collection(name, patterns) for name, patterns in self._COLLECTIONS.items()}
        if include_regex:
            self.get_collection("default").include(include_regex)
            self.include_collections.append("default")
        self._saver: Saver | None = None
        self._files: FileOutput | None = None
        self._early: list[Callable[[Saver], None]] = []  # what was given before the first step
        self._libraries = ArrayAdapters()
        self._timeline = Timeline(lambda path, text: self._open_files().add_file(path, text))
        self._owner = os.getpid()
        self._start_guarding()
        set_hook(self)

    def _start_guarding(self) -> None:
        library = native.Native()
        library.warn = _print_warning
        self._guard = guard = Guard(library, self.out_dir)
        compiler = ImportWatcher(
            ("torch._dynamo",), lambda: None, lambda found: guard.run(_PART, guard.hide_from, found)
        )
        compiler.start()
        guard.on_close(compiler.stop)
        atexit.register(self.close)

    @classmethod
    def create_from_json_file(cls: type[_Hook], json_file_path: str | os.PathLike[str] | None = None) -> _Hook:
        """From a debughookconfig.json; by default the one that SMDEBUG_CONFIG_FILE_PATH names, or SageMaker's."""
        path = json_file_path or os.environ.get("SMDEBUG_CONFIG_FILE_PATH", _DEFAULT_CONFIG)
        with open(path, encoding="utf-8-sig") as file:
            try:
                return cls._create(json.load(file))
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None

    @classmethod
    def _create(cls: type[_Hook], config: object) -> _Hook:
        if not isinstance(config, dict):
            raise ValueError("the configuration should be one JSON object")
        tensor_settings.parse_settings({"HookParameters": None, **config})
        given, collections = tensor_settings.sagemaker_parameters(config)
        storage = make_storage(given, Storage(is_raw=True))
        hook = cls(
            out_dir=config.get("LocalPath", _DEFAULT_OUT_DIR),
            export_tensorboard=flag(given, "export_tensorboard", False),
            tensorboard_dir=given.get("tensorboard_dir"),
            reduction_config=ReductionConfig._of(storage),
            save_config=_save_config(given),
            include_regex=as_list(given.get("include_regex")),
            include_collections=list(collections),
            save_all=flag(given, "save_all", False),
            include_workers=given.get("include_workers", "one"),
        )
        for name, own in collections.items():
            collection = hook.get_collection(name)
            collection.include(as_list(own.get("include_regex")))
            collection.save_config = _save_config(given, own)
            collection.reduction_config = ReductionConfig._of(make_storage(own, storage))
            collection.save_histogram = flag(own, "save_histogram", True)
        return hook

    def get_collection(self, name: str, create: bool = True) -> Collection:
        """Changes to it count until the first step."""
        if create and name not in self._collections:
            self._collections[name] = Collection(name)
        return self._collections[name]

    def get_collections(self) -> dict[str, Collection]:
        return self._collections

    def set_mode(self, mode: ModeKeys) -> None:
        """For the steps that begin from now on."""
        self.mode = ModeKeys(getattr(mode, "value", mode))

    def _resolve(self, collection: Collection) -> tensor_settings.Collection:
        own, name = SaveConfig.parse(collection.save_config or {}), collection.name
        cadences = {
            mode.value: (own.mode_save_configs[mode] or self.save_config.get_save_config(mode))._cadence()
            if self.save_all or name in self.include_collections
            else Cadence(None)
            for mode in ModeKeys
        }
        storage = (collection.reduction_config or self.reduction_config)._storage()
        resolved = tensor_settings.Collection(
            name, collection.include_regex, cadences, storage, collection.save_histogram
        )
        resolved.names = collection.tensor_names
        return resolved

    def _settings(self) -> Settings:
        if self._saver is not None:
            return self._saver.settings
        collections = [
            self.get_collection(name) for name in dict.fromkeys([*self._collections, *self.include_collections])
        ]
        return Settings([*map(self._resolve, collections)], self.save_all_workers, self.tensorboard_dir is not None)

    def _is_writer(self) -> bool:
        return not self.dry_run and (self.save_all_workers or rank_and_world_size()[0] == 0)

    def _open_files(self) -> FileOutput:
        if self._files is None:
            rank, size = rank_and_world_size()
            workers, self._owner = max(size, 1) if self.save_all_workers else 1, os.getpid()
            self._files = FileOutput(self._settings, self.out_dir, self.tensorboard_dir, None, rank, workers)
            # multiprocessing ends its children with os._exit, which runs these and no other exit handlers.
            if "multiprocessing.util" in sys.modules:
                sys.modules["multiprocessing.util"].Finalize(None, self.close, exitpriority=0)
        return self._files

    def _begin_step(self, count: int = 1) -> Saver:
        """`count` steps that are made by one call are saved as the first."""
        if self._saver is None:
            is_writer = self._is_writer()
            self._saver = Saver(self._settings(), [self._open_files()] * is_writer, has_log=False, is_chosen=is_writer)
        mode_step = self.step + 1 if self.mode is ModeKeys.GLOBAL else self.mode_steps[self.mode] + 1
        self._saver.begin_step(self.step + 1, self.mode.value, mode_step, count)
        self.step += count
        self.mode_steps[self.mode] += count
        self.mode_steps[ModeKeys.GLOBAL] = self.step
        while self._early:
            self._early.pop(0)(self._saver)
        return self._saver

    def _save(self, info: TensorInfo, value: Any, collections: Iterable[str] = ()) -> None:
        adapted = self._libraries.adapt([value] if isinstance(value, (int, float)) else value)
        x = None if adapted is None else adapted[1].plain(adapted[0])
        if adapted is None or x is None:
            raise TypeError(f"{info.name} should be a tensor, an array or a number, not {type(value).__name__}")
        if info.role == kinds.SCALAR and math.prod(x.shape) != 1:
            raise TypeError(f"{info.name} should be one number, but has the shape {tuple(x.shape)}")
        arrays, groups = adapted[1], [self.get_collection(name) for name in collections]
        for collection in groups:
            collection.add_tensor_name(info.name)
        if self._saver is None:
            x = arrays.copy(x)

        def save(saver: Saver) -> None:
            known = {each.name for each in saver.settings.collections}
            saver.settings.collections.extend(self._resolve(each) for each in groups if each.name not in known)
            saver.add_as_given(info, x, arrays)

        if self._saver is None:
            self._early.append(save)
        else:
            self._guard.run(_PART, save, self._saver)

    def save_scalar(self, name: str, value: Any, sm_metric: bool = False, timestamp: float | None = None) -> None:
        """Save a number as `scalar/NAME` in the current step, whatever the interval. It takes the step's time."""
        self._save(TensorInfo("scalar/" + name, kinds.SCALAR), value)

    def save_tensor(
        self, tensor_name: str, tensor_value: Any, collections_to_write: str | Iterable[str] = "default"
    ) -> None:
        """Save a tensor whole in the current step, whatever the interval."""
        names = [collections_to_write] if isinstance(collections_to_write, str) else collections_to_write
        self._save(TensorInfo(tensor_name, kinds.OTHER), tensor_value, names)

    def record_trace_events(
        self,
        timestamp: float,
        training_phase: str = "",
        op_name: str = "",
        phase: str = "X",
        duration: float = 1,
        **kwargs: Any,
    ) -> None:
        """Add an event to the timeline. `timestamp` is in seconds since 1970, and `duration` in seconds."""
        if not self.dry_run:
            event = float(timestamp), str(training_phase), str(op_name), phase, float(duration), kwargs
            self._guard.run("trace events", self._timeline.add, *event)

    def close(self) -> None:
        """Write what is left, mark the trial as ended, and take the hooks away. This also happens at exit."""
        if not self._guard.is_open or self._owner != os.getpid():
            return
        atexit.unregister(self.close)
        self._guard.run("trace events", self._timeline.flush)
        self._guard.run("the last tensors", self._finish)
        if self._files is not None:
            self._files.close()
        self._guard.close()
        if _current is self:
            del_hook()

    def _finish(self) -> None:
        if self._early:
            self._begin_step()
        if self._saver is not None:
            self._saver.flush()
        if self._saver.is_chosen if self._saver is not None else self._is_writer():
            self._open_files().describe_collections()
            self._open_files().add_file(_END_MARKER, "")


def set_hook(custom_hook: BaseHook | None) -> None:
    global _current
    _current = custom_hook


def del_hook() -> None:
    set_hook(None)


def _get_hook(kind: type[_Hook], path: str | None, creates: bool) -> _Hook | None:
    if isinstance(_current, kind):
        return _current
    try:
        return kind.create_from_json_file(path) if creates else None
    except FileNotFoundError:
        return None
