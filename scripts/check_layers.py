#!/usr/bin/env python3
"""Checks that each folder of src/ includes only the folders that docs/architecture.md says it may use, and that no
code after the readers knows how a source spells an operator, a kernel or an argument."""

from __future__ import annotations

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES = 30

# These write formats, read them, or speak another tool's interface.
KNOWS_SPELLINGS = {"annotate", "record", "read", "compat"}
# Advice and help never need these words.
SPELLINGS = r"aten::|c10d::|autograd::|Iterator::|nccl:|gloo:|ProfilerStep|Memcpy|sgemm|cutlass|xmma|_align\d"
# Advice and help may quote these, but nothing may look for them.
WORDS = (
    r"\b(HtoD|DtoH|H2D|D2H|cuda[A-Z]\w+|hip[A-Z]\w+|Pageable|Pinned|nccl|rccl|gloo|AllReduce|TFRecord|MatMul|Conv2D)\b"
)
COMPARISON = r"\b(str_(is|has|starts|ends|find)\w*|row_is|str(n?cmp|str|casestr))\("


def read_layers() -> dict[str, set[str]]:
    rows = re.findall(
        r"^\| `src/(\w+)/` \|.*\| *([\w, ]*?) *\|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    layers: dict[str, set[str]] = {}
    for folder, uses in rows:
        # "May use" is transitive, and a folder comes after those that it uses.
        layers[folder] = {folder}.union(*(layers[name] for name in re.findall(r"\w+", uses)))
    return layers


def read_source_keys() -> set[str]:
    """The keys of arguments that cannot be mistaken for a plain word, such as a column's name."""
    keys = re.findall(r'#define \w+ "(.*)"', (ROOT / "src/read/classify/arg_keys.h").read_text())
    return {key.lower() for key in keys if re.search(r"[A-Z%]|wait_on", key)}


def find_spellings(text: str, keys: set[str]) -> list[str]:
    found = re.findall(r"\barg_with_key\(\w*[,>]|\bARG_KEY_\w+", text)
    for line in text.splitlines():
        for literal in re.findall(r""" '(?:\\.|[^'\\])' | //.* | "((?:\\.|[^"\\])*)" """, line, re.VERBOSE):
            is_looked_for = re.search(COMPARISON, line) and re.search(WORDS, literal)
            if is_looked_for or re.search(SPELLINGS, literal) or literal.lower() in keys:
                found.append(f'"{literal}"')
    return found


def main() -> int:
    layers = read_layers()
    keys = read_source_keys()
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
        if name.parts[1] not in KNOWS_SPELLINGS:
            for found in find_spellings(path.read_text(), keys):
                faults.append(f"{name}: {found} is a source's spelling; give it a meaning in src/read/classify/")
    types = [
        name
        for path in (ROOT / "src").rglob("*.[ch]")
        for name in re.findall(r"^} (\w+);", path.read_text(), re.MULTILINE)
    ]
    faults += [f"{name}: names several types" for name in sorted(set(types)) if types.count(name) > 1]
    for place in sorted({path.parent for path in (ROOT / "src").rglob("*.[ch]")}):
        if (count := len(list(place.glob("*.[ch]")))) > MOST_FILES:
            faults.append(f"{place.relative_to(ROOT)}: has {count} source files; split it by subject")
    print("\n".join(faults) or f"The {len(layers)} folders of src/ keep to their layers.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
