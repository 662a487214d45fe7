#!/usr/bin/env python3
"""Checks that each folder of src/ includes only the folders that docs/architecture.md says it may use."""

from __future__ import annotations

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES = 30


def read_layers() -> dict[str, set[str]]:
    rows = re.findall(
        r"^\| `src/(\w+)/` \|.*\| *([\w, ]*?) *\|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    layers: dict[str, set[str]] = {}
    for folder, uses in rows:
        # "May use" is transitive, and a folder comes after those that it uses.
        layers[folder] = {folder}.union(*(layers[name] for name in re.findall(r"\w+", uses)))
    return layers


def main() -> int:
    layers = read_layers()
    faults = []
    for path in sorted((ROOT / "src").rglob("*.[ch]")):
        name = path.relative_to(ROOT)
        allowed = layers.get(name.parts[1], set())
        if not allowed:
            faults.append(f"{name}: its folder is not in docs/architecture.md")
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            folder = header.split("/")[0]
            is_reader_in_job = name.parts[1] == "annotate" and header == "log/reader.h"
            if is_reader_in_job or ".." in header or folder not in {*allowed, "stepscope"}:
                faults.append(f"{name}: may not include {header}")
    for place in sorted({path.parent for path in (ROOT / "src").rglob("*.[ch]")}):
        if (count := len(list(place.glob("*.[ch]")))) > MOST_FILES:
            faults.append(f"{place.relative_to(ROOT)}: has {count} source files; split it by subject")
    print("\n".join(faults) or f"The {len(layers)} folders of src/ keep to their layers.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
