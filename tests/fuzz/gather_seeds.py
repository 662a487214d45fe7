"""A pytest plugin that keeps what the tests give to stepscope, as seeds in $STEPSCOPE_SEEDS/TARGET/."""

import contextlib
import gzip
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

SEEDS = Path(os.environ["STEPSCOPE_SEEDS"])
LARGEST_SEED = 1 << 16
MOST_FROM_A_TEST = 8
READING_COMMANDS = ("report", "show", "sql", "export", "diff", "serve", "scale")
TEXT_OPTIONS = ("--ranks", "--steps", "--time", "--rule", "--action", "--max-disk", "--detailed", "--python")
TARGETS_OF_FORMATS = {"stepscope": ["run_folder", "run_log"]}
PACKED_OR_UTF16 = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xff\xfe", b"\xfe\xff")

seen = set()
room = 0


def keep(target, seed):
    if 0 < len(seed) <= LARGEST_SEED:
        (SEEDS / target).mkdir(parents=True, exist_ok=True)
        (SEEDS / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def files_under(path):
    """By their names in a seed. A run folder's copy of the agent is not input."""
    found = {file: file.relative_to(path) for file in sorted(path.rglob("*"))} if path.is_dir() else {path: path.name}
    return {str(name): file for file, name in found.items() if file.is_file() and not str(name).startswith("agent/")}


def study_target(contents):
    if any(content.startswith(b"SQLite") for content in contents.values()):
        return "mlflow_database"
    return "mlflow_files" if any(name.endswith("meta.yaml") for name in contents) else "scaling_csv"


def keep_files(executable, command, path):
    global room
    files = files_under(path)
    if room <= 0 or sum(file.stat().st_size for file in files.values()) > LARGEST_SEED:
        return
    contents = {name: file.read_bytes() for name, file in files.items()}
    seed = b"".join(b"\n--- FILE %s\n%s" % (os.fsencode(name), content) for name, content in contents.items())
    if seed in seen:
        return
    seen.add(seed)
    room -= 1
    for name, content in contents.items():
        if content.startswith(PACKED_OR_UTF16):
            keep("stream", content)
        if "/plugins/profile/" in name and name.endswith(".trace.json.gz"):
            with contextlib.suppress(OSError, EOFError):
                keep("xplane_json", b"\n--- FILE plugins/profile/1/a.trace.json\n" + gzip.decompress(content))
        if "events/" in name and name.endswith(".tfevents"):
            keep("tensor_record", content[12 : 12 + int.from_bytes(content[:8], "little")])
    if command == "scale" and any(name.endswith((".csv", ".yaml", ".db")) for name in contents):
        keep(study_target(contents), seed)
    listing = subprocess.run([executable, "show", "runs", "--format=json", "--", path], capture_output=True)
    for name in {run["format"] for run in json.loads(listing.stdout or "[]")}:
        for target in TARGETS_OF_FORMATS.get(name, [name]):
            keep(target, seed)
        if name == "kineto" and path.is_file():
            keep("trace_seams", path.read_bytes())


def keep_arguments(words):
    for option, value in zip(words[1:], words[2:]):
        if option in TEXT_OPTIONS:
            keep("options", os.fsencode(value))
        elif option in ("--rule-file", "--config") and os.path.isfile(value):
            text = Path(value).read_bytes()
            keep("rule_file" if option == "--rule-file" else "config", text)
            for literal in re.findall(rb'"(\{.*?\})"', text):
                keep("dict_literal", literal.replace(b'\\"', b'"'))
        elif words[1] in READING_COMMANDS and os.path.exists(value) and not os.path.abspath(value).startswith("/dev/"):
            keep_files(words[0], words[1], Path(value))


def watch(event, details):
    if event == "subprocess.Popen":
        words = [os.fsdecode(word) for word in details[1]]
        if os.path.basename(words[0]) == "stepscope" and words[1:3] != ["show", "runs"]:
            keep_arguments(words)
    elif event == "http.client.send" and isinstance(details[1], bytes):
        for request in re.findall(rb"^GET /api/(\S+)", details[1]):
            keep("request", re.sub(rb"&?token=\w+", b"", request))


def pytest_configure():
    sys.addaudithook(watch)


def pytest_runtest_setup():
    global room
    room = MOST_FROM_A_TEST
