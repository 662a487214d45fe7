"""Runs a command once for each call of a kind that it makes, with that call failing. See tests/c/failing_calls.c."""

import os
import subprocess
from pathlib import Path

from support import BUILD, EXECUTABLE, ROOT

HELPERS = BUILD / "tests" / "c"
SEEDS = ROOT / "tests" / "fuzz" / "seeds"
FILE_MARK = b"\n--- FILE "
# Those that hold files for a command to read.
INPUT_SEEDS = [
    seed
    for seed in sorted(SEEDS.glob("*/*"))
    if seed.read_bytes().startswith(FILE_MARK) and seed.parent.name != "system_files"
]
# Otherwise a call is made to fail only if no earlier one came from the same place in the code.
TRIES_EVERY_CALL = bool(os.environ.get("STEPSCOPE_TEST_EVERY_FAULT"))

_tried = set()


def run_with_fault(kind, arguments, program="stepscope", **variables):
    fault = {"FAULT": kind, "FAULT_PROGRAM": program, "FAULT_FOLDER": str(Path.cwd().parent), **variables}
    env = {**os.environ, "LD_PRELOAD": str(HELPERS / "libfailing_calls.so"), **fault}
    command = [EXECUTABLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, env=env)


def each_fault(kind, *arguments, program="stepscope", prepare=lambda: None, every=TRIES_EVERY_CALL):
    """Yields the result with no fault, and one with. `prepare` is called before each run."""
    prepare()
    sites = Path.cwd().parent / "sites"
    sites.write_text("")
    sound = run_with_fault(kind, arguments, program, FAULT_SITES=str(sites))
    assert sound.returncode == 0, sound.stderr
    calls = [line.split() for line in sites.read_text().splitlines()]
    assert calls
    for number, site in calls:
        if every or (kind, program, site) not in _tried:
            _tried.add((kind, program, site))
            prepare()
            result = run_with_fault(kind, arguments, program, FAULT_AT=number)
            result.fault = f"FAULT={kind} FAULT_AT={number}: status {result.returncode}, {result.stderr}"
            yield sound, result


def name_of_seed(seed):
    return f"{seed.parent.name}-{seed.name}"


def command_for(seed):
    return "scale" if seed.parent.name.startswith(("mlflow", "scaling")) else "report"


def unpack_seed(seed, folder="input"):
    """The files of one of the fuzzers' seeds, which cover every format."""
    for part in seed.read_bytes().split(FILE_MARK)[1:]:
        name, content = part.split(b"\n", 1)
        path = Path(folder, os.fsdecode(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder
