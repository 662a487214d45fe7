"""stepscope.record(): recording from inside the program."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Iterator

if TYPE_CHECKING:
    import ctypes


def _load_library() -> ctypes.CDLL:
    import ctypes

    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libstepscope.so"))
    for name, result, arguments in [
        ("start_recording", ctypes.c_void_p, [ctypes.c_char_p]),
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


@contextlib.contextmanager
def record(folder: str | os.PathLike[str] | None = None) -> Iterator[str | None]:
    """Record the `with` block as `stepscope record` would, and print the verdict on stderr when it ends.

    `folder` is the run folder; the default is a new one in stepscope-runs/. One that holds another run is never
    overwritten: a sibling is used. The `with` statement gives the folder's absolute path, or None if it could not be
    written, in which case the block runs unrecorded after one warning.

    Leaving the block removes every hook, timer and thread. Inside a recording that is already running, the block
    stays part of that one.
    """
    from .agent import attachment, marks

    outer = getattr(sys.modules.get("_stepscope_agent.marks"), "attached", None) or marks.attached
    if outer is not None:
        print(f"stepscope: already recording in {outer.folder}; this block is part of that run", file=sys.stderr)
        yield outer.folder
        return

    library = _load_library()
    recording = library.stepscope_private_start_recording(None if folder is None else os.fsencode(folder))
    if not recording:
        yield None
        return
    run_folder = os.fsdecode(library.stepscope_private_recording_folder(recording))
    agent_folder = os.fsdecode(library.stepscope_private_agent_folder(recording))
    python_path = os.pathsep.join(filter(None, [agent_folder, os.environ.get("PYTHONPATH")]))
    agent = attachment.Attachment(run_folder, from_process_start=False)
    owner, status = os.getpid(), 1
    try:
        # Child processes, such as spawned ranks and loader workers, find the agent as they do under the command.
        with _environment(STEPSCOPE_RUN=run_folder, PYTHONPATH=python_path):
            agent.attach()
            agent.wake()
            yield run_folder
        status = 0
    except SystemExit as stop:
        status = int(bool(stop.code))
        raise
    finally:
        agent.detach()
        if os.getpid() == owner:
            library.stepscope_private_finish_recording(recording, status)
