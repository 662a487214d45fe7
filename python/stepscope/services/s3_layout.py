"""How files and keys answer to each other.

S3 cannot append. So while a log grows, its first bytes are the object NAME.log, and each later piece is an object
NAME.log.from-OFFSET. Pieces may overlap, since a log's bytes never change. A finished upload has none.
"""

from __future__ import annotations

import os
import re

RUN_MANIFEST = "run.json"
AGENT_FOLDER = "agent"
NOTES_FOLDER = ".upload"  # in the local folder: what has been sent, and who is sending
LOG_MAGIC = b"STEPSLOG"

_PIECE = re.compile(r"(.+\.log)\.from-([0-9]{1,18})", re.DOTALL)
_UNREAD = re.compile(
    r"\.(tar|tar\.\w+|tgz|zip|whl"  # archives, such as a job's model.tar.gz
    r"|pt|pth|ckpt|safetensors|bin|h5|hdf5|keras|onnx|distcp|gguf|msgpack|data-\d+-of-\d+"  # checkpoints
    r"|tfrecords?|jpe?g|png|gif|webp|mp3|mp4|wav|flac)$"  # training data
    r"|(^|/)(saved_model\.pb|rule-output/.*)$",
    re.IGNORECASE,
)
_LONGEST_NAME, _LONGEST_PATH = 255, 2048


def piece_name(name: str, start: int) -> str:
    return f"{name}.from-{start:012d}" if start else name


def split_piece(name: str) -> tuple[str, int]:
    piece = _PIECE.fullmatch(name)
    return (piece[1], int(piece[2])) if piece else (name, 0)


def is_wanted(name: str, names: set[str]) -> bool:
    """Formats are told by content, so only what plainly is no profile is left out."""
    run, agent, _ = f"/{name}".partition(f"/{AGENT_FOLDER}/")
    return not _UNREAD.search(name) and not (agent and f"{run}/{RUN_MANIFEST}"[1:] in names)


def as_path(key: str) -> str | None:
    """A relative path that stays inside its folder, or None for a key that has none."""
    parts = [part for part in key.split("/") if part not in ("", ".")]
    path = "/".join(parts)
    if ".." in parts or "\0" in key or len(os.fsencode(path)) > _LONGEST_PATH:
        return None
    return path if all(len(os.fsencode(part)) <= _LONGEST_NAME for part in parts) else None
