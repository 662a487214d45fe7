"""The rules and actions of stepscope.record(), and the process that runs them beside the job."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from typing import TYPE_CHECKING, Callable, Iterable, Mapping

if TYPE_CHECKING:
    from .compat.sagemaker.debugger import ProfilerRule
    from .compat.sagemaker.debugger._actions import Action, ActionList

    Rules = Mapping[str, object] | ProfilerRule | Iterable[str | ProfilerRule]
    Actions = str | Action | ActionList | Iterable[str | Action | ActionList]

# As long as an action may take by default.
_STOP_TIMEOUT_S = 30
# The options come over the pipe, since an action may hold a secret. Nothing beyond their line may be read here.
_LIVE_RULES_PROGRAM = """
import ctypes, json, os, sys
words = [os.fsencode(word) for option in json.loads(open(0, "rb", 0, closefd=False).readline()) for word in option]
ctypes.CDLL(sys.argv[1]).stepscope_private_stand_guard((ctypes.c_char_p * (len(words) + 1))(*words))
"""


def _options_of(option: str, given: object) -> list[tuple[str, str]]:
    if isinstance(given, str):
        return [(option, given)]
    if hasattr(given, "_options"):
        return list(given._options())
    if isinstance(given, Mapping) and option == "rule":
        return [(option, f"{name}={value}") for name, value in given.items()]
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        return [pair for item in given for pair in _options_of(option, item)]
    raise ValueError(f"{option}s takes text, or the objects of stepscope.compat.sagemaker.debugger, not {given!r}")


def as_options(
    rules: Rules | None, rule_file: str | os.PathLike[str] | None, actions: Actions | None
) -> list[tuple[str, str]]:
    """Those of `stepscope record`."""
    files = [] if rule_file is None else [("rule-file", os.fsdecode(rule_file))]
    return files + _options_of("rule", rules or ()) + _options_of("action", actions or ())


class LiveRules:
    """src/supervisor/live_rules.h, in a fresh process: one with threads cannot fork it. No options, no process."""

    def __init__(self, options: list[tuple[str, str]]) -> None:
        self._options = options
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, assign: Callable[[int, int], None]) -> None:
        if not self._options:
            return
        from ._notebook.server import _executable

        environment = dict(
            os.environ, STEPSCOPE_PRIVATE_PYTHON=sys.executable, STEPSCOPE_PRIVATE_EXECUTABLE="stepscope"
        )
        with contextlib.suppress(Exception):  # only the capture action needs it, and says so if it is missing
            environment["STEPSCOPE_PRIVATE_EXECUTABLE"] = _executable()
        command = [
            sys.executable,
            "-I",
            "-c",
            _LIVE_RULES_PROGRAM,
            os.path.join(os.path.dirname(__file__), "libstepscope.so"),
        ]
        try:
            self._process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, env=environment, start_new_session=True)
            assert self._process.stdin
            self._process.stdin.write(json.dumps(self._options).encode() + b"\n")
            assign(self._process.pid, self._process.stdin.fileno())
        except OSError as error:
            print(f"stepscope: warning: no rule runs until the job ends: {error}", file=sys.stderr)

    def stop(self) -> None:
        """Lets an action that is under way finish."""
        if self._process is None:
            return
        # Closing the pipe would not do: forked workers may hold it open.
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            self._process.communicate(b"\n", _STOP_TIMEOUT_S)
        self._process.kill()
