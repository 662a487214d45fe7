#!/usr/bin/env python3
"""The `stepscope` command of the self-contained wheel, whose executable must stay beside its libraries."""

import importlib.util
import os
import signal
import sys
from typing import Dict


def find_executable() -> str:
    # `pip install --target` puts the package beside bin/.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
    package = importlib.util.find_spec("stepscope")
    if package is None or package.origin is None:
        sys.exit(f"stepscope: error: {sys.executable} cannot find the stepscope package; install it again")
    return os.path.join(os.path.dirname(package.origin), "bin", "stepscope")


def given_environment() -> Dict[bytes, bytes]:
    """Python may have set LC_CTYPE as it started, and a recorded job must not inherit that."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in pairs if name}


def main() -> None:
    # Python ignores these, and so would every process after it.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    environment = {b"STEPSCOPE_PYTHON": os.fsencode(sys.executable), **given_environment()}
    os.execve(find_executable(), sys.argv, environment)


if __name__ == "__main__":
    main()
