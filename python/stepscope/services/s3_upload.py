"""Copies a run folder to S3, a pass at a time. What has been sent is noted in the folder, so any process can go on."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import uuid
from pathlib import Path
from typing import Any, BinaryIO, Iterator

import botocore.exceptions

from . import s3
from .s3_claim import PrefixClaim
from .s3_layout import AGENT_FOLDER, LOG_MAGIC, NOTES_FOLDER, RUN_MANIFEST, piece_name, split_piece

# So many pieces of one level become one of the next. A log then has few objects, and each byte is sent a few times.
MERGED_AT_ONCE = 16
# Any other hidden file is a draft or a lease.
HIDDEN_FILES = (".no-write-has-failed", ".no-hook-has-failed", ".nothing-was-thinned", ".full")
HOSTS_FOLDER = "hosts"


class FileRange:
    """Some bytes of a file that may be growing, as a file of their own."""

    def __init__(self, file: BinaryIO, start: int, end: int, progress: s3.Progress) -> None:
        self.progress = progress
        self.file, self.start, self.size, self.at = file, start, end - start, 0

    def read(self, size: int | None = -1) -> bytes:
        left = max(self.size - self.at, 0)
        data = os.pread(self.file.fileno(), left if size is None or size < 0 else min(size, left), self.start + self.at)
        self.at += len(data)
        self.progress.add()
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self.at, os.SEEK_END: self.size}[whence]
        return self.at

    def tell(self) -> int:
        return self.at

    def close(self) -> None:
        pass


def scan(folder: Path) -> dict[str, list[int]]:
    """Each file's size and time. A host's log says that the job has ended, so it is measured before the others."""
    files = {}
    for parent, folders, names in os.walk(folder):
        is_top = Path(parent) == folder
        folders[:] = [name for name in folders if name[0] != "." and not (is_top and name == AGENT_FOLDER)]
        folders.sort(key=lambda name: name != HOSTS_FOLDER)
        for path in (Path(parent, name) for name in names if name[0] != "." or name in HIDDEN_FILES):
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    files[path.relative_to(folder).as_posix()] = [status.st_size, status.st_mtime_ns]
    files.pop(RUN_MANIFEST, None)  # the claim has sent it
    return files


class Upload:
    def __init__(self, folder: str, uri: str, is_restart: bool) -> None:
        self.folder, self.wanted, self.is_restart = Path(folder), s3.Location.parse(uri.rstrip("/")), is_restart
        self.location = self.wanted  # or its sibling, once that is known
        self.client: Any = None
        self.progress = s3.Progress()
        self.seen: dict[str, list[int]] = {}
        # By name: "status", as scan gives it, and "pieces", each a start and a level.
        self.sent: dict[str, dict[str, Any]] = {}
        self.lock: int | None = None

    def send(self, is_last: bool) -> None:
        """One pass. The last leaves each file as one object."""
        self.progress = s3.Progress()
        s3.supervise(lambda: self._send(self.progress, is_last), self.progress, self._send_heartbeat)

    def _send_heartbeat(self) -> None:
        with contextlib.suppress(OSError):
            if (lock := self.lock) is not None:
                os.utime(lock)

    @contextlib.contextmanager
    def _notes(self, progress: s3.Progress) -> Iterator[tuple[dict[str, Any], Any]]:
        """Recorders that share the folder take turns. Gives the notes, and a function that saves them."""
        name = hashlib.sha256(f"{self.client.meta.endpoint_url} {self.wanted}".encode()).hexdigest()[:16]
        path = self.folder / NOTES_FOLDER / f"{name}.json"
        path.parent.mkdir(exist_ok=True)

        def save() -> None:
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_text(json.dumps(notes))
            draft.replace(path)

        with open(path.with_suffix(".lock"), "a") as lock:
            s3.wait_for_lock(lock.fileno(), progress)
            try:
                notes: dict[str, Any] = json.loads(path.read_text())
            except (FileNotFoundError, ValueError):
                notes = {"owner": uuid.uuid4().hex, "is_restart": self.is_restart, "sent": {}}
                save()
            self.lock = lock.fileno()
            try:
                yield notes, save
            finally:
                self.lock = None
                save()

    def _send(self, progress: s3.Progress, is_last: bool) -> None:
        self.client = self.client or s3.make_client()
        with self._notes(progress) as (notes, save):
            if "key" not in notes:
                claimant = PrefixClaim(self.client, self.folder, notes["owner"], notes["is_restart"])
                notes["key"] = claimant.claim(self.wanted, progress).key
                save()
            self.location, self.sent = s3.Location(self.wanted.bucket, notes["key"]), notes["sent"]
            before, self.seen = self.seen, scan(self.folder)
            if is_last:
                self._check_what_is_there(progress)

            def send_file(name: str) -> None:
                with contextlib.suppress(FileNotFoundError), open(self.folder / name, "rb") as file:
                    if not is_last and name.endswith(".log") and file.read(len(LOG_MAGIC)) == LOG_MAGIC:
                        self._send_growth(name, file, progress)
                    # Any other file that keeps changing would be sent over and over, so it waits until it rests.
                    elif is_last or name not in self.sent or before.get(name) == self.seen[name]:
                        self._send_from(name, file, [[0, 0]], progress)

            due = [name for name in self.seen if self._is_due(name, is_last)]
            s3.in_parallel(send_file, [name for name in due if not name.startswith(HOSTS_FOLDER + "/")])
            s3.in_parallel(send_file, [name for name in due if name.startswith(HOSTS_FOLDER + "/")])
            for name in set(self.sent).difference(self.seen):
                self._delete(name, [start for start, _ in self.sent[name]["pieces"]], progress)
                del self.sent[name]

    def _check_what_is_there(self, progress: s3.Progress) -> None:
        """The notes may be behind, after a kill, or objects may have been removed since."""
        objects = s3.list_objects(self.client, self.location, progress)
        sizes = {entry["Key"][len(self.location.prefix) :]: entry["Size"] for entry in objects}
        if RUN_MANIFEST not in sizes:
            with open(self.folder / RUN_MANIFEST, "rb") as manifest:
                self.client.put_object(
                    Bucket=self.location.bucket, Key=self.location.prefix + RUN_MANIFEST, Body=manifest
                )
        starts: dict[str, set[int]] = {}
        for name, start in map(split_piece, sizes):
            starts.setdefault(name, set()).add(start)
        for name, (size, _) in self.seen.items():
            if name in starts and (sizes.get(name) != size or starts[name] != {0}):
                self.sent[name] = {"status": [0, 0], "pieces": [[start, 0] for start in sorted(starts[name])]}
            elif name not in starts:
                self.sent.pop(name, None)

    def _is_due(self, name: str, is_last: bool) -> bool:
        sent = self.sent.get(name)
        return not sent or sent["status"] != self.seen[name] or (is_last and len(sent["pieces"]) > 1)

    def _send_growth(self, name: str, file: BinaryIO, progress: s3.Progress) -> None:
        sent = self.sent.get(name)
        size = sent["status"][0] if sent else 0
        if size == self.seen[name][0]:
            return
        pieces = [*sent["pieces"], [size, 0]] if sent and 0 < size < self.seen[name][0] else [[0, 0]]
        while len(pieces) >= MERGED_AT_ONCE and pieces[-MERGED_AT_ONCE][1] == pieces[-1][1]:
            pieces[-MERGED_AT_ONCE:] = [[pieces[-MERGED_AT_ONCE][0], pieces[-1][1] + 1]]
        self._send_from(name, file, pieces, progress)

    def _send_from(self, name: str, file: BinaryIO, pieces: list[list[int]], progress: s3.Progress) -> None:
        """Sends the last of `pieces`, up to the file's end, and removes those that it replaces."""
        start, end = pieces[-1][0], self.seen[name][0]
        key, content = self.location.prefix + piece_name(name, start), FileRange(file, start, end, progress)
        if content.size >= s3.LARGE:
            self.client.upload_fileobj(content, self.location.bucket, key, Callback=progress.add, Config=s3.IN_PARTS)
        else:
            self.client.put_object(Bucket=self.location.bucket, Key=key, Body=content)
        replaced = [old for old, _ in self.sent.get(name, {}).get("pieces", []) if old > start]
        self.sent[name] = {"status": self.seen[name], "pieces": pieces}
        progress.add()
        self._delete(name, replaced, progress)

    def _delete(self, name: str, starts: list[int], progress: s3.Progress) -> None:
        for start in starts:
            try:
                self.client.delete_object(
                    Bucket=self.location.bucket, Key=self.location.prefix + piece_name(name, start)
                )
            except botocore.exceptions.ClientError as error:
                # A piece that stays only repeats what is in the log.
                if s3.status_of(error) != 403:
                    raise
            progress.add()
