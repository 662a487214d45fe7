"""Traces as people really have them: re-saved, compressed, damaged, cut, or not traces at all."""

import gzip
import json
import random
import re
from pathlib import Path

import pytest
import zstandard
from support import BASE_NS, Trace, assert_same_rows, corpus_text, pick, report, run, show, sql

ALL_SPANS = "select rank, track, name, kind, start_ns, duration_ns from spans order by 5, 6, 2, 3"


def training(steps=3, **options):
    trace = Trace(**options)
    for step in range(steps):
        at = 1000 * step + 0.125
        trace.step(step, at, at + 1000).fetch(at + 10, at + 400).op("aten::mm é", at + 400, at + 600)
        trace.work("gemm<😀>", (at + 410, at + 420), at + 430, at + 900, args={"grid": [{"ph": "X"}, {"ph": step}]})
    return trace


def results(path, *options):
    views = [show(view, path, *options) for view in ("steps", "ops", "kernels")]
    return [*views, sql(ALL_SPANS, path, *options), report(path, *options)["job"]]


def shuffled(trace):
    random.Random(1).shuffle(trace.events)
    return trace.text()


def in_two(compress, data):
    return compress(data[:333]) + compress(data[333:])


def as_pairs(trace):
    pairs = []
    for event in trace.events:
        pairs += [
            {**event, "ph": "B"},
            {"ph": "E", "pid": event["pid"], "tid": event["tid"], "ts": event["ts"] + event.pop("dur")},
        ]
    trace.events = pairs
    return trace.text()


RESAVED = {
    "sorted keys": lambda t: t.text(sort_keys=True, indent=2),
    "base time last": lambda t: json.dumps({"traceEvents": t.events, **t.header}),
    "no spaces": lambda t: t.text(separators=(",", ":"), ensure_ascii=False),
    "wide spaces": lambda t: t.text(separators=(" ,\t", "  :\n" + " " * 70), indent="\t"),
    "crlf": lambda t: t.text(indent=1).replace("\n", "\r\n"),
    "bom": lambda t: t.text().encode("utf-8-sig"),
    "utf-16": lambda t: t.text(ensure_ascii=False).encode("utf-16"),
    "utf-16 big-endian, no mark": lambda t: t.text(ensure_ascii=False).encode("utf-16-be"),
    "gzipped utf-16": lambda t: gzip.compress(t.text().encode("utf-16")),
    "events in any order": shuffled,
    "quoted numbers": lambda t: re.sub(r'"(ts|dur|pid|tid)": ([\d.]+)', r'"\1": "\2"', t.text()),
    "exponents": lambda t: re.sub(r'"ts": (\d+)\.125', r'"ts": \g<1>125e-3', t.text()),
    "gzip members": lambda t: in_two(gzip.compress, t.text().encode()),
    "zstd frames": lambda t: in_two(zstandard.compress, t.text().encode()),
    "empty events": lambda t: t.text().replace('"traceEvents": [', '"traceEvents": [{}, '),
    "begin and end pairs": as_pairs,
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_trace_gives_the_clean_result(change):
    content = RESAVED[change](training())
    path = Path("un fichier très à part.dat")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert results(path) == results(training().write())
    assert report(path)["warnings"] == []


@pytest.mark.parametrize("ending", ["", ",", ",\n", "]"])
def test_a_bare_array_need_not_be_closed(ending):
    Path("array.json").write_text(json.dumps(training().events)[:-1] + ending)
    assert sql(ALL_SPANS, "array.json") == sql(ALL_SPANS, training().write())
    assert report("array.json")["warnings"] == []


@pytest.mark.slow
@pytest.mark.parametrize("layout", [{}, {"indent": 1}, {"indent": 2, "sort_keys": True}])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_threads_and_instruction_sets_agree_on_a_file_of_many_chunks(layout, pack):
    # The arguments hold what look like events, and one name is longer than a chunk, to mislead a thread's guess.
    trace = training(3000).op('}, {"ph": "X", ' * 40_000, 5, 6)
    random.Random(2).shuffle(trace.events)
    Path("big").write_bytes(pack(trace.text(**layout).encode()))
    query = "select count(*), sum(start_ns), sum(duration_ns), sum(length(name)), sum(id * start_ns % 97) from spans"
    answers = [run("sql", query, "big", "--no-cache", "--threads", threads).stdout for threads in (1, 2, 7)]
    answers.append(run("sql", query, "big", "--no-cache", env={"STEPSCOPE_SIMD": "off"}).stdout)
    assert len(set(answers)) == 1
    assert answers[0].splitlines()[1].split()[0] == str(len(trace.events))


def test_the_order_of_events_does_not_change_a_real_trace_with_many_ties():
    trace = json.loads(corpus_text("v100-dlrm-8rank"))
    Path("clean.json").write_text(json.dumps(trace))
    random.Random(3).shuffle(trace["traceEvents"])
    Path("mixed.json").write_text(json.dumps(trace, sort_keys=True))
    for view in ("ops", "kernels", "budget", "collectives", "streams"):
        assert_same_rows(show(view, "mixed.json"), show(view, "clean.json"))


def test_nineteen_digit_times_are_exact():
    event = '{{"ph": "X", "cat": "cpu_op", "name": "{}", "pid": 1, "tid": 1, "ts": {}, "dur": {}}}'
    events = [event.format("a", "1712195495537248.299", "0.003"), event.format("b", "1712195495537248.301", "0.001")]
    Path("t.json").write_text(f"[{','.join(events)}]")
    assert pick(show("spans", "t.json"), "start_ns", "duration_ns", "parent") == [(0, 3, None), (2, 1, 0)]
    assert report("t.json")["job"]["origin"] == "2024-04-04T01:51:35.537248299Z"


def kineto_layout(*events):
    template = b'  {\n    "ph": "X", "cat": "cpu_op", "name": "%s", "pid": 1, "tid": 1,\n    "ts": %d, "dur": 5,\n    "args": {\n      %s\n    }\n  }'  # noqa: E501
    body = b",\n".join(template % (name, 10 * index, args) for index, (name, args) in enumerate(events))
    Path("t.json").write_bytes(b'{\n  "traceEvents": [\n%s\n  ],\n  "baseTimeNanoseconds": %d\n}' % (body, BASE_NS))


@pytest.mark.parametrize("place", [1, 2])
@pytest.mark.parametrize(
    ("name", "args", "read_name", "read_args"),
    [
        (b'one " quote', b'"n": 1', 'one " quote', {"n": 1}),
        (b'x", "pid": 3, "y', b'"n": 1,', 'x", "pid": 3, "y', {"n": 1}),
        (b'a {"b": "c"}', b'"n": 1', 'a {"b": "c"}', {"n": 1}),
        (b"x", b'"note": "run /"a/"", "n": 1', "x", {"note": 'run /"a/"', "n": 1}),
        (rb"C:\Users\me\train.py(3): f", b'"n": 1', r"C:\Users\me\train.py(3): f", {"n": 1}),
        (rb"C:\temp\new.py", b'"dir": "D:\\data\\"', r"C:\temp\new.py", {"dir": "D:\\data\\"}),
        (b"bad \xff\x02 bytes", b'"n": 1', "bad \ufffd\x02 bytes", {"n": 1}),
        (b"two\nlines", b'"n": 1', "two\nlines", {"n": 1}),
        (b"x", b'"a": inf, "b": -nan, "c": N/A, "n": 1', "x", {"a": None, "b": None, "c": None, "n": 1}),
        (b"x", b', "a": , "n": 1,, "b":', "x", {"a": None, "n": 1, "b": None}),
        (b"x", b'"n": 1, cat": "y"', "x", {"n": 1, "cat": "y"}),
    ],
)
def test_what_real_writers_get_wrong_is_repaired_and_counted(name, args, read_name, read_args, place):
    events = [(b"good", b'"n": 0')] * 2
    events.insert(place, (name, args))
    kineto_layout(*events)
    spans, result = show("spans", "t.json"), report("t.json")
    assert pick(spans, "start_ns") == [0, 10_000, 20_000]
    assert (spans[place]["name"], json.loads(spans[place]["args"])) == (read_name, read_args)
    assert result["warnings"] == ["t.json has 1 event in invalid JSON; repaired"]
    assert result["job"]["origin"].startswith("2024-04-01")


@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_event_beyond_repair_costs_only_itself(place):
    events = [(b"good", b'"n": 0')] * 2
    events.insert(place, (b"lost", b'"a": [[[ {{{ 1 2 3'))
    kineto_layout(*events)
    assert pick(show("spans", "t.json"), "name") == ["good", "good"]
    assert report("t.json")["warnings"] == ["t.json has 1 event in invalid JSON beyond repair; skipped"]


def test_a_cut_file_keeps_every_whole_event_and_gives_the_byte():
    trace = training(1)
    text = trace.text()
    ends = [text.index(json.dumps(event)) + len(json.dumps(event)) for event in trace.events]
    for size in range(ends[0], len(text), 7):
        Path("cut.json").write_text(text[:size])
        result = run("show", "spans", "cut.json", "--format", "json")
        assert len(json.loads(result.stdout)) == sum(end <= size for end in ends)
        assert re.search(rf"cut\.json ends .* at byte {size};", result.stderr), result.stderr


@pytest.mark.parametrize(("pack", "name"), [(gzip.compress, "gzip"), (zstandard.compress, "zstd")])
def test_a_cut_archive_keeps_what_it_has(pack, name):
    packed = pack(training(2000).text().encode())
    Path("cut").write_bytes(packed[: len(packed) // 2])
    result = report("cut")
    assert 500 < result["job"]["steps"] < 1500
    assert re.search(rf"at byte \d+ \(its {name} data is cut short\)", result["warnings"][0])


def test_a_wrong_gzip_checksum_is_reported():
    packed = bytearray(gzip.compress(training().text().encode()))
    packed[-6] ^= 1
    Path("t.gz").write_bytes(packed)
    assert "checksum is wrong" in report("t.gz")["warnings"][0]


@pytest.mark.parametrize(
    ("event", "cause", "spans"),
    [
        ({"ph": "X", "ts": 5, "dur": -1}, "negative, missing or impossible duration", 0),
        ({"ph": "X", "ts": 5}, "negative, missing or impossible duration", 0),
        ({"ph": "X", "ts": 1e300, "dur": 1}, "negative, missing or impossible duration", 0),
        ({"ph": "B", "ts": 5}, "never ended", 1),
        ({"ph": "E", "ts": 5}, "never begun", 0),
        ({"ph": "O", "ts": 5}, "type (ph)", 0),
    ],
)
def test_an_event_with_no_length_is_named_in_a_warning(event, cause, spans):
    trace = training()
    trace.events.append({"name": "odd", "cat": "cpu_op", "pid": 100, "tid": 2, **event})
    (warning,) = report(trace.write())["warnings"]
    assert cause in warning
    assert sql("select start_ns + duration_ns from spans where name = 'odd'", "trace.json") == [(3_000_000,)] * spans


def test_pairs_merge_their_arguments_and_async_events_pair_across_threads():
    trace = Trace()
    trace.events = [
        {"ph": "B", "name": "outer", "pid": 1, "tid": 1, "ts": 0, "args": {"a": 1, "b": 1}},
        {"ph": "b", "name": "load", "cat": "io", "id": "0x1", "pid": 1, "tid": 1, "ts": 1},
        {"ph": "b", "name": "save", "cat": "io", "id": "0x2", "pid": 1, "tid": 1, "ts": 2},
        {"ph": "e", "name": "load", "cat": "io", "id": "0x1", "pid": 1, "tid": 2, "ts": 4},
        {"ph": "e", "name": "save", "cat": "io", "id": "0x2", "pid": 1, "tid": 2, "ts": 8},
        {"ph": "C", "name": "queue", "pid": 1, "ts": 5, "args": {"depth": 3, "label": "x"}},
        {"ph": "E", "pid": "1", "tid": "1", "ts": 9, "args": {"b": 2}},
    ]
    spans = show("spans", trace.write())
    assert pick(spans, "name", "duration_ns") == [("outer", 9000), ("load", 3000), ("save", 6000)]
    assert json.loads(spans[0]["args"]) == {"a": 1, "b": 2}
    assert pick(show("counters", "trace.json"), "metric", "value") == [("queue.depth", 3)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b""), "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "not a trace"),
        (b"epoch,loss\n1,0.5\n", "not a trace"),
        (b'{"learning_rate": 0.1}', "no trace events"),
        (b'[{"a": 1}]', "no trace events"),
        (b'{"traceEvents": []}', "no timed events"),
        (b'{"traceEvents": [{"ph": "X", "na', "mid-event at byte 32"),
        (b"\x1f\x8b" + b"garbage" * 9, "gzip"),
        (b'{"traceEvents": [{"ph": "X", "args": ' + b"[" * 100_000, "no timed events"),
    ],
)
def test_a_file_with_nothing_usable_exits_2_with_its_name_and_the_cause(content, cause):
    Path("input.json").write_bytes(content)
    result = run("report", "input.json", status=2)
    assert result.stdout == ""
    assert "input.json" in result.stderr
    assert cause in result.stderr


def as_text(value, whole_lists):
    if isinstance(value, dict):
        return {key: as_text(item, whole_lists) for key, item in value.items()}
    if isinstance(value, list) and (not whole_lists or any(isinstance(item, (dict, str)) for item in value)):
        return [as_text(item, whole_lists) for item in value]
    return value if isinstance(value, (str, bool)) else json.dumps(value)


@pytest.mark.parametrize("whole_lists", [False, True])
def test_numbers_that_are_text_lose_no_column(whole_lists):
    launch = {"grid": [8, 2, 1], "block": [64, 1, 1], "registers per thread": 32, "shared memory": 1024}
    trace = Trace().op("aten::mm", 0, 10, args={"Input Dims": [[4, 8], [8, 2]], "Input type": ["float", "float"]})
    trace.work("gemm", (2, 4), 5, 25, args={**launch, "blocks per SM": 0.5, "est. achieved occupancy %": 25})
    Path("text.json").write_text(json.dumps(as_text(json.loads(trace.text()), whole_lists)))
    assert pick(show("kernels", "text.json"), "occupancy", "sm_efficiency") == [(0.25, 0.5)]
    for view in ("kernels", "kernels_by_launch", "ops"):
        assert show(view, "text.json") == show(view, trace.write())
