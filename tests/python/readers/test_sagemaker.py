"""SageMaker Debugger trees and Horovod timelines, built here so that the true figures are known."""

import gzip
import json
import random
from pathlib import Path

import pytest
import zstandard
from support import budget_us, pick, report, run, show, sql

MINUTE = 1_700_000_040
BASE = (MINUTE + 10) * 10**6


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(text.encode()) if str(path).endswith(".gz") else text.encode())
    return Path(path)


class Timeline:
    """Times are microseconds from BASE."""

    def __init__(self, base=BASE):
        self.tracks = []
        self.events = (
            [{"name": "process_name", "ph": "M", "pid": 0, "args": {"start_time_since_epoch_in_micros": base}}]
            if base
            else []
        )

    def add(self, track, **event):
        if track not in self.tracks:
            self.events.append({"name": "process_name", "ph": "M", "pid": len(self.tracks), "args": {"name": track}})
            self.tracks.append(track)
        self.events.append({"pid": self.tracks.index(track), **event})
        return self

    def span(self, track, name, start, end, **args):
        return self.add(track, name=name, ph="X", ts=start, dur=end - start, args=args)

    def steps(self, numbers, length=1000, mode="TRAIN", pid=51):
        for number in numbers:
            track = f"Step:ModeKeys.{mode}"
            self.span(track, track, 1000 * number, 1000 * number + length, pid=pid, step_num=str(number))
        return self

    def text(self):
        return "[\n" + "".join(json.dumps(event) + ",\n" for event in self.events)

    def write(self, node="51-algo-1", kind="pythontimeline", end=10**6):
        return write(f"job/framework/pevents/2023111422/{BASE + end}_{node}_{kind}.json", self.text()[:-2] + "\n]")


def record(seconds, value=50.0, host="algo-1", name="cpu0", dimension="CPUUtilization"):
    series = f'"Type":"cpu","Name":"{name}","Dimension":"{dimension}"'
    return f'{{{series},"Value":{value:.2f},"NodeId":"{host}","Timestamp":{MINUTE + seconds:.6f}}}\n'


def system(text, host="algo-1"):
    return write(f"job/system/incremental/2023111422/{MINUTE}.{host}.json", text)


def tensorflow_trace(events, step=1, anchor=None):
    names = [
        {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}}
        for pid, name in ((7, "/host:CPU"), (1, "/device:GPU:3"))
    ]
    names += [
        {"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": name}}
        for tid, name in ((13, "Stream #13(Compute)"), (99, "TensorFlow Ops"))
    ]
    spans = [
        {"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": start, "dur": end - start, "args": args}
        for pid, tid, name, start, end, args in events
    ]
    folder = f"job/framework/tensorflow/detailed_profiling/2023111422/{step:09}"
    write(
        f"{folder}/plugins/profile/2023_11_14_22_14_10/ip-10-0-0-1.trace.json.gz",
        json.dumps({"traceEvents": [*names, *spans, {}]}),
    )
    if anchor:
        write(f"{folder}/51-algo-1_{anchor}_{anchor + 1000}.metadata", "")


def test_nodes_are_ranks_in_the_order_of_their_hosts():
    for node in ("51-algo-10", "52-algo-1", "51-algo-2", "51-algo-1"):
        Timeline().steps(range(3)).write(node)
    for host in ("algo-1", "algo-2"):
        system(record(0, host=host), host)
    assert sql("select distinct rank, track from spans order by 1", "job") == list(
        enumerate(f"{node}/main" for node in ("51-algo-1", "52-algo-1", "51-algo-2", "51-algo-10"))
    )
    assert pick(show("system", "job", "--ranks", "2"), "host") == ["algo-2"]


def test_a_ranks_other_files_make_no_ranks_of_their_own():
    for rank, pid in ((0, 300), (1, 200)):
        Timeline().steps(range(3), pid=pid).write(f"{rank}-algo-1")
        Timeline().span("DataIterator", f"of {rank}", 0, 5).write(f"{pid}-algo-1", "model_timeline")
        Timeline().span("DataLoaderWorker", f"for {rank}", 0, 5, pid=pid + 7, worker_id=0).write(f"{pid + 7}-algo-1")
    assert report("job")["job"]["ranks"] == 2
    assert sql("select rank, name from spans where category like 'Data%' order by 1, 2", "job") == [
        (0, "for 0"),
        (0, "of 0"),
        (1, "for 1"),
        (1, "of 1"),
    ]


def test_loader_events_give_input_and_workers():
    timeline = Timeline().span(
        "DataLoaderIterInitialize",
        "_MultiProcessingDataLoaderIter.__init__",
        -900,
        -800,
        num_workers=2,
        pin_memory=True,
    )
    for step in range(11):
        timeline.span("DataLoaderIter", "DataLoaderIter::GetNext", 1000 * step - 600, 1000 * step, pid=51)
        timeline.span("Forward", "Net", 1000 * step, 1000 * step + 100)
    for pid, (start, end) in enumerate([(-850, 4000), (-840, 4000), (4100, 10_000)], 60):
        timeline.span("DataLoaderWorker", "_worker_loop", start, end, pid=pid, worker_id=pid % 2)
    timeline.steps(range(11), length=100).write()
    assert budget_us("job") == {"input": 6000, "compute": 1100, "unknown": 3000}
    # A worker's span is its whole life, which says nothing of what a batch costs.
    assert pick(show("input", "job"), "batches", "workers", "worker_batches", "worker_ns") == [(10, 2, None, None)]
    assert pick(show("input", "job", "--by", "worker"), "span_ns", "batches") == [
        (4_850_000, None),
        (4_840_000, None),
        (5_900_000, None),
    ]
    assert json.loads(sql("select args from spans where role = 'input_start'", "job")[0][0]) == {
        "num_workers": 2,
        "pin_memory": True,
    }


def test_a_loader_seen_in_few_steps_is_not_taken_for_a_fast_one():
    timeline = Timeline().steps(range(50), length=100)
    timeline.span("DataLoaderIter", "DataLoaderIter::GetNext", 7200, 8000).write()
    result = run("report", "job")
    assert "No bottleneck found" not in result.stdout
    assert "only 1 of 50 steps" in result.stderr and "--steps 7:8" in result.stderr
    assert budget_us("job", "--steps", "7:8") == {"input": 800, "unknown": 200}


def test_a_keras_step_is_whole_and_holds_its_input():
    Timeline().steps(range(4), length=900).steps([4, 5], length=900, mode="EVAL").write()
    model = Timeline(base=BASE - 5000)
    for step in range(4):
        model.span("DataIterator", "IteratorGetNextOp::DoCompute", 5000 + 1000 * step, 5300 + 1000 * step)
        model.span("DataIterator", "dataset::GetNext", 5000 + 1000 * step, 5800 + 1000 * step)
    model.write(kind="model_timeline")
    assert budget_us("job") == {"input": 1200, "unknown": 2400, "host": 400, "eval": 1900}
    assert pick(show("steps", "job"), "mode", "step") == [*(("train", n) for n in range(4)), ("eval", 4), ("eval", 5)]


@pytest.mark.parametrize("anchor", [BASE + 1000, None])
def test_a_detailed_trace_refines_one_step_and_adds_none(anchor):
    Timeline().steps(range(4)).write()
    launch = {"correlation_id": "5"}
    events = [
        (7, 1, "train 1", 0, 1000, {"step_num": "1"}),
        (7, 2, "aws_marker-ForwardPass/dense/MatMul:MatMul", 0, 200, {}),
        (7, 2, "gemm", 10, 20, launch),
        (7, 3, "aws_marker-ComputeGradient/dense/MatMul:MatMul", 200, 600, {}),
        (7, 2, "AssignSub", 600, 900, {"long_name": "aws_marker-ApplyGradient/AssignSub:AssignSub"}),
        (1, 13, "gemm", 30, 130, launch),
        (1, 99, "MatMul", 30, 130, {}),
    ]
    tensorflow_trace(events, anchor=anchor)
    assert pick(show("steps", "job"), "rank", "step") == [(0, step) for step in range(4)]
    assert sql("select role, step from spans where kind = 'operator' order by start_ns", "job") == [
        ("forward", 1),
        ("backward", 1),
        ("update", 1),
    ]
    assert budget_us("job") == {"compute": 600, "unknown": 3100, "optimizer": 300}
    assert pick(show("device", "job"), "device", "busy_ns") == [(3, 100_000)]
    assert any("no .metadata" in warning for warning in report("job")["warnings"]) == (anchor is None)


def test_pytorch_operators_and_kernels():
    timeline = Timeline().steps(range(3), length=300).span("Forward", "Net", 0, 300)
    timeline.span("cpu_functions", "addmm", 1000, 1100, tid=1, device=0).span(
        "cpu_functions", "MmBackward", 1400, 1600, tid=2
    )
    timeline.span("gpu_functions-dev:1", "sgemm", 1050, 1250, tid=1, device=1).write()
    assert pick(show("kernels", "job"), "name", "total_ns") == [("sgemm", 200_000)]
    assert {"addmm", "MmBackward"} <= set(pick(show("ops", "job"), "name"))
    assert budget_us("job") == {"compute": 750, "unknown": 1550}


def exchange(timeline):
    for start in (0, 1000):
        for tensor in ("grad_0", "grad_1"):
            timeline.add(tensor, ph="B", name="NEGOTIATE_ALLREDUCE", ts=start).add(
                tensor, ph="X", name="1", ts=start + 5, dur=0
            )
            timeline.add(tensor, ph="E", ts=start + 700).add(tensor, ph="B", name="ALLREDUCE", ts=start + 700)
            timeline.add(tensor, ph="B", name="NCCL_ALLREDUCE", ts=start + 750).add(tensor, ph="E", ts=start + 950)
            timeline.add(tensor, ph="E", ts=start + 1000, args={"dtype": "float32", "shape": "[8]"})
    return timeline.add("grad_0", ph="B", name="NEGOTIATE_ALLREDUCE", ts=2000)


def test_horovods_own_timeline():
    path = write("timeline.json", exchange(Timeline(base=None)).text())
    assert pick(show("collectives", path), "kind", "duration_ns") == [("all_reduce", 300_000)] * 4
    assert sql("select count(*), sum(duration_ns) from spans where role = 'negotiation'", path) == [(4, 2_800_000)]
    assert budget_us(path)["communication"] == 600
    assert "1 event begun (B) and never ended" in report(path)["warnings"][0]


@pytest.mark.parametrize("kind", ["horovod_timeline", "smdataparallel_timeline"])
def test_collectives_in_a_tree(kind):
    Timeline().steps(range(2)).write()
    exchange(Timeline()).write(kind=kind)
    assert budget_us("job") == {"unknown": 1400, "communication": 600}


def test_a_tree_that_is_still_being_written():
    Timeline().steps(range(3)).write()
    write("job/framework/51-algo-1_pythontimeline.json.tmp", Timeline().steps(range(3, 6)).text()[:-30])
    write("job/framework/51-algo-1_model_timeline.json.tmp", "[\n")
    system(record(1) + record(11) + record(12)[:-25])
    job = report("job")["job"]
    assert (job["status"], job["steps"], job["initialization_ns"], job["finalization_ns"]) == (
        "running",
        5,
        9 * 10**9,
        None,
    )
    assert sum("mid-event" in warning or "mid-line" in warning for warning in report("job")["warnings"]) == 2
    write("job/framework/training_job_end.ts", "")
    job = report("job")["job"]
    assert (job["status"], job["training_ns"], job["finalization_ns"]) == ("finished", 5_000_000, 995_000_000)


def test_a_restart_is_told_from_a_rotation():
    Timeline().steps(range(3)).write(end=3000)
    Timeline().steps(range(3, 6)).write(end=6000)
    assert "restart" not in run("report", "job").stderr
    Timeline(base=BASE + 10**7).steps(range(6, 9)).write(end=2 * 10**7)
    assert "after a restart" in run("report", "job").stderr


def test_with_the_start_missing_initialization_is_unknown():
    Timeline().steps(range(40, 43)).write()
    system(record(1))
    assert report("job")["job"]["initialization_ns"] is None


def test_system_records_read_alike_in_any_layout():
    chance = random.Random(4)
    lines = [
        record(tick / 8, chance.uniform(0, 10 ** chance.randrange(12)), name=f"cpu{tick % 3}") for tick in range(3000)
    ]
    shuffled = [json.dumps(dict(chance.sample(list(json.loads(line).items()), 6))) + "\r\n" for line in lines]
    wanted = [(row["Name"], row["Value"]) for row in map(json.loads, lines)]
    for text in (lines, shuffled, [chance.choice(pair) for pair in zip(lines, shuffled)]):
        assert pick(show("counters", write("any", "".join(text))), "device", "value") == wanted


def test_bad_files_and_lines_are_skipped_with_a_warning():
    Timeline().steps(range(3)).write()
    write(f"job/framework/pevents/2023111422/{BASE}_51-algo-1_model_timeline.json", "<Error>AccessDenied</Error>")
    segment = f"train-1-stepstart-{BASE}.0_train-1-stepend-{BASE + 5}.0"
    write(f"job/framework/pytorch/cprofile/51-algo-1/{segment}/python_stats", "")
    system(record(1) + "nonsense\n" + record(2, host="algo-9") + record(3, dimension="Future") + record(4))
    warnings = "\n".join(report("job")["warnings"])
    assert (
        "model_timeline.json, which cannot be read" in warnings
        and "(it is empty)" in warnings
        and "2 lines" in warnings
    )
    assert pick(show("system", "job"), "metric", "samples") == [("Future", 1), ("cpu_utilization", 2)]


def test_a_tree_with_nothing_usable_names_the_file():
    path = system("nonsense\n")
    message = run("report", "job", status=2).stderr
    assert path.name in message and "no system records" in message


def test_folders_that_only_share_a_name_are_searched_as_usual():
    event = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 0, "dur": 5}
    write("work/framework/pytorch/a.json", json.dumps({"traceEvents": [event]}))
    assert pick(show("runs", "work"), "format") == ["kineto"]


def test_a_loader_that_was_not_profiled_has_no_figures():
    Timeline().steps(range(4)).write()
    assert pick(show("input", "job"), "batches", "wait_ns") == [(None, None)]


def test_files_of_a_tree_may_be_compressed_with_zstd():
    for path in (Timeline().steps(range(4)).write(), system(record(0))):
        Path(f"{path}.zst").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()
    assert (len(show("steps", "job")), len(show("system", "job"))) == (4, 1)
