"""The run behind a path. It is read when first needed, and may not exist yet."""

from __future__ import annotations

import logging
import os
import re
import time
import warnings
from typing import Callable, NamedTuple, Union

import stepscope
from stepscope import _library

from ..exceptions import SMDebugError

PathName = Union[str, "os.PathLike[str]"]

DEFAULT_TIMEOUT = 600.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0

# What S3 can say that does not mean "no data yet".
_REFUSAL = re.compile("bucket does not exist|access denied|AWS credentials|AWS settings|pip install")

logger = logging.getLogger("stepscope.compat.smdebug")


class RunInfo(NamedTuple):
    """Times are since 1970, and 0 where there is no data of that kind."""

    origin_ns: int = 0
    has_ended: bool = False
    system_start_ns: int = 0
    system_end_ns: int = 0
    first_system_file_ns: int = 0
    last_system_file_ns: int = 0
    framework_start_ns: int = 0
    framework_end_ns: int = 0
    first_framework_file_ns: int = 0
    last_framework_file_ns: int = 0


def is_uri(path: str) -> bool:
    return "://" in path


class Source:
    def __init__(self, path: PathName) -> None:
        name = os.fsdecode(path)
        self.path = name if is_uri(name) else os.path.abspath(os.path.expanduser(name))
        self._run: stepscope.Run | None = None
        self._about = RunInfo()
        self._problem: stepscope.ReadError | None = None
        self._is_stale = True

    @property
    def run(self) -> stepscope.Run | None:
        """None while nothing can be read."""
        self._read()
        return self._run

    @property
    def about(self) -> RunInfo:
        self._read()
        return self._about

    def refresh(self) -> None:
        self._is_stale = True

    def refresh_unless_ended(self) -> None:
        self._is_stale |= not self._about.has_ended

    def require_run(self) -> stepscope.Run:
        run = self.run
        if run is None:
            raise self._problem or stepscope.ReadError(self.path)
        return run

    def table(self, name: str, **options: object) -> stepscope.Table:
        """One of the calls in src/compat/smdebug/. It has no rows, after a warning, while nothing can be read."""
        run = self.run
        if run is not None:
            return stepscope.Table(run._call("smdebug_" + name, **options))
        warnings.warn(str(self._problem), stepscope.ReadWarning, stacklevel=4)
        return stepscope.Table(_library.call("smdebug_" + name, options))

    def wait_for(
        self, what: str, is_there: Callable[[], bool], timeout: float, has_ended: Callable[[], bool] | None = None
    ) -> None:
        deadline, pause, told = time.monotonic() + timeout, _FIRST_PAUSE, ""
        while True:
            # Asked first, so that what the job wrote just before its end is read below.
            is_over = has_ended is not None and has_ended()
            self.refresh_unless_ended()
            if is_there():
                return
            missing = f"{self.path} has no {what}" + (f" ({self._problem})" if self._problem else "")
            if is_over or self.about.has_ended:
                raise SMDebugError(f"the job has ended, and {missing}")
            if time.monotonic() >= deadline:
                raise TimeoutError(f"after {timeout:g} s, {missing}; a larger `timeout` waits longer")
            if missing != told:
                print(f"Waiting: {missing}")
            time.sleep(max(min(pause, deadline - time.monotonic()), 0))
            pause, told = min(2 * pause, _LONGEST_PAUSE), missing

    def _read(self) -> None:
        if not self._is_stale:
            return
        try:
            self._run = stepscope.open(self.path) if self._run is None else self._run.refresh()
            self._about = RunInfo(**stepscope.Table(self._run._call("smdebug_about"))[0])
            self._problem = None
        except stepscope.ReadError as error:
            if is_uri(self.path) and _REFUSAL.search(str(error).replace(self.path, "")):
                raise
            self._problem = error
            if self._run is not None:
                warnings.warn(f"{error}; what was read before stays", stepscope.ReadWarning, stacklevel=4)
        self._is_stale = False
