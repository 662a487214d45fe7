"""NVIDIA's own nsys and ncu, where they are installed. They open reports with no GPU."""

import os
import shutil
from pathlib import Path

INSTALLED = Path.home() / ".cache" / "stepscope-dev" / "nsight"


def _find(name, pattern):
    found = next(INSTALLED.glob(pattern), None) or shutil.which(name)
    return found and Path(found).resolve()


NSYS = _find("nsys", "nsight-compute*/host/target-linux-*/nsys")
NCU = _find("ncu", "bin/ncu")


def with_program(program):
    """Both write settings under the home folder."""
    return {"PATH": f"{program.parent}{os.pathsep}{os.defpath}", "HOME": str(Path.cwd().parent)}


def stand_in(name, body):
    """A shell script in place of the program."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
    Path("bin", name).chmod(0o755)
    return with_program(Path("bin", name).resolve())
