"""Past each limit of docs/limits.md there is a refusal that names it, within a cap on memory and processor time."""

import gzip
import json
import os
import re
import resource
import shutil
import socket
import struct
from pathlib import Path
from urllib.parse import urlencode

import pytest
from injection import INPUT_SEEDS, SEEDS, command_for, name_of_seed, unpack_seed
from serving import serve, training_trace
from support import ROOT, run, show

MIB = 1 << 20
TRACE = training_trace(steps=2).text()
OPEN_TRACE = TRACE[: -len("]}")]
EVENT = ', {"ph": "X", "cat": "cpu_op", "name": "odd", "pid": 100, "tid": 1, "ts": 1, "dur": 1, "args": {"a": %s}}'
LAST_EVENT = ', {"ph": "X", "cat": "cpu_op", "name": "last", "pid": 100, "tid": 1, "ts": 5, "dur": 1}]}'
GPU_LOG = "timestamp, utilization.gpu [%]\n2024/04/01 09:44:06.000, 8 %\n"


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB, 1024 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def capped(*arguments, status=None):
    result = run(*arguments, "--threads=1", "--no-cache", status=status, preexec_fn=set_caps)
    assert result.returncode in (0, 2), result.stderr
    return result


def write(content, name="input"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def gzip_bomb(head, filler):
    """8 GB of the filler after the head."""
    return gzip.compress(head) + gzip.compress(filler * MIB) * 8000


def zstd_frame(head, filler=b"", blocks=0, window_log=20):
    def block(kind, size, body, is_last=False):
        return struct.pack("<I", size << 3 | kind << 1 | is_last)[:3] + body

    header = b"\x28\xb5\x2f\xfd\0" + bytes([(window_log - 10) << 3])
    return header + block(0, len(head), head) + block(1, 1 << 17, filler) * blocks + block(0, 0, b"", is_last=True)


def seed_file(target):
    return max(
        (path.read_bytes() for path in Path(unpack_seed(SEEDS / target / "1")).rglob("*") if path.is_file()), key=len
    )


@pytest.mark.parametrize("pack", [gzip_bomb, lambda *parts: zstd_frame(*parts, blocks=64000)], ids=["gzip", "zstd"])
@pytest.mark.parametrize("target", ["kineto", "xplane", "pstats", "speedscope", "flight_recorder"])
def test_expansion(target, pack):
    content = OPEN_TRACE.encode() if target == "kineto" else seed_file(target)
    assert "the limit of 250 times its size" in capped("report", write(pack(content, b" "), "trace_0")).stderr


def test_the_window_of_zstd():
    assert capped("report", write(zstd_frame(TRACE.encode(), window_log=27)), status=0).stderr == ""
    assert "the limit of 128 MiB" in capped("report", write(zstd_frame(TRACE.encode(), window_log=31)), status=2).stderr


@pytest.mark.parametrize(
    ("within", "beyond", "limit"),
    [
        (lambda: "[" * 60 + "]" * 60, lambda: "[" * 10**6 + "]" * 10**6, "64 levels"),
        (lambda: '{"a":' * 60 + "1" + "}" * 60, lambda: '{"a":' * 10**5 + "1" + "}" * 10**5, "64 levels"),
        (lambda: f'"{"a" * 15 * MIB}"', lambda: f'"{"a" * 17 * MIB}"', "16 MiB"),
        (lambda: "[]", lambda: json.dumps([{"a": ['"]} ' * 60]}] * 60_000), "16 MiB"),
    ],
    ids=["arrays", "objects", "text", "list"],
)
def test_an_event_past_a_limit_costs_only_itself(within, beyond, limit):
    query = ("sql", "select group_concat(name) from spans where name in ('odd', 'last')", "--format=csv")
    result = capped(*query, write(OPEN_TRACE + EVENT % within() + LAST_EVENT), status=0)
    assert ("odd,last" in result.stdout, result.stderr) == (True, "")
    result = capped(*query, write(OPEN_TRACE + EVENT % beyond() + LAST_EVENT), status=0)
    assert result.stdout.split()[-1] == "last" and f"the limit of {limit}" in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert capped(*query, write(OPEN_TRACE + EVENT % beyond() + "]}"), status=0).stderr == result.stderr


@pytest.mark.parametrize("filler", ["{", '{"ph":"X","pid":1,"a":', ',{"":[', '"', "\\"])
def test_text_that_never_closes_takes_linear_time(filler):
    assert "warning" in capped("report", write(OPEN_TRACE + ",{" + filler * (2 * MIB // len(filler))), status=0).stderr


def nested_frames(depth):
    return '{"root_frame":' + '{"function":"f","time":1,"children":[' * depth + "]}" * depth + "}"


def folded_frames(depth):
    return "f (a.py:1) 1\n" + "f (a.py:1);" * (depth - 1) + "g (a.py:2) 1\n"


def speedscope(profile):
    shared = {"frames": [{"name": "f", "file": "a.py"}]}
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps({"$schema": schema, "shared": shared, "profiles": [{"unit": "seconds", **profile}]})


def sampled_frames(depth):
    return speedscope({"type": "sampled", "samples": [[0], [0] * depth], "weights": [1, 1]})


def opened_frames(depth):
    events = [{"type": kind, "frame": 0, "at": at} for at, kind in enumerate("OC") for _ in range(depth)]
    return speedscope({"type": "evented", "events": events})


@pytest.mark.parametrize("profile", [nested_frames, folded_frames, sampled_frames, opened_frames])
def test_the_depth_of_a_stack(profile):
    capped("report", write(profile(8192)), status=0)
    assert "the limit of 8192 frames" in capped("report", write(profile(50_000)), status=2).stderr


def test_the_text_before_a_traces_events():
    assert show("steps", write(f'{{"note": "{"a" * 15 * MIB}", {TRACE[1:]}'))
    path = write(f'{{"note": "{"a" * 17 * MIB}", {TRACE[1:]}')
    assert "the limit of 16 MiB" in capped("report", path, status=2).stderr


def test_a_line_of_a_log():
    result = capped("show", "system", write(gzip_bomb(GPU_LOG.encode(), b"a")), status=0)
    assert "gpu_utilization" in result.stdout and "a line longer than the limit of 16 MiB" in result.stderr


def test_a_manifest():
    shutil.copytree(ROOT / "tests/data/first-format", "run")
    os.truncate(next(Path("run/processes").glob("*.json")), 4096 * MIB)
    assert "the limit of 64 MiB" in capped("report", "run", status=0).stderr


@pytest.mark.parametrize(
    ("command", "target", "pattern", "limit"),
    [
        ("report", "smdebug", "index/*/*.json", 64),
        ("report", "smdebug", "collections/*/*.json", 64),
        ("scale", "mlflow_files", "**/epoch_time_s", 1024),
        ("scale", "mlflow_files", "mlruns/1/*/meta.yaml", 1024),
        ("scale", "mlflow_files", "**/*.csv", 1024),
        ("scale", "scaling_csv", "epoch-time/*", 1024),
    ],
)
def test_a_file_that_is_read_whole_costs_only_itself(command, target, pattern, limit):
    os.truncate(min(Path(unpack_seed(SEEDS / target / "1")).glob(pattern)), 4096 * MIB)
    assert f"the limit of {limit} MiB" in capped(command, "input", status=0).stderr


@pytest.mark.parametrize("seed", INPUT_SEEDS, ids=name_of_seed)
def test_an_endless_device_in_place_of_any_file(seed):
    for path in [path for path in Path(unpack_seed(seed)).rglob("*") if path.is_file()]:
        path.rename("kept")
        path.symlink_to("/dev/zero")
        assert not re.search(": out of memory|allocate", capped(command_for(seed), "input").stderr), path
        os.replace("kept", path)


def test_the_depth_of_mlflows_yaml():
    min(Path(unpack_seed(SEEDS / "mlflow_files" / "1")).glob("mlruns/1/*/meta.yaml")).write_text("a: " + "[" * MIB)
    assert "the limit of 64 levels" in capped("scale", "input", status=0).stderr


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("rules: " + "[" * 200_000, "line 1: it is nested beyond the limit of 64 levels"),
        (
            "\nrules: {" + ",".join(f"r{number}: 1" for number in range(20_000)) + "}",
            "line 2: rules has more than the limit of 1000 keys",
        ),
        ("#" * MIB, "the limit of 256 KiB"),
    ],
    ids=["depth", "keys", "size"],
)
def test_a_rule_file(text, limit):
    assert limit in capped("report", write(TRACE), "--rule-file", write(text, "rules.yaml"), status=2).stderr


@pytest.mark.parametrize(
    ("text", "limit"),
    [("[" * 500_000, "maximum parsing depth"), (" " * 2 * MIB, "the limit of 1 MiB")],
    ids=["depth", "size"],
)
def test_a_config(text, limit):
    assert limit in run("record", "--config", write(text), "--", "true", preexec_fn=set_caps).stderr


def test_a_request():
    with serve(write(TRACE)) as server:
        assert server.get("/api/about", note="a" * 60_000).status == 200
        assert "the limit of 64 KiB" in server.get("/api/about", note="a" * 70_000).text
        assert "the limit of 24 parameters" in server.get("/api/about", **{f"p{n}": n for n in range(30)}).text
        assert server.get("/api/about", {"Note": "a" * 250_000}).status == 200
        assert "the limit of 256 KiB" in server.get("/api/about", {"Note": "a" * 270_000}).text
        assert "the limit of 1 KiB" in server.send("/", "POST", body="a" * 2000).text
        endless = server.send("/", "POST", headers={"Content-Length": str(1 << 40)})
        assert endless.status == 413


@pytest.mark.parametrize(
    ("start", "filler", "status"),
    [
        ("GET /", "a", 400),
        ("GET / HTTP/1.1\r\nNote: ", "a", 400),
        ("GET / HTTP/1.0\r\n", "Note: a\r\n", 400),
        ("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "4\r\naaaa\r\n", 413),
        (f"POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {1 << 40}\r\n\r\n", "a", 413),
    ],
    ids=["url", "header", "headers", "chunks", "body"],
)
def test_a_request_with_no_end(start, filler, status):
    with serve(write(TRACE)) as server, socket.create_connection(("127.0.0.1", server.port), 100) as connection:
        connection.sendall(start.encode())
        with pytest.raises(ConnectionError):
            for _ in range(256):
                connection.sendall(filler.encode() * (MIB // len(filler)))
        assert int(connection.recv(MIB).split()[1]) == status
        assert server.get("/api/about").status == 200


@pytest.mark.parametrize(
    ("query", "rest"),
    [
        ("&p=1" * 30, "\r\n"),
        ("&p=" + "a" * 70_000, "\r\n"),
        ("", f"Note: {'a' * 270_000}\r\n\r\n"),
        ("", "Content-Length: 2000\r\n\r\n" + "a" * 2000),
    ],
    ids=["parameters", "url", "headers", "body"],
)
def test_a_refused_request_gets_no_second_answer(query, rest):
    with serve(write(TRACE)) as server, socket.create_connection(("127.0.0.1", server.port), 100) as connection:
        target = f"/api/about?{urlencode(server.token)}{query}"
        connection.sendall(f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{rest}".encode())
        answers = connection.makefile("rb").read()
        assert answers.count(b"HTTP/1.1 ") == 1 and b"the limit of" in answers
        assert server.get("/api/about").status == 200


def test_the_manual_has_each_limit():
    limits = re.findall(r"^#define (\w+) (\d+)", (ROOT / "src/base/input_limits.h").read_text(), re.MULTILINE)
    manual = (ROOT / "docs/limits.md").read_text().replace(",", "")
    assert len(limits) > 10
    for name, number in limits:
        unit = {"MIB": " MiB", "KIB": " KiB"}.get(name[-3:], " ")
        assert f" {number}{unit}" in manual, name
