#!/usr/bin/env python3
"""Rewrites the parameter tables of docs/rules/ from the rule registry of the executable that is given."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path

PAGES = Path(__file__).resolve().parents[1] / "docs/rules"
HEADER = "| Parameter | Default | Means |\n|---|---|---|\n"
SECTION = re.compile(r"^## `(\w+)`\n.*?(?=\n## |\Z)", re.MULTILINE | re.DOTALL)


def table_of(executable: str, rule: str) -> str:
    rows = json.loads(subprocess.check_output([executable, "rules", rule, "--format=json"]))
    lines = "".join(f"| `{row['parameter']}` | {row['default']} | {row['help']} |\n" for row in rows)
    return f"\n{HEADER}{lines}" if rows else ""


def with_tables(executable: str, page: str) -> str:
    """A rule's section is written by hand, apart from the table that ends it."""
    return SECTION.sub(lambda section: section[0].partition(f"\n{HEADER}")[0] + table_of(executable, section[1]), page)


def main() -> None:
    for page in PAGES.glob("*.md"):
        page.write_text(with_tables(sys.argv[1], page.read_text()))


if __name__ == "__main__":
    main()
