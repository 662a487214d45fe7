#!/usr/bin/env python3
"""Prints docs/commands.md from the command table of the executable that is given."""

from __future__ import annotations

import subprocess
import sys

INTRODUCTION = """# Commands

This is what `stepscope COMMAND --help` and `man stepscope` say. `make docs` writes this page from the command table.
"""


def ask(*arguments: str) -> str:
    return subprocess.check_output([sys.argv[1], *arguments], text=True)


def main() -> None:
    commands = [line.split("\t") for line in ask("__complete", "").splitlines()]
    print(INTRODUCTION)
    print("| Command | Does |\n|---|---|")
    for name, summary in commands:
        print(f"| [`{name}`](#{name}) | {summary} |")
    for name, _ in commands:
        print(f"\n## {name}\n\n```text\n{ask(name, '--help')}```")


if __name__ == "__main__":
    main()
