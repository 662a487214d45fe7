"""The views of operators, kernels, devices and memory."""

import pytest
from support import US, Trace, pick, run, show

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "totalGlobalMem": 80 * 2**30}


def shapes(*dims, scalars=None, kind="c10::BFloat16"):
    return {"Input Dims": list(dims), "Input type": [kind] * len(dims), "Concrete Inputs": scalars or []}


def test_self_and_total_time_on_host_and_device():
    trace = Trace().op("aten::linear", 0, 100).op("aten::mm", 10, 90).work("gemm", (20, 30), 200, 260)
    trace.work("bias", (92, 95), 260, 270)
    rows = pick(show("ops", trace.write()), "name", "calls", "total_ns", "self_ns", "device_ns", "self_device_ns")
    assert rows == [
        ("aten::mm", 1, 80 * US, 70 * US, 60 * US, 60 * US),
        ("aten::linear", 1, 100 * US, 17 * US, 70 * US, 10 * US),
    ]


def test_what_is_unknown_is_null():
    (row,) = show("ops", Trace().op("aten::mm", 0, 100).write())
    assert (row["device_ns"], row["flops"], row["peak_share"]) == (None, None, None)


def test_operators_by_shape_and_by_stack():
    trace = Trace().span("python_function", "a.py(1): main", 0, 100).span("python_function", "a.py(9): f", 0, 50)
    trace.op("aten::mm", 1, 11, args=shapes([2, 3], [3, 4])).op("aten::mm", 60, 80, args=shapes([2, 3], [3, 4]))
    trace.op("aten::mm", 85, 90, args=shapes([8, 8], [8, 8]))
    assert pick(show("ops", trace.write(), "--by", "shape"), "shapes", "calls") == [
        ("[[2,3],[3,4]]", 2),
        ("[[8,8],[8,8]]", 1),
    ]
    assert pick(show("ops", "trace.json", "--by", "stack"), "stack", "calls") == [
        ("a.py(1): main", 2),
        ("a.py(9): f;a.py(1): main", 1),
    ]
    assert pick(show("functions", "trace.json"), "function", "self_ns", "total_ns", "calls") == [
        ("main", 50 * US, 100 * US, 1),
        ("f", 50 * US, 50 * US, 1),
    ]
    assert "--by shape or stack" in run("show", "ops", "trace.json", "--by", "size", status=2).stderr


def test_achieved_flops_against_the_peak_and_unaligned_sizes():
    trace = Trace(deviceProperties=[H100]).op("aten::addmm", 0, 50, args=shapes([1001], [4096, 512], [512, 1001]))
    trace.work("nvjet_tst_128x64", (10, 20), 100, 110)
    trace.op("aten::addmm", 200, 250, args=shapes([1001], [4096, 512], [512, 1001]))  # its kernel is not in the trace
    (row,) = show("ops", trace.write())
    flops = 2 * 4096 * 512 * 1001
    assert (row["flops"], row["unaligned"]) == (2 * flops, "n=1001")
    assert (row["flops_per_s"], row["peak_share"]) == pytest.approx((flops / 10e-6, flops / 10e-6 / 989e12))
    assert show("ops", "trace.json", "--param", "peak_tflops=500")[0]["peak_share"] == pytest.approx(
        flops / 10e-6 / 500e12
    )
    assert pick(show("kernels", "trace.json"), "operator", "tensor_core", "unaligned") == [
        ("aten::addmm", True, "n=1001")
    ]


@pytest.mark.parametrize(
    ("kernel", "operator", "major", "uses", "eligible"),
    [
        ("volta_fp16_s884gemm_fp16_128x128", "aten::mm", 7, True, True),
        ("volta_sgemm_128x64_nn", "aten::mm", 7, False, True),
        ("maxwell_sgemm_128x64_nn", "aten::mm", 6, False, False),
        ("sm80_xmma_gemm_f32f32_f32f32_ffma_aligna4", "aten::mm", 8, False, True),
        ("sm90_xmma_fprop_implicit_gemm_tf32_tensor16x8x8", "aten::cudnn_convolution", 9, True, True),
        ("Cijk_Alik_Bljk_BBS_MT256x224x64_MI16x16x1", "aten::mm", 9, True, True),
        ("my_fused_gemm", "aten::mm", 9, None, True),
        ("void at::native::vectorized_elementwise_kernel<4>", "aten::relu", 9, False, False),
        ("void at::native::vectorized_elementwise_kernel<4>", None, 9, False, None),
    ],
)
def test_tensor_core_use_and_eligibility(kernel, operator, major, uses, eligible):
    trace = Trace(deviceProperties=[{"id": 0, "computeMajor": major}]).work(kernel, (10, 20), 30, 40)
    if operator:
        trace.op(operator, 0, 25)
    assert pick(show("kernels", trace.write()), "tensor_core", "tensor_core_eligible") == [(uses, eligible)]


def test_kernel_statistics_are_weighted_by_time():
    trace = Trace().op("a", 0, 5).op("b", 5, 9)
    trace.work("k", (1, 2), 10, 20, args={"est. achieved occupancy %": 100, "blocks per SM": 8})
    trace.work("k", (6, 7), 15, 45, args={"est. achieved occupancy %": 20, "blocks per SM": 0.5})
    (row,) = show("kernels", trace.write())
    assert pick([row], "min_ns", "mean_ns", "max_ns", "stddev_ns", "operator", "overlapping_calls") == [
        (10_000, 20_000, 30_000, 14_142, "b", 1)
    ]
    assert (row["occupancy"], row["sm_efficiency"]) == pytest.approx((0.4, 0.625))
    assert pick(show("kernels", "trace.json", "--by", "op"), "operator", "calls") == [("b", 1), ("a", 1)]


def test_several_gpus_in_one_file_are_kept_apart():
    trace = (
        Trace(pid=1).work("a", (0, 1), 10, 50).work("a", (1, 2), 90, 100).work("b", (2, 3), 20, 60, device=1, stream=1)
    )
    trace.work("ncclKernel_AllReduce", (3, 4), 50, 80, device=1, stream=9)
    rows = pick(
        show("device", trace.write()), "device", "busy_ns", "idle_ns", "compute_ns", "communication_ns", "overlap_ns"
    )
    assert rows == [(0, 50 * US, 40 * US, 50 * US, 0, 0), (1, 60 * US, 0, 40 * US, 30 * US, 10 * US)]


def test_gaps_launch_delay_and_queue_length():
    trace = Trace().work("a", (0, 10), 100, 200).work("b", (10, 20), 205, 300).work("c", (20, 30), 400, 500)
    trace.fetch(500, 900).work("d", (900, 910), 915, 1000)
    columns = ("host_wait_ns", "kernel_wait_ns", "other_wait_ns", "launch_delay_max_ns", "queue_max")
    assert pick(show("streams", trace.write()), *columns) == [(415 * US, 5 * US, 100 * US, 370 * US, 3)]
    assert pick(show("idle", "trace.json"), "cause", "time_ns")[0] == ("input", 400 * US)


def test_a_sync_is_traced_to_the_users_code():
    trace = (
        Trace()
        .span("python_function", "train.py(7): log", 0, 900)
        .span("python_function", "torch/_tensor.py(1): item", 1, 899)
    )
    trace.op("aten::item", 10, 800).op("aten::_local_scalar_dense", 11, 799)
    trace.work("Memcpy DtoH (Device -> Pageable)", (20, 700), 690, 692, "gpu_memcpy", call="cudaMemcpyAsync")
    trace.span("cuda_runtime", "cudaStreamSynchronize", 710, 720)
    assert pick(show("syncs", trace.write()), "call", "operator", "function", "line", "total_ns") == [
        ("cudaMemcpyAsync", "aten::item", "log", 7, 680 * US),
        ("cudaStreamSynchronize", "aten::item", "log", 7, 10 * US),
    ]


def test_copies_by_direction_pinning_and_size():
    trace = Trace().work("Memcpy HtoD (Pageable -> Device)", None, 0, 100, "gpu_memcpy", args={"bytes": 10**6})
    trace.work("Memcpy HtoD (Pinned -> Device)", None, 100, 140, "gpu_memcpy", args={"bytes": 10**6})
    trace.work("Memcpy DtoD (Device -> Device)", None, 200, 201, "gpu_memcpy")
    assert pick(show("copies", trace.write()), "direction", "pinned", "up_to_bytes", "bandwidth") == [
        ("HtoD", False, 2**20, 1e10),
        ("HtoD", True, 2**20, 2.5e10),
        ("DtoD", None, None, None),
    ]


def test_the_memory_peak_and_what_was_live_at_it():
    trace = Trace(deviceProperties=[H100]).op("aten::mm", 0, 10).op("aten::empty", 1, 3).op("aten::relu", 20, 40)
    for time, size, address, total in [
        (2, 100, 1, 1100),
        (21, 50, 2, 1150),
        (22, -50, 2, 1100),
        (23, 70, 2, 1170),
        (50, -100, 1, 1070),
    ]:
        args = {
            "Bytes": size,
            "Addr": address,
            "Total Allocated": total,
            "Total Reserved": 4096,
            "Device Type": 1,
            "Device Id": 0,
        }
        trace.events.append({"ph": "i", "name": "[memory]", "pid": 100, "tid": 1, "ts": time, "args": args})
    columns = ("device", "peak_allocated_bytes", "peak_reserved_bytes", "peak_at_ns", "peak_operator")
    assert pick(show("memory", trace.write()), *columns) == [("gpu0", 1170, 4096, 23 * US, "aten::relu")]
    by_operator = pick(show("memory", "trace.json", "--by", "op"), "operator", "live_at_peak_bytes", "allocated_bytes")
    assert by_operator == [(None, 1000, 0), ("aten::mm", 100, 100), ("aten::relu", 70, 120)]
    assert pick(show("memory", "trace.json", "--by", "time"), "allocated_bytes") == [1100, 1150, 1100, 1170, 1070]


def test_the_level_before_a_first_free_can_be_the_peak_of_each_capture():
    for start in (0, 1000):
        trace = Trace().op("aten::mm", start + 1, start + 9)
        args = {"Bytes": -4000, "Addr": 8, "Total Allocated": 1000, "Device Type": 1, "Device Id": 0}
        trace.events.append({"ph": "i", "name": "[memory]", "pid": 100, "tid": 1, "ts": start + 5, "args": args})
        trace.write(f"logs/{start}.json")
    assert pick(show("memory", "logs"), "peak_allocated_bytes") == [5000, 5000]
    assert pick(show("memory", "logs", "--by", "op"), "capture", "live_at_peak_bytes") == [(0, 5000), (1, 5000)]


def test_backward_time_goes_to_the_module_that_made_the_node():
    trace = Trace().span("python_function", "nn.Module: Net_0", 0, 100)
    trace.span("python_function", "nn.Module: Linear_0", 10, 40).op("aten::view", 11, 12, args={"Sequence number": 5})
    trace.span("python_function", "nn.Module: ReLU_0", 50, 70).op("aten::relu", 51, 69, args={"Sequence number": 5})
    trace.work("forward", (52, 53), 60, 63).work("backward", (210, 211), 220, 227, tid=2)
    trace.op("autograd::engine::evaluate_function: ReluBackward0", 200, 230, tid=2, args={"Sequence number": 5})
    assert pick(
        show("modules", trace.write()), "module", "forward_ns", "backward_ns", "forward_device_ns", "backward_device_ns"
    ) == [
        ("Net_0", 100 * US, 30 * US, 3 * US, 7 * US),
        ("Net_0/ReLU_0", 20 * US, 30 * US, 3 * US, 7 * US),
        ("Net_0/Linear_0", 30 * US, 0, 0, 0),
    ]
