"""Logs of `nvidia-smi dmon`, and of the table that nvidia-smi prints by default."""

import re
import statistics
from pathlib import Path

import pytest
from support import corpus, pick, report, run, show
from test_gpu_logs import means, stamp, ten_seconds_of_steps, write_log

MIB = 1 << 20
NAMES = ["gpu", "pwr", "gtemp", "mtemp", "sm", "mem", "mclk", "pclk", "pviol", "tviol", "fb", "rxpci"]
UNITS = ["Idx", "W", "C", "C", "%", "%", "MHz", "MHz", "%", "bool", "MB", "MB/s"]
ROWS = [
    [0, 100, 40, "-", 80, 10, 1593, 1410, 0, 0, 1000, 30],
    [1, "-", "-", "-", 20, "-", "-", "-", "-", "-", "-", "-"],
    [0, 300, 60, "-", 100, 30, 1593, 1110, 50, 1, 3000, 10],
]
DMON_MEANS = {
    ("gpu0", "gpu_power", "watts"): 200,
    ("gpu0", "gpu_temperature", "celsius"): 50,
    ("gpu0", "gpu_utilization", "percent"): 90,
    ("gpu0", "gpu_memory_busy", "percent"): 20,
    ("gpu0", "gpu_memory_clock", "MHz"): 1593,
    ("gpu0", "gpu_clock", "MHz"): 1260,
    ("gpu0", "gpu_power_capped", "percent"): 25,
    ("gpu0", "gpu_throttled", "percent"): 50,
    ("gpu0", "gpu_throttled_thermal", "percent"): 50,
    ("gpu0", "gpu_memory_used", "bytes"): 2000 * MIB,
    ("gpu0", "gpu_pcie_receive", "bytes/s"): 20e6,
    ("gpu1", "gpu_utilization", "percent"): 20,
}


def dmon(option="", as_csv=False):
    """Two rounds, a second apart and on either side of midnight. The header comes again before the second."""
    stamps = {"D": ["Date", "YYYYMMDD", "20260105", "20260105", "20260106"]}
    stamps["T"] = ["Time", "HH:MM:SS", "23:59:59", "23:59:59", "00:00:00"]
    rows = [[*(stamps[letter][i] for letter in option), *row] for i, row in enumerate([NAMES, UNITS, *ROWS])]
    lines = [", ".join(map(str, row)) if as_csv else "".join(f"{cell:>9}" for cell in row) for row in rows]
    lines = [("#" if i < 2 else " ") + line for i, line in enumerate(lines)]
    return [*lines[:4], *lines[:2], lines[4]]


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("option", ["", "D", "T", "DT"])
def test_dmon(option, as_csv):
    path = write_log(dmon(option, as_csv))
    assert (means(path), report(path)["warnings"]) == (DMON_MEANS, [])
    first, second = (0, 10**9) if "T" in option else (None, None)
    loads = [("gpu0", first, 80, 20), ("gpu1", first, 20, 20), ("gpu0", second, 100, 20)]
    assert pick(show("gpu_load", path), "device", "time_ns", "utilization", "idlest_gpu") == loads


def test_dmon_that_was_cut_or_has_other_lines():
    Path("cut").write_text("\n".join(dmon())[:-1])
    assert means("cut")["gpu0", "gpu_pcie_receive", "bytes/s"] == 30e6
    assert "its last value is skipped" in report("cut")["warnings"][0]
    path = write_log([*dmon(), "Terminated"])
    assert means(path) == DMON_MEANS and "line 8 has the wrong number of fields" in report(path)["warnings"][0]
    assert "line 1 comes before the first header" in report(write_log(dmon()[2:]))["warnings"][0]
    assert "no header" in run("report", write_log(dmon("DT")[2:4]), status=2).stderr


def test_dmon_joins_a_trace_only_with_dates():
    ten_seconds_of_steps()
    rows = [stamp(second).replace("/", "")[:-4] + f" 0 {10 * second} 0" for second in range(10)]
    write_log(["#Date Time gpu sm mem", *rows], "job/gpu.log")
    assert pick(show("gpu_load", "job", "--steps", "2:4"), "utilization") == [20, 30]
    write_log(["#Time gpu sm mem", *(row[9:] for row in rows)], "job/gpu.log")
    assert "has times of day but no date" in report("job")["warnings"][0]
    assert show("system", "job", "--steps", "2:4") == []


def test_a_real_dmon_log():
    folder = corpus().parent / "verdicts" / "nvidia-smi-dmon"
    rows = [line.split(", ") for line in (folder / "gpu.dmon").read_text().splitlines() if line[0] != "#"]
    found = means(folder)
    for gpu in "0123":
        used = statistics.mean(int(row[3]) for row in rows if row[2] == gpu)
        assert found[f"gpu{gpu}", "gpu_memory_used", "bytes"] == pytest.approx(used * MIB)
    assert report(folder)["warnings"] == [] and "gpu_utilization" not in {metric for _, metric, _ in found}


OLD_TABLE = """Mon Jan  5 10:00:{second:02} 2026
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 418.67       Driver Version: 418.67       CUDA Version: 10.1     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  GeForce RTX 208...  Off  | 00000000:04:00.0 Off |                  N/A |
| 30%   50C    P2   200W / 250W |   1000MiB / 11019MiB |    {busy:3}%      Default |
+-------------------------------+----------------------+----------------------+
|   3  Tesla K80           Off  | 00000000:05:00.0 Off |                    0 |
|ERR!   40C    P0    N/A /  N/A |     Not Supported    |     N/A      Default |
+-------------------------------+----------------------+----------------------+

+-----------------------------------------------------------------------------+
| Processes:                                                       GPU Memory |
|  GPU       PID   Type   Process name                             Usage      |
|=============================================================================|
|    0      4242      C   python                                       990MiB |
+-----------------------------------------------------------------------------+
"""
NEW_TABLE = """Mon Jan  5 10:00:{second:02} 2026\x20\x20\x20
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI 570.86.15              Driver Version: 570.86.15      CUDA Version: 12.8     |
|-----------------------------------------+------------------------+----------------------+
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
| Fan  Temp   Perf          Pwr:Usage/Cap |           Memory-Usage | GPU-Util  Compute M. |
|                                         |                        |               MIG M. |
|=========================================+========================+======================|
|   0  NVIDIA GeForce RTX 2080 Ti     Off |   00000000:04:00.0 Off |                  N/A |
| 30%   50C    P2            200W /  250W |    1000MiB /  11019MiB |    {busy:3}%      Default |
|                                         |                        |                  N/A |
+-----------------------------------------+------------------------+----------------------+
|   3  NVIDIA A100 80GB PCIe          On  |   00000000:05:00.0 Off |                   On |
| N/A   40C    P0             N/A  /  N/A |                  N/A   |     N/A      Default |
|                                         |                        |              Enabled |
+-----------------------------------------+------------------------+----------------------+

+-----------------------------------------------------------------------------------------+
| MIG devices:                                                                            |
|==================+==================================+===========+=======================|
|  3    1   0   0  |             107MiB / 40192MiB    | 42      0 |  3   0    2    0    0 |
|                  |                 0MiB / 65535MiB  |           |                       |
+------------------+----------------------------------+-----------+-----------------------+
"""
TABLE_MEANS = {
    ("gpu0", "gpu_fan_speed", "percent"): 30,
    ("gpu0", "gpu_temperature", "celsius"): 50,
    ("gpu0", "gpu_power", "watts"): 200,
    ("gpu0", "gpu_power_limit", "watts"): 250,
    ("gpu0", "gpu_memory_used", "bytes"): 1000 * MIB,
    ("gpu0", "gpu_memory_total", "bytes"): 11019 * MIB,
    ("gpu0", "gpu_utilization", "percent"): 50,
    ("gpu3", "gpu_temperature", "celsius"): 40,
}


def tables(table=NEW_TABLE, between=""):
    return "".join(between + table.format(second=5 * i, busy=50 * i) for i in range(3))


@pytest.mark.parametrize("between", ["", "Mon Jan  5 09:59:59 UTC 2026\n", "step 1, loss 0.5 | 3 it/s\n" * 40])
@pytest.mark.parametrize("table", [OLD_TABLE, NEW_TABLE], ids=["old", "new"])
def test_the_table_in_a_loop(table, between):
    path = write_log([tables(table, between)])
    assert (means(path), report(path)["warnings"]) == (TABLE_MEANS, [])
    assert pick(show("gpu_load", path), "time_ns", "utilization") == [(0, 0), (5 * 10**9, 50), (10**10, 100)]


def test_tables_with_no_dates_or_no_end():
    text = tables()
    path = write_log([re.sub("Mon Jan.*\n", "", text)])
    assert pick(show("gpu_load", path), "time_ns", "utilization") == [(None, 0), (None, 50), (None, 100)]
    Path("cut").write_text(text[: text.index("100%") + 2])
    assert pick(show("gpu_load", "cut"), "utilization") == [0, 50]
    assert "is not a complete line" in report("cut")["warnings"][0]
    path = write_log([re.sub(".*GeForce.*\n", "", text, count=1)])
    assert "line 9 has figures of a GPU that is not named" in report(path)["warnings"][0]


def test_one_table_in_a_jobs_output_joins_no_run_unless_it_is_named():
    trace = ten_seconds_of_steps()
    output = write_log(["loading modules", NEW_TABLE.format(second=0, busy=50), "epoch 1"], "job/slurm-1.out")
    write_log(["gpu,time,sm,mem", "0,1.5,20,30"], "job/own.csv")
    assert report("job") == report(trace)
    assert means(output) == TABLE_MEANS
    write_log([tables()], "job/gpu.log")
    assert pick(report("job")["sources"], "path") == [trace, "job/gpu.log"]
