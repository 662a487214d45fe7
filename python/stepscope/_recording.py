"""stepscope.record(): recording from inside the program."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

if TYPE_CHECKING:
    import ctypes

    Window = str | range | tuple[int, int]

_ERROR_SIZE = 4096


def _load_library() -> ctypes.CDLL:
    import ctypes

    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libstepscope.so"))
    for name, result, arguments in [
        ("start_recording", ctypes.c_void_p, [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]),
        ("plan_name", ctypes.c_char_p, [ctypes.c_void_p]),
        ("recording_folder", ctypes.c_char_p, [ctypes.c_void_p]),
        ("agent_folder", ctypes.c_char_p, [ctypes.c_void_p]),
        ("finish_recording", None, [ctypes.c_void_p, ctypes.c_int]),
    ]:
        function = getattr(library, "stepscope_private_" + name)
        function.restype, function.argtypes = result, arguments
    return library


@contextlib.contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) != values[name]:
                continue  # the program has set its own since
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _as_text(setting: object) -> str:
    if isinstance(setting, range) and setting.step == 1:
        return f"{setting.start}:{setting.stop}"
    if isinstance(setting, (tuple, list)):
        is_pair = all(isinstance(item, int) for item in setting)
        return (":" if is_pair else ",").join(map(_as_text, setting))
    return str(setting)


def _tensor_settings(tensors: object) -> str | None:
    import json

    if isinstance(tensors, Mapping):
        from .agent.tensor_settings import parse_settings

        tensors = json.loads(json.dumps(dict(tensors), default=lambda x: list(x) if isinstance(x, range) else str(x)))
        parse_settings(tensors)
    return None if tensors is None else json.dumps(tensors, default=str)


def _start(
    library: ctypes.CDLL,
    folder: str | os.PathLike[str] | None,
    config: str | os.PathLike[str] | None,
    settings: dict[str, object],
) -> int | None:
    import ctypes

    words = [word.encode() for key, value in settings.items() if value is not None for word in (key, _as_text(value))]
    error = ctypes.create_string_buffer(_ERROR_SIZE)
    recording: int | None = library.stepscope_private_start_recording(
        None if folder is None else os.fsencode(folder),
        (ctypes.c_char_p * (len(words) + 1))(*words),
        None if config is None else os.fsencode(config),
        error,
    )
    if error.value:
        raise ValueError(error.value.decode(errors="replace"))
    return recording


@contextlib.contextmanager
def record(
    folder: str | os.PathLike[str] | None = None,
    *,
    detailed: Window | Sequence[Window] | None = None,
    dataloader: Window | Sequence[Window] | None = None,
    python: Window | Sequence[Window] | None = None,
    python_profiler: str | None = None,
    python_timer: str | None = None,
    detailed_when_slow: float | None = None,
    stall_seconds: float | None = None,
    max_disk: str | int | None = None,
    tensors: bool | Mapping[str, object] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Iterator[str | None]:
    """Record the `with` block as `stepscope record` would, and print the verdict on stderr when it ends.

    `folder` is the run folder; the default is a new one in stepscope-runs/. One that holds another run is never
    overwritten: a sibling is used. The `with` statement gives the folder's absolute path, or None if it could not be
    written, in which case the block runs unrecorded after one warning.

    The keywords are the options of `stepscope record`. A window is "5:8", (5, 8), range(5, 8) or "30s:40s", or a list
    of them. `max_disk` is bytes, or a size such as "500M". `tensors` is True, or the settings that the configuration
    file has under that key. A wrong value raises ValueError.

    Leaving the block removes every hook, timer and thread. Inside a recording that is already running, the block
    stays part of that one, and that one's settings hold.
    """
    from .agent import attachment, marks

    outer = getattr(sys.modules.get("_stepscope_agent.marks"), "attached", None) or marks.attached
    if outer is not None:
        print(f"stepscope: already recording in {outer.folder}; this block is part of that run", file=sys.stderr)
        yield outer.folder
        return

    library = _load_library()
    settings: dict[str, object] = {
        "detailed": detailed,
        "dataloader": dataloader,
        "python": python,
        "python_profiler": python_profiler,
        "python_timer": python_timer,
        "detailed_when_slow": detailed_when_slow,
        "stall_seconds": stall_seconds,
        "max_disk": max_disk,
        "tensors": _tensor_settings(tensors),
    }
    recording = _start(library, folder, config, settings)
    if not recording:
        yield None
        return
    run_folder = os.fsdecode(library.stepscope_private_recording_folder(recording))
    agent_folder = os.fsdecode(library.stepscope_private_agent_folder(recording))
    python_path = os.pathsep.join(filter(None, [agent_folder, os.environ.get("PYTHONPATH")]))
    plan = library.stepscope_private_plan_name(recording).decode()
    agent = attachment.Attachment(run_folder, from_process_start=False)
    owner, status = os.getpid(), 1
    try:
        # Child processes, such as spawned ranks and loader workers, find the agent as they do under the command.
        with _environment(STEPSCOPE_RUN=run_folder, STEPSCOPE_PRIVATE_PLAN=plan, PYTHONPATH=python_path):
            agent.attach()
            agent.wake()
            yield run_folder
        status = 0
    except SystemExit as stop:
        status = stop.code % 256 if isinstance(stop.code, int) else int(stop.code is not None)
        raise
    except BaseException as error:
        agent.note_exception(error)
        raise
    finally:
        agent.detach()
        if os.getpid() == owner:
            library.stepscope_private_finish_recording(recording, status)
            if "IPython" in sys.modules:
                from ._notebook.cells import keep_excerpts

                keep_excerpts(run_folder)
