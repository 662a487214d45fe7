"""What reading from S3 and writing to it share: URIs, the client, retries, time-outs and the words for failures."""

from __future__ import annotations

import errno
import fcntl
import math
import os
import queue
import threading
import time
from typing import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar

import boto3.s3.transfer
import botocore.config
import botocore.exceptions as faults
import botocore.session

from .failure import ServiceError, describe

T = TypeVar("T")

THREADS = 16
MAX_ATTEMPTS = 5
DEFAULT_TIMEOUT_S = 60.0
# Above this, an object travels in parts, several at once.
LARGE = 16 << 20
IN_PARTS = boto3.s3.transfer.TransferConfig(
    multipart_threshold=LARGE, multipart_chunksize=LARGE // 2, max_concurrency=4
)

BAD_CREDENTIALS = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "TokenRefreshRequired",
}
BROKEN_CONNECTION = (faults.ConnectionError, faults.HTTPClientError, faults.IncompleteReadError)


class Location(NamedTuple):
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> Location:
        bucket, _, key = uri[len("s3://") :].partition("/")
        return cls(bucket, key)

    @property
    def prefix(self) -> str:
        """With its slash, so that run1 does not take in run10."""
        return self.key if not self.key or self.key.endswith("/") else self.key + "/"

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def timeout_s() -> float:
    given = os.environ.get("STEPSCOPE_S3_TIMEOUT") or DEFAULT_TIMEOUT_S
    try:
        if 0 < float(given) < math.inf:
            return float(given)
    except ValueError:
        pass
    raise ServiceError(f"STEPSCOPE_S3_TIMEOUT takes seconds above 0, not '{given}'")


def make_client() -> Any:
    session = botocore.session.get_session()
    # Short enough that a connection that has gone silent is replaced before the whole call is given up.
    patience = timeout_s() / 3
    config = botocore.config.Config(
        connect_timeout=patience,
        read_timeout=patience,
        max_pool_connections=2 * THREADS,
        retries={"total_max_attempts": session.get_config_variable("max_attempts") or MAX_ATTEMPTS},
    )
    region = os.environ.get("AWS_REGION") or None
    try:
        return boto3.Session(botocore_session=session).client("s3", region_name=region, config=config)
    except ValueError as error:
        raise ServiceError(f"the AWS settings are wrong: {error}") from None


def code_of(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def status_of(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _explain_answer(error: Any) -> ServiceError:
    code, status = code_of(error), status_of(error)
    if code == "NoSuchBucket":
        return ServiceError("the bucket does not exist")
    if code in BAD_CREDENTIALS:
        return ServiceError(f"S3 does not accept the AWS credentials ({code}); they are wrong or have expired")
    if status == 403 and code in ("AccessDenied", "AllAccessDisabled", "403"):
        return ServiceError(f"access denied: the AWS credentials do not allow {error.operation_name} there")
    return ServiceError(
        f"S3 answered {error.operation_name} with status {status} ({code})", transient=status >= 500 or status == 429
    )


def explain(error: BaseException) -> ServiceError:
    # boto3's transfers wrap the cause.
    if isinstance(error, boto3.exceptions.Boto3Error):
        error = getattr(error, "last_exception", None) or error.__context__ or error
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, faults.ClientError):
        return _explain_answer(error)
    if isinstance(error, faults.NoCredentialsError):
        return ServiceError("no AWS credentials were found; set AWS_PROFILE, or run `aws configure`")
    if isinstance(error, BROKEN_CONNECTION):
        return ServiceError(f"cannot reach S3 ({type(error).__name__})", transient=True)
    if isinstance(error, faults.ParamValidationError) and "bucket" in str(error).lower():
        return ServiceError("that is not a valid name for a bucket")
    if isinstance(error, faults.BotoCoreError):
        return ServiceError(str(error))
    if isinstance(error, OSError) and error.filename:
        return ServiceError(f"{describe(error)}: {error.filename}")
    return ServiceError(describe(error))


class Progress:
    """Shared by the threads of one transfer. Anything that moves counts as a sign of life."""

    def __init__(self) -> None:
        self.done = self.total = 0
        self.moved_at = time.monotonic()
        self.is_cancelled = False
        self._lock = threading.Lock()

    def add(self, size: int = 0) -> None:
        if self.is_cancelled:
            raise ServiceError("it was cancelled")
        with self._lock:
            self.done += size
            self.moved_at = time.monotonic()


def supervise(work: Callable[[], T], progress: Progress, tick: Callable[[], None] = lambda: None) -> T:
    """Gives up when nothing has moved for the time-out, whatever the work is stuck in."""
    limit = timeout_s()
    results: list[T] = []
    failures: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        tick()
        if thread.is_alive() and time.monotonic() - progress.moved_at > limit:
            progress.is_cancelled = True
            raise ServiceError(
                f"no data was transferred for {limit:g} s; STEPSCOPE_S3_TIMEOUT sets this limit", transient=True
            )
    if failures:
        raise explain(failures[0])
    return results[0]


def in_parallel(work: Callable[[T], None], items: Sequence[T]) -> None:
    """After a failure no more is begun, and it is raised once what was under way has ended."""
    waiting: queue.SimpleQueue[T] = queue.SimpleQueue()
    failures: list[Exception] = []
    for item in items:
        waiting.put(item)

    def run() -> None:
        try:
            while not failures:
                work(waiting.get_nowait())
        except queue.Empty:
            pass
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=run, daemon=True) for _ in items[:THREADS]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]


def list_objects(client: Any, location: Location, progress: Progress) -> Iterator[dict[str, Any]]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=location.bucket, Prefix=location.prefix):
        progress.add()
        yield from page.get("Contents", [])


def wait_for_lock(file: int, progress: Progress) -> None:
    """The holder touches the file as it works, so only one that is stuck runs out the waiter's time."""
    touched_at = None
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some cluster file systems have no locks. Without them, work may be done twice.
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return None
        before, touched_at = touched_at, os.fstat(file).st_mtime_ns
        if before != touched_at or progress.is_cancelled:
            progress.add()
        time.sleep(0.05)
