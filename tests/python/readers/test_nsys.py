"""Nsight Systems: real exports from the corpus, and built ones for what it lacks, such as steps."""

import gzip
import importlib.metadata
import json
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import pytest
from nsight import NSYS, with_program
from nsys_export import SESSION_START, Export
from support import US, budget_us, corpus, pick, report, run, show, sql

CASES = ["dlprof-rtx2070", "h100-2gpu-fp32", "h100-2gpu-nccl", "openacc-no-nvtx"]
REPORT_MAGIC = b"NVIDIA Tegra Profiler Report 37166530."


def case_file(case):
    return corpus().parent / "nsys" / case / "report.sqlite.gz"


def unpacked(case):
    return gzip.decompress(case_file(case).read_bytes())


def nanoseconds(microseconds):
    return round(microseconds * US)


def origin_ns(result):
    whole, fraction = result["job"]["origin"].rstrip("Z").split(".")
    return int(datetime.fromisoformat(whole).replace(tzinfo=timezone.utc).timestamp()) * 10**9 + int(fraction)


@pytest.mark.parametrize("case", CASES)
def test_corpus(case):
    path = case_file(case)
    wanted = json.loads((path.parent / "expected.json").read_text())
    kernels = show("kernels", path)
    assert sum(pick(kernels, "calls")) == wanted["kernel_count"]
    assert sum(pick(kernels, "total_ns")) == nanoseconds(wanted["kernel_time_us"])
    top = [(row["name"], row["count"], nanoseconds(row["time_us"])) for row in wanted["top_kernels"]]
    assert pick(kernels[:5], "name", "calls", "total_ns") == top
    unions = [
        (row["rank"], row["device"], row["compute_ns"] + row["communication_ns"] - row["overlap_ns"])
        for row in show("device", path)
    ]
    assert unions == [
        (i, row["device_id"], nanoseconds(row["kernel_union_us"])) for i, row in enumerate(wanted["devices"])
    ]

    counts = dict(sql("select kind, count(*) from spans group by 1", path))
    assert (counts["memset"], counts["runtime"]) == (wanted["memset_count"], wanted["runtime_calls"])
    assert sum(counts.get(kind, 0) for kind in ("operator", "annotation", "other")) == wanted["nvtx_events"]
    linked = sql("select count(launch) from spans where kind = 'kernel'", path)
    assert linked == [(wanted["kernels_with_launch_row"],)]
    copies = sql("select direction, sum(calls), sum(bytes), sum(total_ns) from copies group by 1", path)
    directions = {1: "HtoD", 2: "DtoH", 8: "DtoD"}
    assert {row for row in copies if row[0] != "memset"} == {
        (directions[row["copy_kind"]], row["count"], row["bytes"], nanoseconds(row["time_us"]))
        for row in wanted["memcpy"]
    }

    result = report(path)
    assert result["sources"] == [{"path": str(path), "format": "nsys"}]
    assert (result["warnings"], result["job"]["steps"], result["budget_basis"]) == ([], 0, "device_trace")
    assert sum(result["budget"].values()) == pytest.approx(1)
    Path("plain").write_bytes(unpacked(case))
    with closing(sqlite3.connect("plain")) as database:
        first_kernel = database.execute("select min(start) from CUPTI_ACTIVITY_KIND_KERNEL").fetchone()[0]
    if len(unions) == 1:
        start = sql("select min(start_ns) from spans where kind = 'kernel'", path)[0][0]
        assert origin_ns(result) + start == wanted["start_utc_epoch_ns"] + first_kernel
    assert show("kernels", "plain", "--no-cache") == kernels
    run("export", path, "-o", "timeline.json")
    assert pick(show("kernels", "timeline.json"), "name", "calls", "operator") == pick(
        kernels, "name", "calls", "operator"
    )


def test_emit_nvtx_ranges_are_operators_and_waits_stay_on_their_device():
    path = case_file("h100-2gpu-nccl")
    ops = {row["name"]: row for row in show("ops", path)}
    assert ops["aten::copy_"]["calls"] == 2840  # with and without a `seq`
    assert not [name for name in ops if "op_id" in name]
    assert ops["ncclSend"]["calls"] == 132  # named through StringIds
    assert show("kernels", path)[0]["operator"] == "flash_attn::_flash_attn_forward"
    assert set(pick(show("collectives", path), "kind")) >= {"all_to_all"}
    tracks = sql("select distinct rank, substr(track, 1, 4) from spans where kind = 'device_wait' order by 1", path)
    assert tracks == [(0, "gpu0"), (1, "gpu1")]


def test_dlprof_ranges_give_operators_shapes_and_lines():
    path = case_file("dlprof-rtx2070")
    shapes = sql("select shapes from ops_by_shape where name = 'torch.nn.functional.conv2d'", path)
    assert [[32, 6, 15, 15], [16, 6, 5, 5], [16]] in [json.loads(shape) for (shape,) in shapes]
    assert not [name for name in pick(show("ops", path), "name") if name.startswith("{")]
    assert "dummy_network.py" in pick(show("syncs", path), "file")
    assert pick(show("device", path), "name") == ["NVIDIA GeForce RTX 2070 SUPER"]


def training(name, steps=5, start_up=0):
    """The backward pass has more launches than the thread that steps, and the device runs behind the host."""
    export = Export().kernel("warm", 0, 10, 20) if start_up else Export()
    for step in range(steps):
        at = start_up + 1000 * step
        export.range(name.format(step + 12), at, at + 900).range("forward", at + 10, at + 300)
        export.kernel("forward_kernel", at + 20, at + 40, at + 300)
        for i in range(8):
            export.kernel("backward_kernel", at + 320 + 60 * i, at + 600 + 55 * i, at + 650 + 55 * i, thread=2)
    return export


@pytest.mark.parametrize(
    ("name", "first"),
    [("train", 0), ("step {}", 12), ("iteration{}", 12), ("Epoch 1 batch {}/99", 12), ("round_{}", 12)],
)
@pytest.mark.parametrize("start_up", [0, 50_000])
def test_steps_come_from_repeating_ranges(name, first, start_up):
    path = training(name, start_up=start_up).write()
    steps = show("steps", path)
    assert pick(steps, "step", "boundary") == [(first + i, "span") for i in range(5)]
    assert pick(steps[:4], "duration_ns", "marker_ns") == [(1000 * US, 900 * US)] * 4
    chosen = show("kernels", path, "--steps", f"{first + 1}:{first + 2}")
    assert pick(chosen, "name", "calls") == [("backward_kernel", 8), ("forward_kernel", 1)]


def test_launches_from_the_backward_thread_are_launch_time():
    budget = budget_us(training("step {}").write(), "--steps", "13:14")
    assert budget["launch"] == (600 - 320) + 2 * 5  # until its first kernel, and two gaps while it still launches


def test_steps_are_preferred_to_the_epochs_around_them_and_layers_are_not_steps():
    export, layers = Export(), Export()
    for epoch in range(3):
        export.range(f"epoch {epoch}", 400 * epoch, 400 * epoch + 399)
        for batch in range(4):
            at = 400 * epoch + 100 * batch
            export.range(f"batch {batch}", at + 1, at + 90).kernel("k", at + 2, at + 10, at + 80)
            layers.range(f"layer {4 * epoch + batch}", at + 1, at + 90).kernel("k", at + 2, at + 10, at + 80)
    assert pick(show("steps", export.write()), "step") == list(range(12))
    assert show("steps", layers.write("layers.sqlite")) == []


def test_ranges_that_take_turns_make_a_step():
    export = Export()
    for at in range(0, 4000, 1000):
        for i, name in enumerate(["data", "forward", "backward", "step"]):
            export.range(name, at + 240 * i, at + 240 * i + 200 + i).kernel("k", at + 240 * i + 1, at + 950, at + 960)
    assert pick(show("steps", export.write()), "start_ns") == [0, 1000 * US, 2000 * US, 3000 * US]


def test_a_large_compressed_export_is_unpacked_once():
    path = training("step {}").write()
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA synchronous = OFF; CREATE TABLE ballast AS SELECT zeroblob(70 << 20)")
    Path("large.gz").write_bytes(gzip.compress(Path(path).read_bytes(), 1))
    assert len(show("steps", "large.gz")) == 5
    [kept] = Path(os.environ["XDG_CACHE_HOME"], "stepscope").glob("*.sqlite")
    kept.write_bytes(kept.read_bytes()[:8192])
    assert len(show("steps", "large.gz", "--no-cache")) == 5
    assert len(show("steps", "large.gz", env={"XDG_CACHE_HOME": "/dev/null/none", "TMPDIR": "."})) == 5
    assert sorted(os.listdir()) == ["large.gz", path]


def test_pytorch_names_have_their_roles_and_sizes_are_shapes():
    export = Export()
    for at in (0, 1000, 2000):
        export.range(f"enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__, op_id = {at}", at, at + 600)
        text = f"aten::mm, seq = {at}, op_id = {at + 1}, sizes = [[64, 32], [32, 16]], input_op_ids = [(1,0), (2,0)]"
        export.range(text, at + 600, at + 700).kernel("gemm", at + 610, at + 620, at + 900)
        export.range(f"Optimizer.step#SGD.step, op_id = {at + 2}", at + 900, at + 1000)
    path = export.write()
    assert pick(show("steps", path), "boundary", "duration_ns") == [("optimizer", 1000 * US)] * 3
    assert budget_us(path)["input"] == 1800
    assert sql("select calls, flops from ops where name = 'aten::mm'", path) == [(3, 3 * 2 * 64 * 32 * 16)]


def test_graphs_marks_and_odd_rows():
    export = Export().work("GRAPH_TRACE", "cudaGraphLaunch_v10000", 0, 10, 110, 3)
    export.range("a mark", 5, None, event_type=34).range("never closed", 6, None).range("backwards", 50, 40)
    export.range('x", seq = 1, sizes = [[1, "}]]', 1, 2)
    result = report(export.write())
    assert [
        word for word in ("--cuda-graph-trace=node", "impossible times") if word not in str(result["warnings"])
    ] == []
    assert pick(show("graphs", "report.sqlite"), "name", "device_ns") == [("cudaGraphLaunch", 100 * US)]
    run("export", "report.sqlite", "-o", "timeline.json")
    assert "a mark" in [event.get("name") for event in json.loads(Path("timeline.json").read_text())["traceEvents"]]


def test_files_recorded_at_once_are_one_run():
    Export(1).kernel("a", 0, 10, 900).write("job/rank1.sqlite")
    Export(1, SESSION_START + 100 * US).kernel("b", 0, 10, 900).write("job/rank0.sqlite")
    Path("job/rank0.sqlite.gz").write_bytes(gzip.compress(Path("job/rank0.sqlite").read_bytes()))
    starts = sql("select rank, name, start_ns from spans where kind = 'kernel' order by 1", "job")
    assert starts == [(0, "b", 110 * US), (1, "a", 10 * US)]
    Export(2, SESSION_START + 10**12).kernel("c", 0, 10, 900).write("job/later.sqlite")
    assert sorted(pick(show("runs", "job"), "ranks")) == [1, 2]


def test_times_that_were_exported_as_dates():
    export = Export().kernel("k", SESSION_START // US, SESSION_START // US + 10, SESSION_START // US + 20)
    export.rows["META_DATA_EXPORT"].append(("EXPORT_PARAM_TIME_NORMALIZE", "true"))
    assert origin_ns(report(export.write())) == SESSION_START


def test_nothing_is_written_beside_it_and_no_secret_comes_out():
    export = training("step {}")
    export.rows["TARGET_INFO_SYSTEM_ENV"].append(("Environment", "TOKEN=hunter2"))
    export.string("python train.py --token hunter2")
    path = export.write("in/odd ?name#.db")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    before = (os.listdir("in"), Path(path).read_bytes(), Path("in").stat().st_mtime_ns)
    assert "hunter2" not in run("export", "in", "-o", "-").stdout + run("report", "in", "--format", "json").stdout
    assert (os.listdir("in"), Path(path).read_bytes(), Path("in").stat().st_mtime_ns) == before


def test_the_files_own_sql_never_runs():
    path = Export().kernel("k", 0, 10, 20).write()
    with closing(sqlite3.connect(path)) as database:
        endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"
        database.execute(f"CREATE VIEW NVTX_EVENTS AS SELECT i AS start, i AS end, 0 AS globalTid FROM ({endless})")
    assert pick(show("kernels", path), "name") == ["k"]


def test_other_databases_and_empty_exports_are_refused():
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE runs (id)")
    assert "not a trace" in run("report", "other.db", status=2).stderr
    export = Export()
    export.string("unused")
    assert "no CUDA or NVTX events" in run("report", export.write(), status=2).stderr


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)])
def test_a_cut_export_keeps_what_is_whole(pack):
    export = Export()
    for i in range(3000):
        export.kernel("k", 10 * i, 10 * i + 1, 10 * i + 3)
    data = pack(Path(export.write()).read_bytes())
    Path("cut").write_bytes(data[: len(data) // 8])
    result = run("show", "kernels", "cut", "--format", "json")
    assert "cut lacks its last" in result.stderr
    [row] = json.loads(result.stdout)
    assert 0 < row["calls"] < 3000
    assert row["total_ns"] == 2 * US * row["calls"]


def test_damage_is_reported_once_and_by_its_cause():
    whole = unpacked("h100-2gpu-nccl")
    Path("cut").write_bytes(whole[: len(whole) // 2])
    result = report("cut")
    assert (result["job"]["ranks"], len(result["warnings"])) == (2, 1)
    Path("stub").write_bytes(unpacked("dlprof-rtx2070")[:15000])
    assert "stub: it is a database that was cut short" in run("report", "stub", status=2).stderr


def test_rows_beyond_a_damaged_page_are_kept():
    export = Export()
    for i in range(3000):
        export.kernel("k", 10 * i, 10 * i + 1, 10 * i + 3)
    data = bytearray(Path(export.write()).read_bytes())
    data[10 * 4096 : 11 * 4096] = bytes(4096)
    Path("holed").write_bytes(data)
    assert "rows are lost from CUPTI_ACTIVITY_KIND_KERNEL" in report("holed")["warnings"][0]
    assert 2800 < sum(pick(show("kernels", "holed"), "calls")) < 3000


def test_random_damage_never_crashes():
    whole, rng = unpacked("dlprof-rtx2070"), random.Random(4)
    for _ in range(25):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(len(whole))])])
        for _ in range(rng.choice([1, 30, 1000])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        Path("damaged").write_bytes(data)
        assert run("report", "damaged", "--no-cache", status=None).returncode in (0, 2)


def stand_in_for_nsys(body):
    Path("bin").mkdir()
    Path("bin/nsys").write_text(f"#!{sys.executable}\nimport shutil, sys\n{body}\n")
    Path("bin/nsys").chmod(0o755)
    return {"PATH": str(Path("bin").resolve())}


def test_a_report_is_exported_once_into_the_cache():
    training("step {}").write("made.sqlite")
    env = stand_in_for_nsys(
        "print('progress'); print(*sys.argv[1:4], sys.argv[-1], file=open('calls', 'a'))\n"
        "shutil.copy('made.sqlite', sys.argv[sys.argv.index('--output') + 1])"
    )
    Path("in").mkdir()
    Path("in/a; b.nsys-rep").write_bytes(REPORT_MAGIC)
    for _ in range(2):
        assert len(show("steps", "in/a; b.nsys-rep", env=env)) == 5
    assert Path("calls").read_text() == "export --type sqlite in/a; b.nsys-rep\n"
    assert os.listdir("in") == ["a; b.nsys-rep"]


@pytest.mark.skipif(not NSYS, reason="nsys is not installed; see docs/nsight.md")
def test_a_report_that_nsys_itself_records_and_exports():
    headers = importlib.metadata.distribution("nvidia-nvtx-cu12").locate_file("nvidia/nvtx/include")
    Path("job.c").write_text("""#include <nvtx3/nvToolsExt.h>
        int main(void) { for (int i = 0; i < 4; i++) { nvtxRangePushA("work"); nvtxRangePop(); } }""")
    subprocess.run(["cc", "-isystem", headers, "job.c", "-ldl", "-o", "job"], check=True)
    env = with_program(NSYS)
    command = [NSYS, "profile", "--trace=nvtx", "--sample=none", "--cpuctxsw=none", "-o", "job", "./job"]
    subprocess.run(command, check=True, capture_output=True, env=env)
    query = ("sql", "select count(*) from spans where name = 'work'", "job.nsys-rep", "--format=csv")
    assert run(*query, env=env).stdout.split()[-1] == "4"


def test_a_report_that_cannot_be_exported():
    Path("my run.qdrep").write_bytes(REPORT_MAGIC)
    stderr = run("report", "my run.qdrep", status=2, env={"PATH": "/nonexistent"}).stderr
    assert "nsys export --type sqlite 'my run.qdrep'" in stderr
    env = stand_in_for_nsys("sys.exit('made by a newer version')")
    assert "made by a newer version" in run("report", "my run.qdrep", status=2, env=env).stderr
    assert os.listdir(Path(os.environ["XDG_CACHE_HOME"], "stepscope")) == []


def test_exports_are_evicted_like_any_entry_of_the_cache():
    training("step {}").write("made.sqlite")
    env = stand_in_for_nsys("shutil.copy('made.sqlite', sys.argv[sys.argv.index('--output') + 1])")
    cache = Path(os.environ["XDG_CACHE_HOME"], "stepscope")
    for name, cap, kept in (("a", "9", 1), ("b", "9", 2), ("c", "0", 0)):
        Path(name).write_bytes(REPORT_MAGIC)
        assert len(show("steps", name, "--no-cache", env={**env, "STEPSCOPE_CACHE_MB": cap})) == 5
        assert len(os.listdir(cache)) == kept
