"""XPlane files made for the test: recent GPUs, several hosts, damage, and sizes beyond protobuf's limit."""

import gzip
import random
from pathlib import Path

import pytest
from support import US, budget_us, pick, report, run, show, sql
from xspace import Plane, field, varint, write_xspace

RUN = "logs/train/plugins/profile/2026_01_05_10_00_00"
FP32 = "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize64x64x8_stage3_warpsize1x4x1_ffma_aligna4"


def gpu_job(steps=3, **host_options):
    """Each step of 1,000 us waits 200 for data, and its last kernel runs on into the next."""
    host = Plane("/host:CPU", **host_options)
    gpu = Plane("/device:GPU:0", compute_cap_major=9, compute_cap_minor=0, core_count=132, **host_options)
    kernels = [
        ("nvjet_tst_128x256_64x4", "model/dense/MatMul_1:MatMul", 300, 600),
        (FP32, "model/conv/convolution:Conv2D", 600, 800),
        ("apply_adam", "adam/Update:ResourceApplyAdam", 800, 1050),
    ]
    for step in range(steps):
        at = 1000 * step
        host.event("python", "train", at, at + 900, step_num=step + 5, _r=1)
        host.event("python", "fn", at, at + 900, tf_function_call="notTraced-nonXla")
        host.event("tf_data_iterator_get_next/1", "IteratorGetNextOp::DoCompute", at, at + 200, id=-step)
        for index, (name, op, start, end) in enumerate(kernels):
            launch, link = at + 210 + 20 * index, 10 * step + index
            host.event("tf_Compute/2", op, launch, launch + 15)
            host.event("tf_Compute/2", "cuLaunchKernel", launch + 5, launch + 10, correlation_id=link)
            details = "regs:168 static_shared:16 dynamic_shared:1024 grid:66,1,1 block:384,1,1 occ_pct:25"
            gpu.event("Stream #7", name, at + start, at + end, correlation_id=link, kernel_details=details, tf_op=op)
    return host, gpu


def test_a_recent_gpu():
    path = write_xspace("a.xplane.pb", *gpu_job())
    assert pick(show("steps", path), "step", "duration_ns", "device_ns") == [
        (5, 1000 * US, 750 * US),
        (6, 1000 * US, 750 * US),
        (7, 1050 * US, 750 * US),
    ]
    assert budget_us(path) == {"compute": 1500, "optimizer": 750, "input": 500, "launch": 300}
    columns = "operator", "tensor_core", "tensor_core_eligible", "occupancy", "sm_efficiency"
    assert pick(show("kernels", path), *columns) == [
        ("model/dense/MatMul_1", True, True, 0.25, 0.5),
        ("adam/Update", False, False, 0.25, 0.5),
        ("model/conv/convolution", False, True, 0.25, 0.5),
    ]
    assert pick(show("ops", path)[:1], "calls", "total_ns", "device_ns", "self_device_ns") == [
        (3, 45 * US, 900 * US, 900 * US)
    ]
    assert pick(show("kernels", path, "--by", "launch")[:1], "grid", "registers", "shared_bytes") == [
        ("[66, 1, 1]", 168, 1040)
    ]


def test_hosts_are_ranks_and_runs_are_listed():
    for host in ("node10.cluster", "node9.cluster"):
        write_xspace(f"{RUN}/{host}.xplane.pb", *gpu_job())
        Path(f"{RUN}/{host}.trace.json.gz").write_bytes(
            gzip.compress(b'{"traceEvents": [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1}]}')
        )
    assert pick(show("captures", "logs"), "rank", "host") == [(0, "node9.cluster"), (1, "node10.cluster")]
    assert report(*Path(RUN).iterdir())["job"]["ranks"] == 2
    write_xspace(RUN[:-2] + "30/node9.cluster.xplane.pb", *gpu_job(steps=2))
    runs = show("runs", "logs")
    assert pick(runs, "format", "ranks") == [("xplane", 2), ("xplane", 1)]
    assert runs[1]["run"] in run("report", "logs", status=2).stderr
    assert len(show("steps", "logs", "--run", runs[1]["run"])) == 2


def test_files_side_by_side_elsewhere_are_not_mixed():
    for name in ("before", "after"):
        write_xspace(f"saved/{name}.xplane.pb", *gpu_job())
    assert pick(show("runs", "saved"), "ranks") == [1, 1]


def test_found_by_content_and_compressed():
    plain = Path(write_xspace("a.xplane.pb", *gpu_job()))
    Path("renamed").write_bytes(gzip.compress(plain.read_bytes()))
    assert show("steps", "renamed") == show("steps", plain)


def test_lines_that_count_from_1970():
    path = write_xspace("a.xplane.pb", *gpu_job(base_ns=1_767_607_200_000_000_000))
    assert report(path)["job"]["origin"] == "2026-01-05T10:00:00.000000000Z"
    assert budget_us(path) == budget_us(write_xspace("b.xplane.pb", *gpu_job()))


def test_validation_markers_and_retracing():
    host = Plane("/host:CPU")
    for step, (name, call) in enumerate([("train", "traced"), ("train", "notTraced"), ("test", "notTraced")] * 2):
        host.event("python", name, 100 * step, 100 * step + 100, step_num=step, _r=1)
        host.event("python", "fn", 100 * step, 100 * step + 100, tf_function_call=f"{call}-nonXla")
    path = write_xspace("a.xplane.pb", host)
    assert pick(show("steps", path), "step", "mode") == list(enumerate(["train", "train", "eval"] * 2))
    assert budget_us(path) == {"compile": 200, "compute": 200, "eval": 200}
    assert pick(show("programs", path), "calls", "compiling_calls", "compile_ns") == [(6, 2, 200 * US)]


def test_a_tpu_with_a_steps_line_nested_ops_and_infeed():
    tpu = Plane("/device:TPU:0", device_type_string="TPU v4")
    for step in range(2):
        at = 100 * step
        tpu.event("Steps", str(step + 3), at, at + 100)
        tpu.event("XLA Ops", "while", at, at + 100, hlo_category="while")
        for category, start, end in [("infeed", 0, 30), ("convolution", 30, 90), ("all-reduce", 90, 100)]:
            tpu.event("XLA Ops", category + ".1", at + start, at + end, hlo_category=category)
    path = write_xspace("a.xplane.pb", tpu)
    assert pick(show("steps", path), "step") == [3, 4]
    assert budget_us(path) == {"compute": 120, "input": 60, "communication": 20}
    assert sum(pick(show("kernels", path), "total_ns")) == 200 * US


def test_a_loader_that_xla_hides_is_not_a_wait():
    host = Plane("/host:CPU")
    host.event("tf_XLAEigen/2", "dot", 0, 50, hlo_op="dot", hlo_module="jit_step", run_id=1)  # asked for earlier
    for step in range(4):
        host.event("python", "load_batch", 50 * step, 50 * step + 40)
        host.event("python", "PjitFunction(step)", 50 * step + 40, 50 * step + 50)
        start = 50 + 100 * step
        host.event("tf_XLAEigen/2", "dot", start, start + 100, hlo_op="dot", hlo_module="jit_step", run_id=2 + step)
    path = write_xspace("a.xplane.pb", host)
    assert budget_us(path) == {"compute": 410}
    assert pick(show("steps", path), "work_ns") == [110 * US, 100 * US, 100 * US, 100 * US]


def test_the_wait_goes_to_the_deepest_stage_at_work():
    host, reader = Plane("/host:CPU"), "Iterator::Root::Prefetch::Interleave"
    host.event("python", "Iterator::Root", 100, 200).event("python", "Iterator::Root::Prefetch", 100, 200)
    host.event("tf_data_iterator_resource/1", reader, 0, 190)
    for element, (start, end) in enumerate([(0, 120), (130, 180)]):
        host.event("tf_data_iterator_resource/1", f"{reader}[{element}]::TFRecord", start, end)
    assert pick(show("pipeline", write_xspace("a.xplane.pb", host)), "kind", "calls", "blocking_ns", "activity") == [
        ("Root", 1, 0, "preprocessing"),
        ("Prefetch", 1, 10 * US, "preprocessing"),
        ("Interleave", 1, 20 * US, "preprocessing"),
        ("TFRecord", 2, 70 * US, "read_ahead"),
    ]


@pytest.mark.parametrize("name", ["events.out.tfevents.1.host.profile-empty", "plugins/profile/run/host.xplane.pb"])
def test_a_logdir_with_no_profile_says_why(name):
    Path("logs", name).parent.mkdir(parents=True)
    Path("logs", name).write_bytes(b"")
    message = run("report", "logs", status=2).stderr
    assert "logs" in message and "stop()" in message and "out of memory" in message


def test_a_cut_file_keeps_its_whole_planes():
    host, gpu = gpu_job()
    Path("a.xplane.pb").write_bytes(host.encode() + gpu.encode()[:300])
    result = report("a.xplane.pb")
    assert result["job"]["steps"] == 3 and result["budget_basis"] == "host"
    assert "a.xplane.pb is cut off" in result["warnings"][0]
    Path("b.xplane.pb").write_bytes(host.encode()[:300])
    assert "b.xplane.pb: it holds no usable events: it is cut off" in run("report", "b.xplane.pb", status=2).stderr


def test_a_file_that_went_through_a_text_conversion():
    Path("a.xplane.pb").write_text(gpu_job()[0].encode().decode(errors="replace"))
    assert "copied as text" in run("report", "a.xplane.pb", status=2).stderr


def test_the_profilers_own_errors_are_passed_on():
    path = write_xspace("a.xplane.pb", gpu_job()[0], extra=field(2, "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"))
    assert "INSUFFICIENT_PRIVILEGES" in report(path)["warnings"][0]


def test_any_damage_gives_a_report_or_a_clear_error():
    whole, chance = b"".join(plane.encode() for plane in gpu_job()), random.Random(4)
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 6)):
            data[chance.randrange(len(data))] = chance.choice([0, 127, 128, 255, chance.randrange(256)])
        Path("a.xplane.pb").write_bytes(data)
        result = run("export", "a.xplane.pb", "-o", "out.json", "--no-cache", status=None)
        assert result.returncode == 0 or (result.returncode == 2 and "a.xplane.pb" in result.stderr)
        assert run("report", "a.xplane.pb", "--no-cache", status=None).returncode == result.returncode


def test_threads_do_not_change_the_result():
    path = write_xspace("a.xplane.pb", *gpu_job(steps=4000))
    query = "select count(*), sum(start_ns % 1009 * length(name || args)) from spans"
    assert sql(query, path, "--threads", 1, "--no-cache") == sql(query, path, "--threads", 4, "--no-cache")
    assert report(path)["job"]["steps"] == 4000


def test_a_file_above_2_gib():
    host, gpu = gpu_job()
    gap = 5 << 30
    with open("a.xplane.pb", "wb") as file:
        # A field that nobody knows, left as a hole in the file.
        file.write(host.encode() + varint(99 << 3 | 2) + varint(gap))
        file.seek(gap, 1)
        file.write(gpu.encode())
    assert budget_us("a.xplane.pb") == budget_us(write_xspace("b.xplane.pb", host, gpu))


def test_hosts_that_saved_a_moment_apart_are_one_run():
    for seconds, hosts in {"00_59": "b", "01_01": "ac", "01_03": "a", "01_04": "cb", "02_00": "d"}.items():
        for host in hosts:
            write_xspace(f"{RUN[:-5]}{seconds}/{host}.xplane.pb", *gpu_job())
    runs = show("runs", "logs")
    assert [(row["run"][-5:], row["ranks"]) for row in runs] == [("00_59", 3), ("01_03", 3), ("02_00", 1)]
    assert pick(show("captures", "logs", "--run", runs[1]["run"]), "rank", "host") == [(0, "a"), (1, "b"), (2, "c")]


def test_a_compressed_copy_is_no_second_run():
    plain = Path(write_xspace(f"{RUN}/a.xplane.pb", *gpu_job()))
    Path(f"{plain}.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert report("logs")["job"]["steps"] == 3


def test_a_step_covers_its_parts_on_all_devices():
    planes = [Plane(f"/device:GPU:{number}") for number in range(2)]
    for plane, start in zip(planes, (100, 0)):
        plane.event("Steps", "7", start, 2 * start + 50).event("Stream #1", "k", start, start + 50, kernel_details="")
    assert pick(show("steps", write_xspace("a.xplane.pb", *planes)), "step", "duration_ns") == [(7, 250 * US)]


@pytest.mark.parametrize(
    "name, role",
    [
        ("load_batch", "input"),
        ("data loading", "input"),
        ("load_metadata", None),
        ("thread_data", None),
        ("offload_inputs", None),
    ],
)
def test_a_range_is_input_by_its_words(name, role):
    host = Plane("/host:CPU").event("python", "value_and_grad", 0, 100, step_num=1).event("python", name, 0, 50)
    assert sql("select role from spans order by duration_ns", write_xspace("a.xplane.pb", host)) == [(role,), ("step",)]


@pytest.mark.parametrize("wait", [10, 400])
def test_a_devices_prefetch_is_not_the_loops_wait(wait):
    """As TensorFlow 2.22 writes prefetch_to_device: both pipelines start with Root::Prefetch."""
    host, root = Plane("/host:CPU"), "Iterator::Root"

    def request(thread, start, end, identity):
        thread = f"tf_data_iterator_get_next/{thread}"
        host.event(thread, "IteratorGetNextOp::DoCompute", start, end)
        host.event(thread, root, start, end, id=identity)
        host.event(thread, f"{root}::Prefetch", start, end, id=identity + 1, parent_id=identity)

    for at in range(0, 3000, 1000):
        host.event("python", "train", at, at + 1000, step_num=at // 1000)
        request(1, at, at + wait, -10)
        host.event("tf_data_iterator_resource/1", f"{root}::Prefetch::Generator", at, at + 800, id=-8, parent_id=-9)
        request(2, at, at + 790, 20)
        host.event("tf_data_iterator_resource/2", f"{root}::Prefetch::Map", at, at + 790, id=22, parent_id=21)
    path = write_xspace("a.xplane.pb", host)
    assert pick(show("steps", path), "input_ns", "batches") == [(wait * US, 1)] * 3
    assert pick(show("pipeline", path), "kind", "activity", "calls", "blocking_ns", "slowest") == [
        ("Root", "preprocessing", 3, 0, False),
        ("Prefetch", "preprocessing", 3, 0, False),
        ("Map", "preprocessing", 3, 3 * wait * US, True),
        ("Root", "transfer", 3, 0, False),
        ("Prefetch", "transfer", 3, 0, False),
        ("Generator", "transfer", 3, 3 * wait * US, False),
    ]
