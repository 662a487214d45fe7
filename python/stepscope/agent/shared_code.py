"""What the agent asks of libstepscope-record whether or not it is recording, so that there is one copy of each."""

from __future__ import annotations

import ctypes
import functools

from . import native


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    return ctypes.PyDLL(native.library_path())


def launchers_rank_and_world_size() -> tuple[int, int]:
    """From the environment as it is now; -1 for what it does not say."""
    answer = (ctypes.c_int64 * 2)()
    library().stepscope_private_launch(answer)
    return answer[0], answer[1]


def redact(text: str) -> str:
    encoded = native.encode(text).replace(b"\0", b" ")
    buffer = ctypes.create_string_buffer(encoded)
    length = library().stepscope_private_redact(buffer, ctypes.c_size_t(len(encoded)))
    return buffer.raw[:length].decode("utf-8", "replace")


def mark_nvtx(name: str, *, begins: bool) -> None:
    library().stepscope_private_mark_nvtx(native.encode(name), begins)
