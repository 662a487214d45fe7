#!/usr/bin/env python3
"""Prints docs/views.md from the registry of the executable that is given."""

from __future__ import annotations

import json
import subprocess
import sys

INTRODUCTION = """# Views

`stepscope show VIEW PATH` prints a view, and each is a table in [SQL](sql.md). `show ops --by shape` is the view
`ops_by_shape`, and so on. What is unknown is null. `make docs` writes this page from the view registry.
"""


def show(*arguments: str) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = json.loads(subprocess.check_output([sys.argv[1], "show", *arguments, "--format=json"]))
    return rows


def main() -> None:
    print(INTRODUCTION)
    views = show()
    print("| View | Shows |\n|---|---|")
    for view in views:
        print(f"| [`{view['view']}`](#{view['view']}) | {view['help']} |")
    columns = {view["view"]: show(view["view"], "--columns") for view in views}
    for name, own in columns.items():
        base = name.partition("_by_")[0]
        extends = base != name and all(column["column"] in {c["column"] for c in own} for column in columns[base])
        print(f"\n## {name}\n")
        if extends:
            print(f"The columns of `{base}`, with:\n")
        print("| Column | Unit | Meaning |\n|---|---|---|")
        for column in own:
            if not (extends and column in columns[base]):
                print(f"| `{column['column']}` | {column['unit']} | {column['help']} |")


if __name__ == "__main__":
    main()
