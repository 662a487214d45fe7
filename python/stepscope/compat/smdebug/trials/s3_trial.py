"""A trial on S3, which is read through a mirror in the cache."""

from __future__ import annotations

from typing import Any

from .trial import Trial


class S3Trial(Trial):
    def __init__(self, name: str, bucket_name: str, prefix_name: str, *args: Any, **kwargs: Any) -> None:
        self.bucket_name, self.prefix_name = bucket_name, prefix_name
        super().__init__(name, f"s3://{bucket_name}/{prefix_name}", *args, **kwargs)
