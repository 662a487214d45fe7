"""The CSV files of `nsys stats`."""

import csv
import gzip
import os
import statistics
import subprocess
from pathlib import Path

import pytest
from nsight import NSYS, with_program
from nsys_export import Export
from support import corpus, pick, report, run, show, sql

FIGURES = ("name", "calls", "total_ns", "min_ns", "max_ns", "stddev_ns")
SUMMARY = """Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
75.0,6000,3,2000.0,2000.0,1000,3000,1000.0,"void gemm<float, 2>(int)"
25.0,2000,1,2000.0,2000.0,2000,2000,0.0,relu
"""
KERNELS = [("void gemm<float, 2>(int)", 3, 6000, 1000, 3000, 1000), ("relu", 1, 2000, 2000, 2000, None)]
CALLS = """Time (%),Total Time (ns),Num Calls,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
100.0,900,4,225.0,225.0,200,250,20.0,cudaLaunchKernel
"""
RANGES = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Style,Range\n"
COPIES = """Time (%),Total Time (ns),Count,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Operation
100.0,900,4,225.0,225.0,200,250,20.0,[CUDA memset]
"""
WITH_COPIES = """Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Category,Operation
60.0,6000,3,2000.0,2000.0,1000,3000,1000.0,CUDA_KERNEL,"void gemm<float, 2>(int)"
20.0,2000,1,2000.0,2000.0,2000,2000,0.0,MEMORY_OPER,[CUDA memset]
20.0,2000,1,2000.0,2000.0,2000,2000,0.0,CUDA_KERNEL,relu
"""
TRACE = """Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),\
Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name
5000,1000,1,,,,,,,,,,2.500,2500.000,Pageable,Device,NVIDIA A100 (1),1,,7,[CUDA memcpy Host-to-Device]
6000,3000,2,8,2,1,128,1,1,32,0.000,0.049,,,,,NVIDIA A100 (1),1,,7,"void gemm<float, 2>(int)"
9500,500,3,,,,,,,,,,0.000,8.000,Device,,NVIDIA A100 (1),1,,9,[CUDA memset]
"""


def write(text, path="stats.csv"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return path


def printed(**reports):
    line = "Processing [a.sqlite] with [/opt/nsys/reports/{}.py]... \n{}\n"
    return "Generating SQLite file a.sqlite from a.nsys-rep\n" + "".join(map(line.format, reports, reports.values()))


@pytest.mark.parametrize(
    "text",
    [
        SUMMARY,
        WITH_COPIES,
        SUMMARY.replace("Time (%)", "Time(%)").replace(" (ns)", "").replace("Min", "Minimum").replace("Max", "Maximum"),
        SUMMARY.replace("(ns)", "(μs)").replace("000.0", ".000").replace("000,", ".000,").replace("..", "."),
        printed(cuda_api_sum=CALLS, cuda_gpu_kern_sum=SUMMARY, cuda_gpu_mem_time_sum=COPIES, cuda_gpu_sum=WITH_COPIES),
        printed(nvtx_sum=RANGES + "0.0,1,1,1.0,1.0,1,1,0.0,PushPop,:step\n" * 3000, cuda_gpu_kern_sum=SUMMARY),
        CALLS + SUMMARY + COPIES,
    ],
    ids=["kernels", "with copies", "old names", "microseconds", "printed", "after a long table", "quiet"],
)
def test_a_summary_gives_its_kernels_and_no_timeline(text):
    path = write(text)
    rows = show("kernels", path)
    assert (pick(rows, *FIGURES), pick(rows, "share")) == (KERNELS, [0.75, 0.25])
    result = report(path)
    assert (result["sources"], result["warnings"]) == ([{"path": path, "format": "nsys_stats"}], [])
    assert (result["job"]["steps"], result["findings"], sum(result["budget"].values())) == (0, [], 0)
    assert sql("select count(*) from spans", path) == [(0,)]
    assert show("kernels", path, "--time", "0:1") == []


def test_what_a_summary_does_not_give_is_null():
    path = write("Time(%),Total Time (ns),Instances,Average,Minimum,Maximum,Name\n100.0,60,3,20.0,10,30,k\n")
    assert pick(show("kernels", path), *FIGURES, "graph_calls") == [("k", 3, 60, 10, 30, None, None)]


def test_the_rows_of_one_kernel_are_pooled():
    text = SUMMARY.replace("relu", '"void gemm<float, 2>(int)"')
    deviation = round(statistics.stdev([1000, 2000, 3000, 2000]))
    assert pick(show("kernels", write(text)), *FIGURES[1:]) == [(4, 8000, 1000, 3000, deviation)]


@pytest.mark.parametrize(
    ("text", "warning", "kernels"),
    [
        (SUMMARY[: SUMMARY.index("25.0")], "add up to 75% of the time", 1),
        (SUMMARY[: SUMMARY.index("0.0,relu")], "first at line 3", 1),
        (SUMMARY.replace("25.0,2000", '25.0,"2,000"'), "first at line 3", 1),
        (SUMMARY.replace("25.0,2000", "25.0,2.000"), "first at line 3", 1),
        (printed(cuda_gpu_kern_sum=SUMMARY) * 2, "1 more table(s)", 2),
    ],
    ids=["head", "cut", "grouped by commas", "grouped by points", "two recordings"],
)
def test_a_summary_that_is_not_whole_says_so(text, warning, kernels):
    [said] = report(write(text))["warnings"]
    assert warning in said and pick(show("kernels", "stats.csv"), *FIGURES) == KERNELS[:kernels]


@pytest.mark.parametrize("text", [SUMMARY, TRACE])
def test_beside_its_report_nothing_counts_twice(text):
    export = Export().kernel("relu", 0, 10, 12).write("job/a.sqlite")
    write(text, "job/a_stats.csv")
    assert show("kernels", "job") == show("kernels", export)
    assert show("kernels", export, write(SUMMARY)) == show("kernels", export)


@pytest.mark.parametrize("text", [CALLS, COPIES, RANGES, printed(cuda_api_sum=CALLS)])
def test_other_reports_are_refused_by_name(text):
    for path in (write(text, "job/stats.csv"), "job"):
        assert "a report of `nsys stats` that stepscope does not read" in run("report", path, status=2).stderr


@pytest.mark.parametrize("text", [TRACE, printed(cuda_gpu_kern_sum=SUMMARY, cuda_gpu_trace=TRACE)])
def test_the_gpu_trace_is_a_timeline(text):
    path = write(text)
    assert sql("select kind, start_ns, duration_ns from spans order by 2", path) == [
        ("copy", 0, 1000),
        ("kernel", 1000, 3000),
        ("memset", 4500, 500),
    ]
    launches = show("kernels", path, "--by", "launch")
    assert pick(launches, "grid", "block", "registers", "shared_bytes") == [("[8,2,1]", "[128,1,1]", 32, None)]
    copies = pick(show("copies", path), "direction", "pinned", "bytes")
    assert copies == [("HtoD", False, 2_500_000), ("memset", None, None)]
    assert pick(show("device", path), "device", "name") == [(1, "NVIDIA A100")]


def test_a_real_summary():
    folder = corpus().parent / "verdicts" / "nsys-stats-csv"
    with next(folder.iterdir()).open() as file:
        columns = ("Instances", "Total Time (ns)", "Min (ns)", "Max (ns)")
        wanted = {row["Name"]: tuple(int(row[column]) for column in columns) for row in csv.DictReader(file)}
    assert {name: tuple(rest) for name, *rest in pick(show("kernels", folder), *FIGURES[:5])} == wanted


@pytest.mark.skipif(not NSYS, reason="nsys is not installed; see docs/nsight.md")
def test_what_nsys_itself_prints_agrees_with_the_export():
    packed = corpus().parent / "nsys" / "h100-2gpu-nccl" / "report.sqlite.gz"
    Path("a.sqlite").write_bytes(gzip.decompress(packed.read_bytes()))
    command = [NSYS, "stats", "--report=cuda_api_sum,cuda_gpu_kern_sum,cuda_gpu_mem_size_sum", "a.sqlite"]
    options = {"env": {**os.environ, **with_program(NSYS)}, "text": True}
    path = write(subprocess.check_output([*command, "--format=csv"], **options))
    assert pick(show("kernels", path), *FIGURES[:5]) == pick(show("kernels", "a.sqlite"), *FIGURES[:5])
    assert report(path)["warnings"] == []
    assert "not as CSV" in run("report", write(subprocess.check_output(command, **options)), status=2).stderr
