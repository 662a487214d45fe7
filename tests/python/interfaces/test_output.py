"""Help, text, CSV and exports."""

import csv
import io
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from support import EXECUTABLE, Trace, corpus, pick, run, show

HOSTILE = [
    "\x1b]0;title\x07\x1b[2J",
    "=cmd|' /C calc'!A0",
    "+1",
    "-1",
    "@SUM(A1)",
    "\t=1",
    'a,"b";\nc',
    "\x9b31m\u202e",
]


def on_terminal(*arguments, env=None):
    leader, follower = pty.openpty()
    with subprocess.Popen(
        [EXECUTABLE, *map(str, arguments)],
        stdout=follower,
        stderr=follower,
        env={**os.environ, "TERM": "xterm", **(env or {})},
    ):
        os.close(follower)
        output = b""
        try:
            while chunk := os.read(leader, 65536):
                output += chunk
        except OSError:
            pass  # the other end has closed
    os.close(leader)
    return output.decode().replace("\r\n", "\n")


def hostile_trace():
    trace = Trace()
    for index, name in enumerate(HOSTILE):
        at = 10_000 * index
        trace.step(index, at, at + 10_000).op(name, at, at + 10 - index)
        trace.span("python_function", f"{HOSTILE[0]}.py(1): {HOSTILE[0]}", at + 100, at + 9000)
    return trace.write(f"{HOSTILE[0]}.json")


def test_version_and_help_with_examples():
    assert re.fullmatch(r"stepscope \d+\.\d+\.\d+\n", run("--version").stdout)
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout, re.MULTILINE)
    assert {"record", "report", "show", "sql", "export"} <= set(commands)
    for command in commands:
        assert f"stepscope {command}" in run(command, "--help").stdout.partition("Examples:\n")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["reprot"], "did you mean 'report'"),
        (["report"], "give the PATH"),
        (["report", "x", "--formt", "json"], "did you mean --format"),
        (["report", "x", "--format"], "needs a value"),
        (["report", "x", "--format", "xml"], "one of: text json"),
        (["show", "kernel", "x"], "did you mean 'kernels'"),
        (["show", "steps", "x", "--param", "a=1"], "takes no --param"),
        (["export", "x"], "-o FILE"),
    ],
)
def test_wrong_usage_exits_2(arguments, message):
    assert message in run(*arguments, status=2).stderr


def test_names_from_a_trace_cannot_drive_the_terminal():
    path = hostile_trace()
    results = [run("show", "ops", path), run("report", path), run("sql", "select name from ops", path)]
    results += [run("show", "ops", path, "--format", "csv"), run("report", path + "x", status=2)]
    for result in results:
        assert "\\x1b" in result.stdout + result.stderr
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)
    assert pick(show("ops", path), "name") == HOSTILE


def test_csv_holds_no_formulas_and_loses_no_text():
    rows = list(csv.DictReader(io.StringIO(run("show", "ops", hostile_trace(), "--format", "csv").stdout)))
    assert pick(rows, "name")[1:7] == ["'" + name for name in HOSTILE[1:6]] + [HOSTILE[6]]
    assert pick(rows, "total_ns", "device_ns")[0] == ("10000", "")
    assert run("sql", "select -1 as '=x'", hostile_trace(), "--format", "csv").stdout == "'=x\n-1\n"


def test_only_text_is_cut_to_the_top_rows():
    trace = Trace()
    for index in range(40):
        trace.op(f"op{index}", 100 * index, 101 * index)
    assert "15 more rows" in run("show", "ops", trace.write()).stdout
    assert len(run("show", "ops", "trace.json", "--format", "csv").stdout.splitlines()) == 41
    assert len(show("ops", "trace.json")) == 40


@pytest.mark.parametrize("case", ["v100-dlrm-8rank", "v100-resnet-workers0", "cpu-ddp-gloo-2rank"])
def test_the_report_fits_one_screen_with_and_without_colour(case):
    plain = on_terminal("report", corpus(case), env={"NO_COLOR": "1"})
    assert "\x1b" not in plain + run("report", corpus(case)).stdout
    assert len(plain.split("\n")) <= 24
    assert max(len(line.rpartition("\r")[2]) for line in plain.split("\n")) <= 80
    assert "\x1b[38;5;" in on_terminal("report", corpus(case))
    assert max(map(len, on_terminal("show", "ops", corpus(case), env={"NO_COLOR": "1"}).split("\n"))) <= 80


@pytest.mark.slow
def test_a_long_read_shows_progress_only_on_a_terminal():
    event = json.dumps(Trace().op("aten::mm", 1, 2).events[0]).replace("aten::mm", 'needs " repair') + ",\n"
    Path("big.json").write_text("[" + event * 400_000)
    arguments = ["report", "big.json", "--no-cache", "--threads", 1]
    assert re.search(r"\rreading \[#* *\] +\d+% of [\d.]+ MB", on_terminal(*arguments, env={"STEPSCOPE_SIMD": "off"}))
    assert "reading" not in run(*arguments).stderr


def test_output_that_cannot_be_written_is_an_error_and_nothing_is_lost():
    path = Trace().op("a", 0, 1).write()
    original = Path(path).read_bytes()
    assert "one of the inputs" in run("export", path, "-o", path, status=2).stderr
    assert "No space left" in run("export", path, "-o", "/dev/full", status=2).stderr
    assert "no/out.json: No such file" in run("report", path, "-o", "no/out.json", status=2).stderr
    assert (Path(path).read_bytes(), os.listdir()) == (original, [path])


def test_an_export_has_one_flow_for_each_launch_and_distinct_processes_for_ranks():
    run("export", corpus("v100-dlrm-8rank"), "--ranks", "2,5", "-o", "out.json")
    events = json.loads(Path("out.json").read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert {"rank 2 GPU 2", "rank 5 GPU 5"} <= names
    starts = {(event["pid"], event["tid"], event["ts"]) for event in events if event["ph"] == "X"}
    launched = sum(event.get("cat") in ("kernel", "gpu_memcpy") for event in events)
    ends = {phase: [event for event in events if event["ph"] == phase] for phase in "sf"}
    assert pick(ends["s"], "id") == pick(ends["f"], "id") == list(range(1, launched + 1))
    assert all((event["pid"], event["tid"], event["ts"]) in starts for event in ends["s"] + ends["f"])
