"""From paths to runs, ranks and captures; selections; and the cache."""

import gzip
import json
import os
from pathlib import Path

import pytest
from support import ROOT, Trace, budget_us, pick, report, run, show, sql


def rank_trace(rank=None, pid=100, start=0, first_step=0, **options):
    trace = Trace(pid=pid, rank=rank, **options)
    for index in range(4):
        at = start + 1000 * index + 1
        trace.step(first_step + index, at, at + 1000).fetch(at, at + 100 * (index + 1)).op(
            "aten::mm", at + 500, at + 1000
        )
    return trace


def cache_entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"], "stepscope").glob("*"))


def test_a_search_passes_over_what_is_not_a_trace_and_writes_nothing():
    rank_trace().write("logs/deep/worker.json")
    for name, content in [("config.json", "{}"), ("empty", ""), ("notes.txt", "[x] done"), ("list.json", "[1, 2]")]:
        Path("logs", name).write_text(content)
    os.mkfifo("logs/pipe")
    os.symlink("..", "logs/deep/loop")
    before = sorted(os.walk("logs"))
    result = report("logs")
    assert (result["warnings"], result["sources"]) == ([], [{"path": "logs/deep/worker.json", "format": "kineto"}])
    assert sorted(os.walk("logs")) == before


def test_a_missing_path_and_a_folder_with_no_trace_exit_2():
    os.mkdir("logs")
    assert "logs: it holds no run and no trace" in run("report", "logs", status=2).stderr
    assert "nowhere: No such file" in run("report", rank_trace().write(), "nowhere", status=2).stderr


def test_cycles_of_one_process_are_captures_and_the_gap_is_not_loop_time():
    rank_trace(start=9_000_000, first_step=50).write("logs/a.json")
    rank_trace().write("logs/b.json")
    assert pick(show("steps", "logs"), "capture", "step")[3:5] == [(0, 3), (1, 50)]
    assert report("logs")["job"]["training_ns"] == sum(budget_us("logs").values()) * 1000 == 8_000_000


def test_two_jobs_with_one_process_id_get_a_warning():
    rank_trace().write("logs/a.json")
    rank_trace(start=9_000_000).write("logs/b.json")
    assert "logs/b.json counts its steps again after logs/a.json" in report("logs")["warnings"][0]


def test_two_jobs_in_one_folder_are_never_mixed():
    for job, start in enumerate([0, 60_000_000]):
        for rank in range(2):
            rank_trace(rank, pid=100 + 10 * job + rank, start=start).write(f"logs/rank{rank}.{job}.json")
    assert pick(show("runs", "logs"), "run", "ranks") == [("rank0.0.json", 2), ("rank0.1.json", 2)]
    assert "choose one with --run" in run("show", "steps", "logs", status=2).stderr
    sources = report("logs", "--run", "rank0.1.json")["sources"]
    assert pick(sources, "path") == ["logs/rank0.1.json", "logs/rank1.1.json"]
    assert "did you mean 'rank0.1.json'" in run("report", "logs", "--run", "rank0.1", status=2).stderr


def test_ranks_in_sibling_folders_or_with_their_rank_last_are_one_run():
    for rank in range(2):
        trace = rank_trace(rank, pid=100 + rank)
        os.makedirs(f"logs/rank{rank}")
        text = json.dumps({"traceEvents": trace.events * 300, **trace.header})
        Path(f"logs/rank{rank}/trace.gz").write_bytes(gzip.compress(text.encode()))
    assert pick(show("runs", "logs"), "run", "ranks") == [("logs", 2)]


def test_a_file_beside_its_own_archive_counts_once():
    path = Path(rank_trace().write("logs/t.json"))
    Path("logs/t.json.gz").write_bytes(gzip.compress(path.read_bytes()))
    result = report("logs", "logs/t.json")
    assert result["job"]["steps"] == 4
    assert result["warnings"] == ["logs/t.json.gz is a copy of logs/t.json; skipped"]


def test_a_missing_or_unreadable_rank_is_a_warning():
    for rank in (0, 2):
        rank_trace(rank, pid=100 + rank, world_size=3).write(f"logs/{rank}.json")
    Path("logs/1.pt.trace.json").write_text("")
    result = report("logs")
    assert result["job"]["ranks"] == 2
    assert "rank 1 is missing" in result["warnings"][0]
    assert "1.pt.trace.json: it is empty" in result["warnings"][1]


def test_selections_apply_to_every_command():
    for rank in range(3):
        rank_trace(rank, pid=100 + rank, world_size=3).write(f"logs/{rank}.json")
    choice = ["logs", "--ranks", "0,2", "--steps", "1:3"]
    assert pick(show("steps", *choice), "rank", "step") == [(0, 1), (0, 2), (2, 1), (2, 2)]
    assert sql("select calls from ops where name = 'aten::mm'", *choice) == [(4,)]
    assert report(*choice)["budget"]["input"] == 0.25
    run("export", *choice, "-o", "out.json")
    assert pick(show("steps", "out.json"), "rank", "step") == [(0, 1), (0, 2), (2, 1), (2, 2)]
    assert budget_us("logs", "--ranks", "1", "--time", "0.00105:0.0016") == {"input": 150, "host": 300, "compute": 100}
    assert pick(show("steps", "logs", "--ranks", "1-1", "--steps", "3:"), "step") == [3]


@pytest.mark.parametrize(
    "option",
    [
        "--ranks=x",
        "--ranks=3-1",
        "--ranks=7",
        "--steps=5:2",
        "--steps=90:99",
        "--time=1",
        "--time=a:b",
        "--time=5:6",
        "--threads=0",
    ],
)
def test_a_wrong_selection_exits_2_and_names_the_option(option):
    assert option.split("=")[0] in run("report", rank_trace().write(), option, status=2).stderr


def test_the_cache_is_filled_used_and_bypassed():
    path = rank_trace().write()
    cold = run("show", "spans", path, "--no-cache", "--format", "json").stdout
    assert cache_entries() == []
    run("report", path)
    (entry,) = cache_entries()
    before = entry.stat().st_ino
    assert run("show", "spans", path, "--format", "json").stdout == cold
    assert entry.stat().st_ino == before


def test_a_file_changed_in_place_is_read_again():
    path = Path(rank_trace().write())
    assert "aten::mm" in pick(show("ops", path), "name")
    times = path.stat()
    path.write_text(path.read_text().replace("aten::mm", "aten::mv"))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "aten::mm" not in pick(show("ops", path), "name")


def test_warnings_survive_the_cache():
    Path("cut.json").write_text(rank_trace().text()[:-30])
    assert report("cut.json")["warnings"] == report("cut.json")["warnings"] != []


def test_any_fault_in_the_cache_is_a_miss():
    path = rank_trace().write()
    right = show("spans", path)
    (entry,) = cache_entries()
    good = entry.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(0, len(good), len(good) // 25)]
    for damaged in [b"", good[:100], good[:-8], good + bytes(8), *flipped]:
        entry.write_bytes(damaged)
        assert show("spans", path) == right
    assert show("spans", path, env={"XDG_CACHE_HOME": "/proc/nowhere"}) == right


def test_the_cache_evicts_what_was_used_longest_ago():
    for name in "abc":
        trace = Trace()
        for index in range(8000):
            trace.op(name, index, index + 1)
        trace.write(name)
    cap = {"STEPSCOPE_CACHE_MB": "1"}
    run("report", "a", env=cap)
    (first,) = cache_entries()
    run("report", "b", env=cap)
    (second,) = set(cache_entries()) - {first}
    os.utime(second, (1, 1))
    run("report", "c", env=cap)
    assert first in cache_entries()
    assert second not in cache_entries()
    assert sum(entry.stat().st_size for entry in cache_entries()) <= 2**20


def test_a_folder_from_the_first_recorder_still_opens():
    folder = ROOT / "tests/data/first-format"
    told = report(folder)
    assert (told["warnings"], told["job"]["status"], told["job"]["steps"]) == ([], "finished", 10)
    assert sql("select calls from ops where name = 'work'", folder) == [(10,)]
    assert "batches" in pick(show("functions", folder), "function")


def test_a_capture_with_no_steps_adds_no_training_and_hides_none():
    Trace().step(0, 10, 110).step(1, 110, 210).write("logs/a.json")
    Trace().op("aten::mm", 5000, 9000).write("logs/b.json")
    assert report("logs")["job"]["training_ns"] == 200_000
