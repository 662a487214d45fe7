"""Lists what programs may rely on: the names that the user's manual shows, one to a line.

Run it to add what is new to tests/data/public-surface.txt.
"""

import enum
import importlib
import inspect
import json
import re
import subprocess
import sys

from support import ROOT, SITE, pick, run, show

PINNED = ROOT / "tests/data/public-surface.txt"
RELEASED_RUNS = ROOT / "tests/data/format-1"
# Their keys are causes or a rule's own words, and come and go with the data.
OPEN_OBJECTS = {"budget", "evidence", "lost_efficiency"}
CONTRIBUTORS_PAGES = {"architecture", "contributing", "exam", "fuzzing"}


class Manual:
    """What a reader can learn of names: the code blocks and code spans of each page."""

    def __init__(self, root):
        paths = [root / "README.md", *(root / "docs").rglob("*.md")]
        texts = [path.read_text() for path in paths if path.stem not in CONTRIBUTORS_PAGES]
        self.pages = [self.words_in(text) for text in texts]
        self.modules = {module for text in texts for module in self.modules_in(text)}

    @staticmethod
    def words_in(text):
        """Those that may name a parameter are also given with a `=`. An option's name is also that of a keyword."""

        def words(part):
            code = " ".join(re.findall(r"^```.*?^```|`[^`]+`", part, re.M | re.S))
            return set(re.findall(r"\w+", f"{code} {code.replace('--', ' ').replace('-', '_')}"))

        members = re.compile(r"^\| Module \| Name \| Members \|\n(?:\|.*\n)*", re.M)
        only_calls = members.sub(lambda table: re.sub(r"`[\w.]+`", "", table[0]), text)
        return words(text) | {f"{word}=" for word in words(only_calls)}

    @staticmethod
    def modules_in(text):
        """By their whole names, or in the first column of a table, below one of smdebug's that the prose names."""
        yield from re.findall(r"stepscope\.compat(?:\.\w+)+", text)
        packages = set(re.findall(r"`(stepscope\.compat\.smdebug[\w.]*)`", text))
        for cell in re.findall(r"^\|(.*?)\|", text, re.M):
            names = re.findall(r"`([\w.]+)`", cell)
            for name in names:
                below = names[0].rpartition(".")[0] + name if name.startswith(".") else name
                yield from (f"{package}.{below}" for package in packages)

    def shows(self, *words):
        """On one page."""
        return any(page.issuperset(words) for page in self.pages)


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
    """The number of required parameters is pinned too, so that a new one shows as a loss."""
    found = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"python {name} requires {sum(each.default is each.empty for each in named)}", ()
    for place, each in enumerate(found):
        if each in named:
            form = each.name if each.kind == each.KEYWORD_ONLY else f"{each.name} at {place}"
            yield f"python {name} takes {form}", (f"{each.name}=",)
        else:
            yield f"python {name} takes {'*' if each.kind == each.VAR_POSITIONAL else '**'}", (f"{each.name}=",)


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("stepscope")


def members_of(name, thing):
    """Each line comes with the words that show it, apart from the thing's own name."""
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from parameters_of(name, thing)
        return
    yield f"python {name}", ()
    if isinstance(thing, enum.EnumMeta):
        yield from ((f"python {name}.{each.name} = {each.value!r}", (each.name,)) for each in thing)
    elif inspect.isclass(thing):
        for key in {key for base in filter(is_ours, thing.__mro__) for key in vars(base)}:
            if key == "__init__" or not key.startswith("_"):
                own = () if key == "__init__" else (key,)
                yield from ((line, own + words) for line, words in members_of(f"{name}.{key}", getattr(thing, key)))


def names_in(module):
    own = [key for key, thing in vars(module).items() if getattr(thing, "__module__", None) == module.__name__]
    return [key for key in getattr(module, "__all__", own) if not key.startswith("_")]


def native_names(manual):
    package = importlib.import_module("stepscope")
    for key in package.__all__:
        for line, words in members_of(f"stepscope.{key}", getattr(package, key)):
            # The manual writes `run.view()`, with no word of the class, and users make none of its objects.
            yield line, ".__init__" not in line and manual.shows(*(words or [key]))


def compat_names(manual):
    paths = (SITE / "stepscope/compat").rglob("*.py")
    for name in (".".join(path.relative_to(SITE).with_suffix("").parts).removesuffix(".__init__") for path in paths):
        module, (parent, _, last) = importlib.import_module(name), name.rpartition(".")
        is_exported = parent in manual.modules and last in names_in(sys.modules[parent]) and manual.shows(last)
        for key in names_in(module):
            for line, words in members_of(f"{name}.{key}", getattr(module, key)):
                yield line, (name in manual.modules or is_exported) and manual.shows(key, *words)


def surface(manual):
    """Every name that the product has, and whether the manual shows it."""
    sys.path.insert(0, str(SITE))
    # The reference pages are written from the commands, the views and the rules.
    found = dict.fromkeys([*commands(), *columns(), *rules()], True)
    found |= {line: manual.shows(re.findall(r"\w+", line)[-1]) for line in json_keys()}
    found |= {line: manual.shows(re.search(r"stepscope_\w+", line)[0]) for line in c_symbols()}
    return found | dict(native_names(manual)) | dict(compat_names(manual))


def pinned_surface():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    names = surface(Manual(ROOT))
    if sys.argv[1:] == ["--print"]:
        print(json.dumps(names))
    else:
        PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned_surface() | set(filter(names.get, names)))))
