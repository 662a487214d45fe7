"""Chooses a run's prefix as run_folder.c chooses its folder: one job's recorders join, and none overwrites."""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import Any

import botocore.exceptions

from . import s3
from .s3_layout import RUN_MANIFEST

OWNER = "stepscope-owner"


class PrefixClaim:
    """`owner` stands for the local folder, so a claim whose answer was lost is recognised when it is made again."""

    def __init__(self, client: Any, folder: Path, owner: str, is_restart: bool) -> None:
        self.client, self.owner, self.is_restart = client, owner, is_restart
        self.manifest = (folder / RUN_MANIFEST).read_bytes()
        self.members = sorted(path.relative_to(folder).as_posix() for path in folder.glob("hosts/.member-*"))

    def _read(self, location: s3.Location, name: str) -> tuple[str, bytes] | None:
        try:
            answer = self.client.get_object(Bucket=location.bucket, Key=location.prefix + name)
        except botocore.exceptions.ClientError as error:
            if s3.code_of(error) == "NoSuchKey":
                return None
            raise
        return answer["Metadata"].get(OWNER, ""), answer["Body"].read(1 << 16)

    def _create(self, location: s3.Location, name: str, content: bytes) -> tuple[str, bytes]:
        """Gives the owner and the content of what is there afterwards."""
        request = {
            "Bucket": location.bucket,
            "Key": location.prefix + name,
            "Body": content,
            "Metadata": {OWNER: self.owner},
        }
        while (present := self._read(location, name)) is None:
            try:
                self.client.put_object(**request, IfNoneMatch="*")
            except botocore.exceptions.ParamValidationError:
                self.client.put_object(**request)  # boto3 is older than conditional writes
            except botocore.exceptions.ClientError as error:
                if s3.status_of(error) == 501:
                    self.client.put_object(**request)  # the server is
                elif s3.status_of(error) not in (409, 412):
                    raise
        return present

    def _is_same_job(self, manifest: bytes) -> bool:
        try:
            ours, theirs = json.loads(self.manifest), json.loads(manifest)
            keys = ["job", "lineage"] if self.is_restart else ["job"]
            return any(int(ours[key], 16) != 0 and ours[key] == theirs[key] for key in keys)
        except (ValueError, KeyError, TypeError):
            return False

    def _holds_other_things(self, location: s3.Location) -> bool:
        listing = self.client.list_objects_v2(Bucket=location.bucket, Prefix=location.prefix, MaxKeys=2)
        has_objects = any(entry["Key"] != location.prefix for entry in listing.get("Contents", []))
        return has_objects and self._read(location, RUN_MANIFEST) is None

    def _take(self, location: s3.Location) -> bool:
        owner, manifest = self._create(location, RUN_MANIFEST, self.manifest)
        if owner != self.owner and not self._is_same_job(manifest):
            return False
        return all(self._create(location, member, b"")[0] == self.owner for member in self.members)

    def claim(self, wanted: s3.Location, progress: s3.Progress) -> s3.Location:
        # A bucket's top has no sibling.
        is_container = not wanted.key or self._holds_other_things(wanted)
        base = wanted.prefix + "run" if is_container else wanted.key
        for number in itertools.count(1):
            progress.add()
            location = s3.Location(wanted.bucket, base if number == 1 else f"{base}-{number}")
            if not self._holds_other_things(location) and self._take(location):
                break
        return location
