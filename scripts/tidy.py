#!/usr/bin/env python3
"""tidy.py BUILD CACHE: runs clang-tidy on each C file of an up-to-date build, but for those that have passed before.

A pass is remembered in CACHE by a hash of all that decides it: clang-tidy's version and settings, the compiler's
options, and the text of the file and of each header that it includes.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@functools.lru_cache(maxsize=None)
def hash_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, set[Path]]:
    """Ninja lists, under each object file, its source and then its headers."""
    inputs: dict[Path, set[Path]] = {}
    resolve = functools.lru_cache(maxsize=None)(lambda line: (build / line.strip()).resolve())
    for block in subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True).split("\n\n"):
        if paths := [resolve(line) for line in block.splitlines() if line.startswith(" ")]:
            inputs.setdefault(paths[0], set()).update(paths)
    return inputs


def main() -> int:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if build not in (source := Path(entry["file"]).resolve()).parents:
            commands.setdefault(source, []).append(entry["command"].replace(str(ROOT), ""))
    settings = [subprocess.check_output(["clang-tidy", "--version"], text=True), hash_of(ROOT / ".clang-tidy")]
    inputs = inputs_by_source(build)

    def check(source: Path) -> bool:
        facts = [*settings, *commands[source], *sorted(map(hash_of, inputs[source]))]
        passed = cache / hashlib.sha256("\n".join(facts).encode()).hexdigest()
        if not passed.exists():
            result = subprocess.run(["clang-tidy", "--quiet", "-p", build, source], capture_output=True, text=True)
            if result.returncode:
                print(result.stdout, result.stderr, flush=True)
                return False
            passed.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, commands))
    print(f"{sum(results)} of {len(results)} C files pass clang-tidy.")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
