"""Calls libstepscope, whose side of this is src/library/call.h. ctypes releases the GIL for each call."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys
import threading
import weakref
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Callable, Mapping

from ._errors import QueryError, ReadError, WriteError

ERROR_SIZE = 4096
OPERAND = ""  # as the name of an option

_BLAMED = (QueryError, ReadError, WriteError)


class _Str(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "new_opened": (c_void_p, c_void_p),
    "free_opened": (None, c_void_p),
    "new_call": (c_void_p, c_void_p),
    "free_call": (None, c_void_p),
    "perform": (c_bool, c_void_p, c_void_p, c_void_p, c_void_p, c_char_p),
    "cancel": (None, c_void_p),
    "blame": (c_int, c_void_p),
    "text": (_Str, c_void_p),
    "row_count": (c_size_t, c_void_p),
    "column_name": (c_char_p, c_void_p, c_size_t),
    "copy_column": (c_int, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p),
    "print_table": (c_bool, c_void_p, c_size_t, c_size_t, c_void_p),
}

# The core words its messages for the command line.
_PYTHON_WORDS = [
    (r"`stepscope show runs`", "stepscope.runs(PATH)"),
    (r"`stepscope show`", "stepscope.views()"),
    (r"`stepscope show (\w+)`", r'view("\1")'),
    (r"takes no --param", "takes no parameters"),
    (r"(?<![^ ])--peak-tflops\b", "peak_tflops"),
    (r"(?<![^ ])--rule:", "rules:"),
    (r"can be shown --by\b", "can be shown by"),
    (r"(?<![^ ])--(ranks|steps|time|by|threads)\b", r"`\1`"),
]


@functools.lru_cache(maxsize=None)
def function(name: str) -> Any:
    found = _load()["stepscope_private_" + name]
    if name in _SIGNATURES:
        found.restype, *found.argtypes = _SIGNATURES[name]
    return found


@functools.lru_cache(maxsize=None)
def _load() -> ctypes.CDLL:
    # For src/services/bridge.c. It stays out of os.environ.
    os.putenv("STEPSCOPE_PRIVATE_PYTHON", sys.executable or "")
    return ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libstepscope.so"))


def _as_words(options: Mapping[str, object]) -> ctypes.Array[c_char_p]:
    """None leaves an option out, and a list repeats it."""
    words = []
    for name, given in options.items():
        for value in given if isinstance(given, list) else [] if given is None else [given]:
            word = os.fsencode(value) if isinstance(value, (bytes, os.PathLike)) else _encode(str(value))
            if b"\0" in word:
                raise QueryError(f"{value!r} holds a NUL character")
            words += [_encode(name), word]
    return (c_char_p * (len(words) + 1))(*words)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Handle:
    """Something of the library's, which is freed along with this object."""

    def __init__(self, kind: str, options: Mapping[str, object]) -> None:
        self.address: int = function("new_" + kind)(_as_words(options))
        if not self.address:
            raise MemoryError
        finalizer = weakref.finalize(self, function("free_" + kind), self.address)
        finalizer.atexit = False  # an interrupted call may still be using it


class OpenedRuns(_Handle):
    """The runs under some paths, and the one of them that is open. Calls on it take turns."""

    def __init__(self, options: Mapping[str, object]) -> None:
        super().__init__("opened", options)
        self.turn = threading.RLock()
        self.whole_report: str | None = None  # as JSON, once it has been asked for


class Call(_Handle):
    """Holds a call's results: a table, text, or both."""

    def __init__(self, options: Mapping[str, object]) -> None:
        super().__init__("call", options)

    @property
    def content(self) -> bytes:
        text = function("text")(self.address)
        return ctypes.string_at(text.data, text.length)

    @property
    def memory(self) -> memoryview:
        """The content with no copy. It is valid while this object lives."""
        text = function("text")(self.address)
        return memoryview((ctypes.c_char * text.length).from_address(text.data)).cast("B")

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


def _perform(name: str, result: Call, opened: OpenedRuns | None, baseline: OpenedRuns | None) -> None:
    error = ctypes.create_string_buffer(ERROR_SIZE)
    with contextlib.ExitStack() as turns:
        # In one order, so that two comparisons of the same runs cannot wait for each other.
        for one in sorted(filter(None, [opened, baseline]), key=id):
            turns.enter_context(one.turn)
        addresses = [one and one.address for one in (opened, baseline)]
        if function("perform")(result.address, function(name), *addresses, error):
            return
    if not error.value:
        raise MemoryError
    message = error.value.decode(errors="replace")
    for pattern, words in _PYTHON_WORDS:
        message = re.sub(pattern, words, message)
    raise _BLAMED[function("blame")(result.address)](message)


def _interruptibly(work: Callable[[], None], cancel: Callable[[], None]) -> None:
    """Python handles signals only in its main thread and outside C, so that thread waits while another works."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    failures: list[BaseException] = []
    finished = threading.Event()

    def run() -> None:
        try:
            work()
        except BaseException as failure:
            failures.append(failure)
        finished.set()

    try:
        try:
            threading.Thread(target=run, name="stepscope", daemon=True).start()
        except RuntimeError:  # no threads are to be had, as while the interpreter exits
            run()
        finished.wait()
    except BaseException:
        cancel()
        raise
    if failures:
        raise failures.pop().with_traceback(None)


def call(
    name: str, options: Mapping[str, object], opened: OpenedRuns | None = None, baseline: OpenedRuns | None = None
) -> Call:
    """Performs the LIBRARY_CALL of that name."""
    result = Call(options)
    _interruptibly(lambda: _perform(name, result, opened, baseline), lambda: function("cancel")(result.address))
    return result


def call_briefly(name: str, options: Mapping[str, object], opened: OpenedRuns) -> Call:
    """For a call that is over too soon to be worth a thread. Ctrl-C waits for it."""
    result = Call(options)
    _perform(name, result, opened, None)
    return result
