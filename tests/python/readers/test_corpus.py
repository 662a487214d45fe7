"""Real PyTorch traces against the exact figures that come with them."""

import json
from decimal import Decimal

import pytest
from support import (
    CORPUS,
    US,
    assert_same_rows,
    budget_us,
    corpus,
    corpus_text,
    expected,
    pick,
    report,
    run,
    show,
    sql,
    warnings_of,
)

CASES = sorted(path.parent.name for path in CORPUS.glob("*/expected.json")) or ["absent"]
every_case = pytest.mark.parametrize("case", CASES)


@every_case
def test_steps_kernels_and_spans_are_exact(case):
    truth, path = expected(case), corpus(case)
    steps = [row for row in show("steps", path) if row["boundary"] == "marker"]
    for rank, own in truth["ranks"].items():
        found = [(f"ProfilerStep#{row['step']}", row["marker_ns"]) for row in steps if row["rank"] == int(rank)]
        assert found == [(name, length * US) for name, length in own["steps"].items()]
    kernels = show("kernels", path)
    assert sum(pick(kernels, "calls")) == truth["kernel_count"]
    assert sum(pick(kernels, "total_ns")) == truth["kernel_time_us"] * US
    top = [(kernel["name"], kernel["count"], kernel["total_us"] * US) for kernel in truth["top_kernels"]]
    assert pick(kernels[:5], "name", "calls", "total_ns") == top
    assert sql("select count(*) from spans", path) == [(truth["complete_events"],)]


@every_case
def test_device_figures_are_exact(case):
    devices = show("device", corpus(case))
    for rank, own in expected(case)["ranks"].items():
        rows = [row for row in devices if row["rank"] == int(rank)]
        if case == "b200-llm-stacks":  # its all-reduces are TensorRT-LLM's own, which those figures leave out
            own["nccl_busy_us"] = Decimal("2141.501")
        for column, key in [
            ("busy_ns", "device_busy_us"),
            ("span_ns", "device_span_us"),
            ("communication_ns", "nccl_busy_us"),
            ("overlap_ns", "nccl_overlap_us"),
        ]:
            assert sum(pick(rows, column)) == own[key] * US, column


@every_case
def test_the_parts_sum_to_their_wholes(case):
    path = corpus(case)
    assert sum(report(path)["budget"].values()) == pytest.approx(1)
    if show("steps", path):
        by_rank = "select rank, sum({}) from {} group by rank"
        assert sql(by_rank.format("time_ns", "budget"), path) == sql(by_rank.format("duration_ns", "steps"), path)
    assert sql("select total(time_ns) from idle", path) == sql("select total(idle_ns) from device", path)
    pieces = show("critical_path", path)
    assert [row["start_ns"] + row["duration_ns"] for row in pieces[:-1]] == pick(pieces[1:], "start_ns")


@pytest.mark.slow
@every_case
def test_an_export_reads_back_to_the_same_totals(case):
    path = corpus(case)
    run("export", path, "-o", "out.json")
    with open("out.json", encoding="utf-8") as file:
        json.load(file, parse_constant=pytest.fail)
    for view in ("steps", "budget", "ops", "kernels", "device", "collectives", "memory", "modules", "functions"):
        assert_same_rows(show(view, "out.json"), show(view, path))


def test_an_export_of_some_steps_keeps_their_totals_and_shows_the_device_as_busy_as_it_was():
    choice = [corpus("v100-epoch-ns"), "--steps", "102:104"]
    run("export", *choice, "-o", "out.json")
    for view in ("ops", "kernels", "device"):
        assert_same_rows(show(view, "out.json"), show(view, *choice))
    assert budget_us("out.json")["launch"] == pytest.approx(budget_us(*choice)["launch"], rel=0.02)


def test_a_folder_of_jobs_is_several_runs():
    runs = show("runs", corpus())
    assert pick(runs, "run", "ranks") == [(case, len(expected(case)["ranks"])) for case in CASES]
    assert all(case in run("report", corpus(), status=2).stderr for case in CASES[:2])
    assert report(corpus(), "--run", "v100-dlrm-8rank")["job"]["ranks"] == 8


def test_no_workers_is_input_bound_and_the_prediction_comes_true():
    before, after = report(corpus("v100-resnet-workers0")), report(corpus("v100-resnet-workers4"))
    finding = before["findings"][0]
    assert (before["budget_basis"], finding["rule"], finding["severity"]) == ("device_trace", "input_bound", "warning")
    assert finding["location"] == {"file": "resnet50_profiler_api.py", "line": 42, "function": "<module>"}
    assert "num_workers=" in finding["fix"]
    low, high = finding["speedup_range"]
    typical = [sql("select median(duration_ns) from steps", corpus(f"v100-resnet-workers{n}"))[0][0] for n in (0, 4)]
    assert low <= typical[0] / typical[1] <= high
    assert warnings_of(after) == []


@pytest.mark.parametrize("case", ["v100-epoch-ns", "v100-diff-test", "mi300-triton", "a100-triton"])
def test_a_job_with_no_input_or_host_problem_gets_no_such_warning(case):
    is_fp32_on_a_busy_device = case in ("v100-epoch-ns", "v100-diff-test")
    assert pick(warnings_of(report(corpus(case))), "cause") == ["precision"] * is_fp32_on_a_busy_device


def test_the_straggler_is_named_with_its_reason():
    path = corpus("cpu-ddp-gloo-2rank")
    assert pick(show("stragglers", path), "rank") == [1] * 5
    assert pick(warnings_of(report(path)), "cause", "rank") == [("straggler", 1), ("input", 1)]
    # Rank 1's dataset sleeps 3 ms for each of 16 samples, in each of 5 steps.
    assert 240_000 < budget_us(path, "--ranks", 1)["input"] < 275_000
    assert 240_000 < budget_us(path, "--ranks", 0)["straggler"] < 275_000
    longest = max(show("critical_path", path), key=lambda row: row["duration_ns"])
    assert (longest["rank"], longest["kind"]) == (1, "input")


def test_the_critical_path_of_three_streams_step_by_step():
    path = corpus("a100-event-sync")

    def spans(name):
        return sql(f"select start_ns, start_ns + duration_ns from spans where name = '{name}' order by 1", path)

    products, kernels, sync = spans("aten::matmul"), spans("ampere_sgemm_128x64_nn"), spans("cudaDeviceSynchronize")[0]
    launch, record, wait = spans("cudaLaunchKernel")[2], spans("cudaEventRecord")[2], spans("cudaStreamWaitEvent")[0]
    # The trace ends in a synchronize, which is still waiting when the third kernel ends.
    assert sync[0] < kernels[2][1] < sync[1]
    # That kernel's stream waits for an event on the first stream, but both other kernels are long done. So what it
    # waited for was its own launch, inside the third product.
    assert kernels[0][1] < kernels[1][1] < wait[0] < products[2][0] < launch[1] <= kernels[2][0]
    # Before that, the host never blocks: the path is its one thread.
    edges = [
        ("operator", products[0][0]),
        ("host", products[0][1]),
        ("operator", products[1][0]),
        ("host", products[1][1]),
        ("runtime", record[0]),
        ("host", record[1]),
        ("runtime", wait[0]),
        ("host", wait[1]),
        ("operator", products[2][0]),
        ("launch", launch[1]),
        ("kernel", kernels[2][0]),
        ("sync", kernels[2][1]),
    ]
    pieces = show("critical_path", path)
    assert pick(pieces, "kind", "start_ns") == edges
    assert sum(pick(pieces, "duration_ns")) == sync[1] - products[0][0]


def test_names_that_pytorch_wrote_unescaped_are_recovered():
    path = corpus("cpu-invalid-quotes")
    assert {'forward {"device": "cpu", "pid": 1}', 'say "backward"'} <= set(pick(show("ops", path), "name"))
    assert any("4 events in invalid JSON; repaired" in warning for warning in report(path)["warnings"])


@pytest.mark.parametrize(
    ("case", "share"),
    [("a100-ddp-nccl-args", 0.238), ("h100-bert-memory", 0.765), ("b200-llm-stacks", 0.597), ("mi300-triton", 0.933)],
)
def test_tensor_core_share_from_ampere_to_blackwell_and_amd(case, share):
    assert sql("select sum(share) from kernels where tensor_core", corpus(case))[0][0] == pytest.approx(share, abs=5e-4)


def test_fp32_on_a_v100_is_eligible_for_tensor_cores_and_does_not_use_them():
    kernels = show("kernels", corpus("v100-resnet-workers0"))
    peer = expected("v100-resnet-workers0")["torch_tb_profiler"]["0"]
    assert not any(pick(kernels, "tensor_core"))
    eligible = sum(row["share"] for row in kernels if row["tensor_core_eligible"])
    assert eligible == pytest.approx(float(peer["tensor_core_eligible_ratio"]), abs=0.03)


def test_one_graph_launch_owns_all_its_nodes():
    assert pick(show("graphs", corpus("rocm-graph-oneline")), "name", "nodes", "launches") == [
        ("hipGraphLaunch", 421, 1)
    ]


def test_overlap_on_a_stream_and_work_with_no_launch_are_counted():
    events = json.loads(corpus_text("b200-llm-stacks"), parse_float=Decimal)["traceEvents"]
    work = sorted((e["ts"], e["ts"] + e["dur"]) for e in events if e.get("cat") in ("kernel", "gpu_memcpy"))
    overlapping = sum(after[0] < before[1] for before, after in zip(work, work[1:]))
    assert sql("select overlapping from streams", corpus("b200-llm-stacks")) == [(overlapping,)] != [(0,)]
    assert sql("select sum(unlaunched), sum(events) from streams", corpus("mi300-ddp-rccl")) == [(968, 3653)]


def test_what_was_live_sums_to_the_peak():
    path = corpus("h100-bert-memory")
    peak = sql("select peak_allocated_bytes from memory where device = 'gpu0'", path)
    assert sql("select sum(live_at_peak_bytes) from memory_by_op where device = 'gpu0'", path) == peak
    assert sql("select max(allocated_bytes) from memory_by_time where device = 'gpu0'", path) == peak
