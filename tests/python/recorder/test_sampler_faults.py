"""Whatever is wrong with one sampler's source, the job ends the same and the other samplers go on."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stand_ins import CGROUP_V2, amd_gpu, replace_with, under, with_nvml, write_files
from support import run, show

PORT = "sys/class/infiniband/mlx5_0/ports/1"
FILES = {
    **CGROUP_V2,
    **amd_gpu("card0", 60),
    **under("sys/class/powercap/intel-rapl:0", {"name": "package-0", "energy_uj": 5}),
    f"{PORT}/counters/port_xmit_data": "5\n",
    "proc/stat": "cpu  1 0 0 1 0 0 0 0\n",
    "proc/cpuinfo": "model name\t: Fake\n",
    "proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 50 kB\n",
    "proc/diskstats": " 8 0 sda 1 0 5 1 1 0 0 1 0 1 1\n",
    "sys/block/sda/size": "",
    "proc/net/dev": "eth0: 5 1 0 0 0 0 0 0 5 1\n",
    "proc/pressure/io": "some total=5\n",
    "dev/shm/file": "",
    "proc/loadavg": "",
}

# Each sampler's source, and the metric that shows it at work if it has one here.
SAMPLERS = {
    "cpu": ("proc/stat", None),
    "memory": ("proc/meminfo", "memory_used"),
    "disk": ("proc/diskstats", "disk_read"),
    "network": ("proc/net/dev", "network_send"),
    "job": ("proc/loadavg", "job_processes"),
    "cgroup": ("sys/fs/cgroup/job/cpu.stat", "cgroup_memory"),
    "memory kill": ("sys/fs/cgroup/job/step/memory.events", None),
    "pressure": ("proc/pressure/io", "io_pressure"),
    "/dev/shm": ("dev/shm", "shm_size"),
    "RAPL": ("sys/class/powercap/intel-rapl:0/energy_uj", "cpu_energy"),
    "AMD GPU": ("sys/class/drm/card0/device/gpu_busy_percent", ("gpu_clock", "amdgpu0")),
    "InfiniBand": (f"{PORT}/counters/port_xmit_data", "infiniband_send"),
    "hardware": ("proc/cpuinfo", None),
    "NVIDIA GPU": (None, ("gpu_clock", "gpu0")),
}


def record_with(folder, sampler, break_source, seconds, **variables):
    """The warnings, after checking the job and the other samplers."""
    root = folder / "root"
    env = {**write_files(FILES, root), **with_nvml(), **variables}
    break_source(root)
    # The job shows its own process in the made-up /proc.
    job = f"ln -s /proc/$$ '{root}/proc/'; sleep {seconds}; echo trained; exit 3"
    result = run("record", "-o", folder / "run", "--interval-ms", 40, "--", "sh", "-c", job, env=env, status=3)
    assert result.stdout == "trained\n"
    readings = show("counters", folder / "run")
    going = {row["metric"] for row in readings} | {(row["metric"], row["device"]) for row in readings}
    assert [name for name, (_, sign) in SAMPLERS.items() if sign and sign not in going and name != sampler] == []
    assert all(0 <= row["value"] <= 100 for row in readings if row["unit"] == "percent")
    told = json.loads(run("report", folder / "run", "--format", "json").stdout)
    assert (told["job"]["status"], told["job"]["ending"]["exit_status"]) == ("failed", 3)
    return " ".join(told["warnings"])


def side_by_side(check, cases):
    with_nvml()
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(check, [Path(str(number)).resolve() for number in range(len(cases))], cases))


@pytest.mark.parametrize("fault", ["unreadable", "garbage", "endless", "hanging"])
def test_a_file_that_is(fault):
    def check(folder, sampler):
        source = SAMPLERS[sampler][0]
        seconds = 3 if fault == "hanging" else 1.2
        warnings = record_with(folder, sampler, lambda root: replace_with(root / source, fault), seconds)
        assert (f"lacks some {sampler} readings" in warnings) == (fault == "hanging")

    side_by_side(check, [name for name, (source, _) in SAMPLERS.items() if source])


def test_a_driver_that_fails_hangs_or_crashes():
    def check(folder, fault):
        warnings = record_with(folder, "NVIDIA GPU", lambda root: None, 2, FAKE_NVML=fault)
        assert ("lacks some NVIDIA GPU readings" in warnings) == (fault in ("hang", "hang in init", "crash"))

    side_by_side(check, ["no driver", "lost", "garbage", "hang", "hang in init", "hang in shutdown", "crash"])


@pytest.mark.parametrize("program", ["echo nonsense; exit 1", "echo $$ >pid; exec sleep 60"])
def test_a_git_that_fails_or_hangs_is_left_out_and_not_left_running(program):
    Path("git").write_text(f"#!/bin/sh\n{program}\n")
    os.chmod("git", 0o755)
    run("record", "-o", "run", "--", "true", env={"PATH": f"{os.getcwd()}:{os.environ['PATH']}"})
    assert {row["topic"] for row in show("context", "run")} & {"git", "hardware"} == {"hardware"}
    if "sleep" in program:
        assert subprocess.run(["sh", "-c", "kill -0 $(cat pid)"], capture_output=True).returncode != 0
