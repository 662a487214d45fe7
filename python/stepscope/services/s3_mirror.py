"""Keeps a copy of an s3:// PATH in the cache folder. src/model/mirrors.c evicts it, and shares these names.

HASH.mirror/BUCKET/KEY   the files; HASH is of the endpoint and the URI
HASH.mirror/.index       a line for each file that was fetched, with its objects' ETags
HASH.mirror/.size        its bytes, and by its time, when it was last used
HASH.mirror/.lock        held while it is changed or evicted
HASH.mirror/.users/      PID@HOST for each process that reads it
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

import botocore.exceptions

from . import s3, s3_layout
from .failure import ServiceError
from .s3_download import Downloader, Piece, joined

# An upload may replace or remove an object between our listing and our request for it.
MAX_LISTINGS = 4
CHANGED_MEANWHILE = (404, 412, 416)
MAX_WARNINGS = 10
BAR_WIDTH, BAR_DELAY_S = 24, 0.3


class Mirror:
    def __init__(self, location: s3.Location, progress: s3.Progress) -> None:
        self.location, self.progress = location, progress
        self.client = s3.make_client()
        self.downloader = Downloader(self.client, location.bucket, progress)
        self.warnings: list[str] = []
        self.has_objects = False
        self.lock: int | None = None
        self.index: dict[str, list[Any]] = {}  # by path: the file's size, then the ETags

    def sync(self, cache: str, user: str) -> dict[str, Any]:
        root = s3_layout.as_path(f"{self.location.bucket}/{self.location.key}")
        if not root or not self.location.bucket:
            raise ServiceError("give s3://BUCKET/PREFIX, with no '..' and at most 255 bytes between slashes")
        name = hashlib.sha256(f"{self.client.meta.endpoint_url} {self.location}".rstrip("/").encode()).hexdigest()
        self.folder = Path(cache, f"{name[:16]}.mirror")
        # A PATH that cannot be read is to leave nothing in the cache.
        files = None if self.folder.exists() else self._list()
        self._enter(user)
        for listings in range(1, MAX_LISTINGS + 1):
            if self._update(self._list() if files is None else files):
                break
            files = None
            if listings == MAX_LISTINGS:
                raise ServiceError("its objects change faster than they can be fetched", transient=True)
        if not self.index:
            (self.folder / root).mkdir(parents=True, exist_ok=True)
        extra = len(self.warnings) - MAX_WARNINGS
        return {
            "path": f"{self.folder.name}/{root}",
            "has_objects": self.has_objects,
            "bytes": sum(entry[0] for entry in self.index.values()),
            "warnings": self.warnings[:MAX_WARNINGS]
            + [f"{self.location}: {extra} more objects were skipped"] * (extra > 0),
        }

    def _enter(self, user: str) -> None:
        lock = self.folder / ".lock"
        while self.lock is None:
            # It may be evicted while we wait for it.
            with contextlib.suppress(FileNotFoundError):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                file = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
                s3.wait_for_lock(file, self.progress)
                if os.path.samestat(os.fstat(file), lock.stat()):
                    self.lock = file
        (self.folder / ".users").mkdir(exist_ok=True)
        (self.folder / ".users" / user).touch()
        with contextlib.suppress(FileNotFoundError), open(self.folder / ".index", "rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError):
                    path, size, *etags = json.loads(line)
                    self.index[str(path)] = [int(size), *etags]

    def _warn(self, key: str, cause: str) -> None:
        self.warnings.append(f"s3://{self.location.bucket}/{key}: {cause}; skipped".replace("\0", "\\0"))

    def _find_one_object(self) -> list[dict[str, Any]]:
        if self.location.key == self.location.prefix:
            return []
        try:
            head = self.client.head_object(Bucket=self.location.bucket, Key=self.location.key)
        except botocore.exceptions.ClientError as error:
            if s3.status_of(error) == 404:
                return []
            raise
        return [{**head, "Key": self.location.key, "Size": head["ContentLength"]}]

    def _find_objects(self) -> list[dict[str, Any]]:
        try:
            objects = list(s3.list_objects(self.client, self.location, self.progress))
        except botocore.exceptions.ClientError as error:
            # One may be allowed to read an object and not to list.
            with contextlib.suppress(botocore.exceptions.ClientError):
                if s3.status_of(error) == 403 and (objects := self._find_one_object()):
                    return objects
            raise
        return objects or self._find_one_object()

    def _list(self) -> dict[str, list[Piece]]:
        """By their paths in the mirror."""
        self.warnings = []
        objects = self._find_objects()
        self.has_objects = bool(objects)
        # A run's own manifest may be just under the prefix, and a folder above the prefix says nothing of it.
        skipped = len(self.location.prefix)
        names = {entry["Key"][skipped:] for entry in objects}
        files: dict[str, list[Piece]] = {}
        for entry in objects:
            key = entry["Key"]
            is_named = key == self.location.key
            if key.endswith("/") or not (is_named or s3_layout.is_wanted(key[skipped:], names)):
                continue
            whole, start = (key, 0) if is_named else s3_layout.split_piece(key)
            path = s3_layout.as_path(f"{self.location.bucket}/{whole}")
            piece = Piece(start, entry["Size"], key, entry["ETag"], entry["LastModified"].timestamp())
            if path is None or whole.endswith("/."):
                self._warn(key, "its key is not a valid file name")
            elif any(other.start == start for other in files.get(path, [])):
                self._warn(key, "another key maps to the same local file name")
            else:
                files.setdefault(path, []).append(piece)
        folders = {path[:at] for path in files for at, letter in enumerate(path) if letter == "/"}
        for path in sorted(folders.intersection(files)):
            # Some tools mark a folder with an empty object.
            if (piece := files.pop(path)[0]).size:
                self._warn(piece.key, "it is both an object and a folder of other objects")
        return {path: chain for path, pieces in files.items() if (chain := joined(pieces))}

    def _remove_all_but(self, files: dict[str, list[Piece]]) -> dict[str, int]:
        """Gives the sizes of the files that stay."""
        sizes = {}
        for folder, _, names in os.walk(self.folder / self.location.bucket, topdown=False):
            inner = os.path.relpath(folder, self.folder)
            for path in (f"{inner}/{name}" for name in names):
                if path in files:
                    sizes[path] = os.lstat(f"{self.folder}/{path}").st_size
                else:
                    os.unlink(f"{self.folder}/{path}")
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return sizes

    def _update(self, files: dict[str, list[Piece]]) -> bool:
        """False if the listing proved out of date."""
        sizes = self._remove_all_but(files)
        self.index = {path: entry for path, entry in self.index.items() if sizes.get(path) == entry[0]}
        stale = [path for path, chain in files.items() if self.index.get(path, [])[1:] != [p.etag for p in chain]]
        needed = sum(
            files[path][-1].end - (sizes[path] if path.endswith(".log") and path in sizes else 0) for path in stale
        )
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise ServiceError(
                f"it needs {needed / 1e6:,.0f} MB in {self.folder.parent}, where {free / 1e6:,.0f} MB are free; "
                "give a more specific prefix, or set XDG_CACHE_HOME"
            )
        self.progress.total = self.progress.done + needed
        (self.folder / ".size").write_text(f"{sum(chain[-1].end for chain in files.values())}\n")
        shutil.rmtree(self.folder / ".drafts", ignore_errors=True)
        (self.folder / ".drafts").mkdir()
        outdated: list[str] = []
        # Written line by line, so that an interrupted download goes on where it stopped.
        with open(self.folder / ".index", "w" if stale else "a") as journal:
            journal.writelines(json.dumps([path, *entry]) + "\n" for path, entry in self.index.items() if stale)
            journal.flush()

            def refresh(path: str) -> None:
                if self._refresh(path, files[path], outdated):
                    os.write(journal.fileno(), json.dumps([path, *self.index[path]]).encode() + b"\n")

            s3.in_parallel(refresh, stale)
        return not outdated

    def _refresh(self, path: str, chain: list[Piece], outdated: list[str]) -> bool:
        target, draft = self.folder / path, f"{self.folder}/.drafts/{threading.get_ident()}"
        known = self.index.get(path)
        # One object that changed and did not grow was replaced, and no tail would show where.
        may_have_grown = known and (known[0] < chain[-1].end or len(known) > 2 or len(chain) > 1)
        try:
            if not (may_have_grown and self.downloader.extend(chain, str(target), draft)):
                self.downloader.fetch(chain, draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                os.replace(draft, target)
        except botocore.exceptions.ClientError as error:
            if s3.code_of(error) == "InvalidObjectState":
                self._warn(chain[0].key, "it is archived, and has to be restored first")
            elif s3.status_of(error) in CHANGED_MEANWHILE:
                outdated.append(path)
            else:
                cause = s3.explain(error)
                name = chain[0].key[len(self.location.prefix) :]
                raise ServiceError(f"{name}: {cause}" if name else str(cause), transient=cause.transient) from None
            return False
        # Readers tell a running job by its files' times.
        os.utime(target, (time.time(), max(piece.modified for piece in chain)))
        self.index[path] = [target.stat().st_size, *(piece.etag for piece in chain)]
        self.progress.add()
        return True


class Bar:
    def __init__(self, progress: s3.Progress, is_wanted: bool) -> None:
        self.progress = progress
        self.is_wanted = is_wanted and os.isatty(2)
        self.due = time.monotonic() + BAR_DELAY_S
        self.width = 0

    def draw(self) -> None:
        if not (self.is_wanted and self.progress.total > 0 and time.monotonic() > self.due):
            return
        share = min(max(self.progress.done / self.progress.total, 0), 1)
        bar = "#" * int(share * BAR_WIDTH)
        line = f"downloading [{bar:{BAR_WIDTH}}] {share:4.0%} of {self.progress.total / 1e6:,.1f} MB"
        self.width = max(self.width, len(line))
        print("\r" + line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.width:
            print("\r" + " " * self.width + "\r", end="", file=sys.stderr, flush=True)


def sync(uri: str, cache: str, user: str, shows_progress: bool) -> dict[str, Any]:
    progress = s3.Progress()
    bar = Bar(progress, shows_progress)
    mirrors: list[Mirror] = []
    asker = os.getppid()

    def work() -> dict[str, Any]:
        mirrors.append(Mirror(s3.Location.parse(uri), progress))
        return mirrors[0].sync(cache, user)

    def tick() -> None:
        if os.getppid() != asker:
            raise ServiceError("the command has ended")
        if mirrors and mirrors[0].lock is not None:
            os.utime(mirrors[0].lock)
        bar.draw()

    try:
        return s3.supervise(work, progress, tick)
    finally:
        bar.clear()
