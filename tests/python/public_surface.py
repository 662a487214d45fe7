"""Lists what programs may rely on, one name to a line. Run it to add what is new to tests/data/public-surface.txt."""

import enum
import importlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, SITE, pick, run, show

PINNED = ROOT / "tests/data/public-surface.txt"
RELEASED_RUNS = ROOT / "tests/data/format-1"
# Their keys are causes or a rule's own words, and come and go with the data.
OPEN_OBJECTS = {"budget", "evidence", "lost_efficiency"}


def candidates(*words):
    return [line.split("\t")[0] for line in run("__complete", *words).stdout.splitlines()]


def commands():
    for command in candidates(""):
        yield f"command {command}"
        for letter, option, value in re.findall(r"^  (-\w)?,? +(--[\w-]+) (\S*)", run(command, "-h").stdout, re.M):
            yield from (f"option {command} {name}{' VALUE' * bool(value)}" for name in (letter, option) if name)
            if value:
                yield from (f"choice {command} {option} {word}" for word in candidates(command, option, ""))


def columns():
    for view in pick(json.loads(run("show", "--format", "json").stdout), "view"):
        yield from (f"column {view}.{row['column']} ({row['unit']})" for row in show(view, "--columns"))


def rules():
    for page in (ROOT / "docs/rules").glob("*.md"):
        for rule, text in re.findall(r"^## `(\w+)`\n(.*?)(?=^## |\Z)", page.read_text(), re.M | re.S):
            yield f"rule {rule}"
            yield from (f"rule {rule}.{name}" for name in re.findall(r"^\| `(\w+)` \|", text, re.M))


def keys_of(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys_of(path + "[]", item)
    elif isinstance(value, dict) and path.rpartition(".")[2] not in OPEN_OBJECTS:
        for key, item in value.items():
            yield f"key {path}.{key}"
            yield from keys_of(f"{path}.{key}", item)


def json_keys():
    one, two = RELEASED_RUNS / "one-rank", RELEASED_RUNS / "two-ranks"
    reports = [["report", folder] for folder in (one, two, RELEASED_RUNS / "failed")]
    for command in (*reports, ["diff", one, two], ["diff", one, one], ["scale", one, two]):
        yield from keys_of(command[0], json.loads(run(*command, "--format", "json").stdout))


def c_symbols():
    for library in SITE.glob("stepscope/**/*.so"):
        listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
        yield from (f"symbol {name}" for name in re.findall(r" [TDB] (?!stepscope_private_)(\S+)", listed))
    header = (ROOT / "include/stepscope/stepscope.h").read_text()
    yield from (f"prototype {line}" for line in re.findall(r"^\w.* stepscope_\w+\(.*\);", header, re.M))


def parameters_of(name, function):
    """A required parameter is named with the function, so that a new one shows as a loss."""
    found = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [each.name for each in found if each.default is each.empty and each.kind not in variable]
    yield f"python {name}({', '.join(required)})"
    for place, each in enumerate(found):
        if each.name not in required and not each.name.startswith("_"):
            form = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**", each.KEYWORD_ONLY: each.name}
            yield f"python {name} takes {form.get(each.kind, f'{each.name} at {place}')}"


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("stepscope")


def members_of(name, thing, is_public):
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from parameters_of(name, thing)
        return
    yield f"python {name}"
    if isinstance(thing, enum.EnumMeta):
        yield from (f"python {name}.{member.name} = {member.value!r}" for member in thing)
    elif inspect.isclass(thing):
        for key in {key for base in filter(is_ours, thing.__mro__) for key in vars(base) if is_public(key)}:
            yield from members_of(f"{name}.{key}", getattr(thing, key), is_public)


def python_names():
    sys.path.insert(0, str(SITE))
    package = importlib.import_module("stepscope")
    for name in package.__all__:
        yield from members_of(f"stepscope.{name}", getattr(package, name), lambda key: not key.startswith("_"))

    # Of the compat packages, what the manual names is public.
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    documented = {"__init__", *re.findall(r"\b[A-Za-z]\w*", " ".join(re.findall(r"`([^`\n]+)`", manual)))}
    for path in (SITE / "stepscope/compat").rglob("*.py"):
        name = ".".join(path.relative_to(SITE).with_suffix("").parts).removesuffix(".__init__")
        if "._" in name:
            continue
        module = importlib.import_module(name)
        own = [key for key, thing in vars(module).items() if getattr(thing, "__module__", None) == name]
        for key in documented.intersection(getattr(module, "__all__", own)):
            yield from members_of(f"{name}.{key}", getattr(module, key), documented.__contains__)


def public_surface():
    return {line for part in (commands, columns, rules, json_keys, c_symbols, python_names) for line in part()}


def pinned_surface():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(*sorted(public_surface()), sep="\n")
    else:
        Path(PINNED).write_text("".join(f"{line}\n" for line in sorted(pinned_surface() | public_surface())))
