"""Steps and the time budget, on traces small enough to work out on paper."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import BASE_NS, US, Trace, budget_us, pick, report, run, show, sql

NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def test_a_marked_step_runs_to_the_next_marker():
    trace = Trace().step(7, 0, 80).step(8, 100, 190).span("gpu_user_annotation", "ProfilerStep#7", 5, 500, pid=0)
    rows = pick(show("steps", trace.write()), "step", "boundary", "start_ns", "duration_ns", "marker_ns")
    assert rows == [(7, "marker", 0, 100 * US, 80 * US), (8, "marker", 100 * US, 90 * US, 90 * US)]


def test_without_markers_a_step_ends_at_the_last_update_before_one_repeats():
    trace = Trace().op("aten::empty", 0, 10)
    for at in (1000, 2000, 3000):
        trace.fetch(at, at + 100).update(at + 300, at + 400, "Adam").update(at + 600, at + 700, "SGD")
    rows = pick(show("steps", trace.write()), "step", "boundary", "start_ns", "duration_ns")
    assert rows == [
        (n, "optimizer", start * US, length * US)
        for n, start, length in [(0, 1000, 700), (1, 1700, 1000), (2, 2700, 1000)]
    ]


def test_without_updates_a_repeating_outermost_range_is_the_step():
    trace = Trace()
    for at in (0, 1000, 2000, 3000):
        trace.span("user_annotation", "generate", at, at + 900).span("user_annotation", "layer", at + 1, at + 800)
    assert pick(show("steps", trace.write()), "boundary", "marker_ns") == [("span", 900 * US)] * 4


def test_with_no_steps_the_budget_covers_the_capture():
    path = Trace().op("aten::mm", 0, 1000).op("aten::mm", 5000, 6000).write()
    assert budget_us(path) == {"compute": 2000, "host": 4000}
    result = report(path)
    assert (result["job"]["training_ns"], result["job"]["status"], result["findings"]) == (None, None, [])


def test_on_the_host_the_first_cause_that_matches_wins():
    trace = Trace().step(0, 0, 10_000).fetch(0, 3000).op("aten::stack", 2000, 2900)
    trace.op("aten::mm", 3000, 4000).op("aten::relu", 4100, 5000)  # the short gap is dispatch
    trace.update(5000, 8000).op("autograd::engine::evaluate_function: MmBackward0", 6000, 7000)  # a closure
    assert budget_us(trace.write()) == {"input": 3000, "compute": 3000, "optimizer": 2000, "host": 2000}


def test_while_the_device_works_it_decides():
    trace = Trace().step(0, 0, 10_000).work("earlier", None, 0, 1000).fetch(0, 3000)
    trace.op("aten::copy_", 3000, 3200).work(
        "Memcpy HtoD (Pinned -> Device)", (3000, 3010), 3200, 3600, "gpu_memcpy", 9
    )
    trace.op("aten::mm", 3200, 4000).work("gemm", (3300, 3310), 3500, 3800).work("gemm", (3900, 3910), 4000, 6000)
    trace.work(NCCL, (3950, 3960), 5500, 7000, stream=8)
    trace.update(4000, 4500).work("sgd", (4100, 4110), 7000, 8000)
    assert budget_us(trace.write()) == {
        "compute": 1000 + 300 + 2000,
        "input": 2000,
        "transfer": 300,
        "launch": 200 + 200,
        "communication": 1000,
        "optimizer": 1000,
        "host": 2000,
    }
    assert report("trace.json")["budget_basis"] == "device_trace"


def test_kernels_belong_to_the_step_that_launched_them():
    trace = (
        Trace().step(0, 0, 100).step(1, 100, 200).work("late", (50, 60), 150, 190).work("later", (110, 120), 300, 320)
    )
    assert pick(show("steps", trace.write()), "device_ns") == [40 * US, 20 * US]
    assert pick(show("kernels", "trace.json", "--steps", "0:1"), "name") == ["late"]
    assert pick(show("device", "trace.json", "--steps", "1:2"), "busy_ns") == [20 * US]


def write_ranks(arrivals, skew_us=(0, 0, 0), hosts=None):
    """Each rank computes until its arrival; the collective then ends 100 µs after the last has come."""
    for rank, skew in enumerate(skew_us):
        header = {"baseTimeNanoseconds": BASE_NS + skew * US, **({"host_name": hosts[rank]} if hosts else {})}
        trace = Trace(pid=100 + rank, rank=rank, world_size=3, **header)
        for step, times in enumerate(arrivals):
            at, about = 1000 * step, {"In msg nelems": 250_000, "dtype": "Float", "Group size": 3}
            trace.step(step, at, at + 1000).work(f"work{rank}", (at, at + 1), at + 1, at + times[rank])
            trace.work(NCCL, (at + 2, at + 3), at + times[rank], at + max(times) + 100, args=about)
            trace.work("sgd", (at + 4, at + 5), at + max(times) + 100, at + 1000)
            trace.span("cuda_runtime", "cudaDeviceSynchronize", at + 6, at + 1000)
        trace.write(f"logs/{rank}.json")


def test_a_wait_for_the_last_rank_is_straggler_time_and_the_rest_is_communication():
    write_ranks([(300, 400, 800)] * 3)
    assert [budget_us("logs", "--ranks", rank).get("straggler") for rank in range(3)] == [1500, 1200, None]
    assert [budget_us("logs", "--ranks", rank)["communication"] for rank in range(3)] == [300] * 3
    rows = show("collectives", "logs", "--steps", "0:1")
    assert pick(rows, "rank", "wait_ns", "last_rank") == [(0, 500 * US, 2), (1, 400 * US, 2), (2, 0, 2)]
    assert pick(rows, "kind", "bytes", "algorithm", "algorithm_bandwidth") == [("all_reduce", 10**6, "ring", 1e10)] * 3
    assert rows[0]["bus_bandwidth"] == pytest.approx(1e10 * 2 * 2 / 3)
    finding = report("logs")["findings"][0]
    assert (finding["cause"], finding["rank"], finding["speedup"]) == ("straggler", 2, pytest.approx(1 / 0.6, abs=1e-3))


def test_a_balanced_job_has_no_straggler_and_one_that_moves_is_no_finding():
    write_ranks([(500, 505, 510), (300, 800, 300), (800, 300, 300), (300, 300, 800)])
    assert pick(show("stragglers", "logs"), "rank") == [None, 1, 0, 2]
    assert pick(report("logs")["findings"], "cause", "severity") == [("communication", "info")]


def test_two_equally_slow_ranks_are_no_single_culprit():
    write_ranks([(300, 800, 800)] * 3)
    assert pick(report("logs")["findings"], "cause", "severity") == [("communication", "info")]


@pytest.mark.parametrize(("name", "sizes"), [(NCCL, (10, 10**6)), ("ncclDevKernel_SendRecv", (10, 10))])
def test_collectives_of_other_groups_or_between_two_ranks_are_not_matched(name, sizes):
    for rank, size in enumerate(sizes):
        trace = Trace(pid=100 + rank, rank=rank).step(0, 0, 9000)
        trace.work(name, (1, 2), 10, 100 + 8000 * rank, args={"In msg nelems": size, "dtype": "Float"})
        trace.write(f"logs/{rank}.json")
    assert pick(show("collectives", "logs"), "wait_ns") == pick(show("clocks", "logs"), "offset_ns") == [None, None]


def test_a_call_that_waits_for_a_copy_back_is_not_transfer_but_staging_an_upload_is():
    trace = Trace().step(0, 0, 2000).work("Memcpy DtoH", (0, 1000), 998, 1000, "gpu_memcpy", call="cudaMemcpyAsync")
    trace.work("Memcpy HtoD", (1000, 1500), 1400, 1500, "gpu_memcpy", call="cudaMemcpyAsync")
    assert budget_us(trace.write())["transfer"] == 2 + 500


def test_with_its_peers_missing_a_collective_is_all_communication():
    write_ranks([(300, 400, 800)])
    assert budget_us("logs/0.json")["communication"] == 600
    assert pick(show("collectives", "logs/0.json"), "id", "wait_ns") == [(None, None)]


@pytest.mark.parametrize("hosts", [None, ["a", "b", "b"]])
def test_clock_offsets_are_found_and_taken_off(hosts):
    write_ranks([(300, 400, 800)] * 3, skew_us=(0, 5_000_000, 5_000_000), hosts=hosts)
    assert pick(show("clocks", "logs"), "offset_ns") == [0, 5 * 10**9, 5 * 10**9]
    assert sql("select distinct start_ns from steps where step = 1", "logs") == [(1000 * US,)]
    assert pick(show("stragglers", "logs"), "rank") == [2] * 3


def test_the_critical_path_crosses_to_the_last_rank():
    write_ranks([(300, 400, 800), (300, 700, 400)])
    pieces = pick(show("critical_path", "logs", "--steps", "1:2"), "rank", "kind", "name", "duration_ns")
    assert pieces[1:3] == [(1, "kernel", "work1", 699 * US), (1, "communication", NCCL, 100 * US)]
    assert pieces[3][1:] == ("kernel", "sgd", 200 * US)


def test_the_critical_path_crosses_threads_and_streams():
    trace = Trace().step(0, 0, 1000).op("aten::mm", 0, 100)
    trace.op("autograd::engine::evaluate_function: MmBackward0", 150, 300, tid=2).work(
        "grad", (200, 210), 220, 600, tid=2
    )
    trace.work("other stream", (310, 320), 605, 900, stream=8).span("cuda_runtime", "cudaDeviceSynchronize", 330, 910)
    assert [
        (kind, length // US) for kind, length in pick(show("critical_path", trace.write()), "kind", "duration_ns")
    ] == [
        *[("operator", 100), ("host", 50), ("operator", 60), ("launch", 10), ("kernel", 380)],
        *[("queue", 5), ("kernel", 295), ("sync", 10), ("host", 90)],
    ]


def slow_host_trace():
    trace = Trace().span("python_function", "train.py(5): main", 0, 40_000)
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, at + 10_000).op("aten::mm", at, at + 4000)
        trace.span("python_function", "train.py(20): log_metrics", at + 4000, at + 10_000)
        trace.span("python_function", "json/encoder.py(183): encode", at + 4100, at + 9900)
    return trace.write()


def test_slow_code_in_a_trace_is_located_in_the_users_own_function():
    (finding,) = report(slow_host_trace())["findings"]
    assert finding["location"] == {"file": "train.py", "line": 20, "function": "log_metrics"}
    assert (finding["rule"], finding["severity"], finding["speedup"]) == ("host_bound", "warning", 2.5)


def test_rules_take_parameters_and_gate_the_exit_status():
    path = slow_host_trace()
    run("report", path, "--fail-on", "warning", status=1)
    run("report", path, "--fail-on", "critical")
    assert pick(report(path, "--rule", "host_bound.warn_share=0.7")["findings"], "severity") == ["info"]
    assert report(path, "--rule", "host_bound.enabled=false")["findings"] == []
    for setting, hint in [
        ("host_bund.enabled=0", "'host_bound'"),
        ("host_bound.warn=1", "'warn_share'"),
        ("host_bound.warn_share=7", "0 to 1"),
    ]:
        assert hint in run("report", path, "--rule", setting, status=2).stderr


# Nothing starts at 0, where the reader may take it for an event that lost its time.
spans = st.tuples(
    st.sampled_from(["fetch", "update", "op", "gloo", "kernel", "nccl", "copy"]),
    st.integers(2, 3000),
    st.integers(0, 900),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(spans, max_size=25), st.lists(st.integers(2, 3500), min_size=2, max_size=5, unique=True))
def test_whatever_happens_steps_tile_the_loop_and_causes_tile_the_steps(events, edges):
    trace, edges = Trace(), sorted(edges)
    for number, (start, end) in enumerate(zip(edges, edges[1:])):
        trace.step(number, start, end)
    for kind, start, length in events:
        end = start + length
        if kind in ("fetch", "update"):
            getattr(trace, kind)(start, end)
        elif kind in ("op", "gloo"):
            trace.op({"op": "aten::mm", "gloo": "gloo:all_reduce"}[kind], start, end, tid=1 + length % 2)
        else:
            name, cat = {"kernel": ("k", "kernel"), "nccl": (NCCL, "kernel"), "copy": ("Memcpy HtoD", "gpu_memcpy")}[
                kind
            ]
            trace.work(name, (start // 2, start // 2 + 1), start, end, cat, stream=length % 3)
    rows = show("steps", trace.write(), "--no-cache")
    causes = [f"{cause}_ns" for cause in budget_us("trace.json", "--no-cache")]
    assert pick(rows, "duration_ns") == [(end - start) * US for start, end in zip(edges, edges[1:])]
    assert [sum(row[cause] for cause in causes) for row in rows] == pick(rows, "duration_ns")
