"""Brings one file of a mirror up to date with its objects."""

from __future__ import annotations

import os
import time
from typing import Any, BinaryIO, NamedTuple

import botocore.exceptions
import s3transfer.exceptions  # type: ignore[import-untyped]

from . import s3
from .s3_layout import LOG_MAGIC

CHUNK = 1 << 18
# So many of a log's last bytes are fetched again, to prove that the object continues the copy.
OVERLAP = 256


class Piece(NamedTuple):
    start: int  # in the file
    size: int
    key: str
    etag: str
    modified: float

    @property
    def end(self) -> int:
        return self.start + self.size


def joined(pieces: list[Piece]) -> list[Piece]:
    """Those that make a file from its start with no gap, each reaching further than the one before."""
    chain: list[Piece] = []
    for piece in sorted(pieces):
        if (piece.start <= chain[-1].end < piece.end) if chain else piece.start == 0:
            chain.append(piece)
    return chain


class Downloader:
    def __init__(self, client: Any, bucket: str, progress: s3.Progress) -> None:
        self.client, self.bucket, self.progress = client, bucket, progress

    def _copy(self, piece: Piece, start: int, out: BinaryIO) -> None:
        """From `start` in the file to the piece's end. boto3 retries a request, but not a body that breaks off."""
        failures = 0
        while start < piece.end:
            span = {"Range": f"bytes={start - piece.start}-"} if start > piece.start else {}
            body = self.client.get_object(Bucket=self.bucket, Key=piece.key, IfMatch=piece.etag, **span)["Body"]
            try:
                for chunk in body.iter_chunks(CHUNK):
                    start += out.write(chunk)
                    self.progress.add(len(chunk))
                if start < piece.end:
                    raise botocore.exceptions.IncompleteReadError(actual_bytes=start, expected_bytes=piece.end)
            except s3.BROKEN_CONNECTION:
                failures += 1
                if failures == s3.MAX_ATTEMPTS:
                    raise
                time.sleep(0.1 * failures)

    def _copy_from(self, chain: list[Piece], start: int, out: BinaryIO) -> None:
        for piece in chain:
            self._copy(piece, start, out)
            start = max(start, piece.end)

    def _copy_in_parts(self, piece: Piece, out: BinaryIO) -> None:
        try:
            self.client.download_fileobj(self.bucket, piece.key, out, Callback=self.progress.add, Config=s3.IN_PARTS)
        except s3transfer.exceptions.S3DownloadFailedError as error:
            # The object has changed meanwhile, which the caller knows by S3's own answer.
            raise (error.__context__ or error) from None

    def fetch(self, chain: list[Piece], draft: str) -> None:
        with open(draft, "wb") as out:
            if len(chain) == 1 and chain[0].size >= s3.LARGE:
                self._copy_in_parts(chain[0], out)
            else:
                self._copy_from(chain, 0, out)

    def extend(self, chain: list[Piece], path: str, draft: str) -> bool:
        """Adds what a log has gained. False if the file is no log, or the objects are of another."""
        with open(path, "r+b") as log, open(draft, "w+b") as fetched:
            size = os.fstat(log.fileno()).st_size
            if log.read(len(LOG_MAGIC)) != LOG_MAGIC or size > chain[-1].end:
                return False
            start = log.seek(max(size - OVERLAP, 0))
            self._copy_from(chain, start, fetched)
            fetched.seek(0)
            if fetched.read(size - start) != log.read():
                return False
            while chunk := fetched.read(CHUNK):
                log.write(chunk)
        return True
