"""The system samplers: on this machine, and on a made-up /proc and /sys for what this machine cannot show."""

import os
import sys
from pathlib import Path

import pytest
from support import BUILD, pick, run, script, show


def metrics(*arguments, env=None):
    run("record", "-o", "run", "--interval-ms", 40, "--", *arguments, env=env)
    return {(row["metric"], row["device"]): row for row in show("system", "run")}


def test_the_jobs_process_tree_and_each_core_are_sampled():
    job = """
        import subprocess, sys
        child = "import time; data = b'x' * 200_000_000; end = time.monotonic() + 0.8\\n"
        child += "while time.monotonic() < end: pass"
        subprocess.run(["sh", "-c", '"$0" -c "$1"; true', sys.executable, child], check=True)
    """
    found = metrics(sys.executable, script(job))
    assert found["job_processes", None]["max"] == 3
    assert found["job_memory", None]["max"] > 200_000_000
    assert 0.3 < found["job_cpu", None]["mean"] < 1.3
    assert len([key for key in found if key[0] == "cpu_utilization" and key[1]]) == os.cpu_count()
    assert (
        0 < found["memory_used", None]["p50"] <= found["memory_used", None]["p95"] <= found["memory_used", None]["max"]
    )


def write_files(files):
    for name, text in files.items():
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).write_text(text)
    return {"STEPSCOPE_PRIVATE_SYSTEM_ROOT": str(Path("root").resolve())}


def counters(busy, idle, sectors, received):
    return {
        "proc/stat": f"cpu  {busy} 0 0 {idle} 0 0 0 0 7 0\ncpu5 {busy} 0 0 {idle} 0 0 0 0 7 0\nintr 1\n",
        "proc/diskstats": "".join(f" 8 0 {name} 1 0 {sectors} 1 1 0 0 1 0 1 1\n" for name in ("sda", "sda1", "loop0")),
        "proc/net/dev": "head\nhead\n"
        + "".join(f"{name}:{received} 1 0 0 0 0 0 0 500 1\n" for name in ("  lo", "eth0")),
    }


def test_counters_become_rates_and_a_missing_source_is_absent():
    env = write_files({**counters(100, 100, 1000, 9000), "sys/block/sda/size": "", "sys/block/loop0/size": ""})
    job = f"""
        import os, time
        time.sleep(0.3)
        for name, text in {counters(175, 125, 3000, 1000)!r}.items():
            os.write(os.open("root/" + name, os.O_WRONLY), text.encode())
        time.sleep(0.3)
    """
    found = metrics(sys.executable, script(job), env=env)
    assert {device for _, device in found} == {None, "cpu5", "sda", "eth0"}
    assert pick([found["cpu_utilization", "cpu5"]], "samples", "max") == [(1, 75)]
    assert found["network_receive", "eth0"]["max"] == 0  # its counter fell, which is a reset
    assert ("memory_used", None) not in found
    reads = [row for row in show("counters", "run") if row["metric"] == "disk_read"]
    moved = sum(now["value"] * (now["time_ns"] - before["time_ns"]) / 1e9 for before, now in zip(reads, reads[1:]))
    assert moved == pytest.approx(2000 * 512)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step/task\n",
            "proc/self/mountinfo": "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
            "sys/fs/cgroup/job/cpu.max": "50000 100000\n",
            "sys/fs/cgroup/job/step/task/cpu.max": "max 100000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/pod/a\n3:cpu,cpuacct:/pod/a\n",
            "proc/self/mountinfo": "1 0 0:1 /pod /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
            "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_cgroup_quota_limits_the_usable_cores(files):
    metrics("true", env=write_files(files))
    assert pick(show("captures", "run"), "usable_cores") == [1]


@pytest.mark.parametrize(
    ("visible", "gpus"), [("0,1", {"gpu0", "gpu1"}), ("GPU-1000", {"gpu1"}), ("0,x,1", {"gpu0"}), ("", set())]
)
def test_gpus_through_a_stand_in_for_nvml(visible, gpus):
    found = metrics(
        "sleep", 0.4, env={"LD_LIBRARY_PATH": str(BUILD / "tests/c/fake-nvml"), "CUDA_VISIBLE_DEVICES": visible}
    )
    readings = {key: row["mean"] for key, row in found.items() if key[0].startswith("gpu")}
    every = {
        ("gpu_utilization", "gpu0"): 40,
        ("gpu_utilization", "gpu1"): 41,
        ("gpu_memory_used", "gpu0"): 10 * 2**30,
        ("gpu_memory_used", "gpu1"): 11 * 2**30,
        ("gpu_power", "gpu0"): 250.5,
        ("gpu_throttled", "gpu0"): 0,
        ("gpu_throttled", "gpu1"): 100,
        **{("gpu_memory_busy", f"gpu{n}"): 7 for n in range(2)},
        **{("gpu_memory_total", f"gpu{n}"): 80 * 2**30 for n in range(2)},
        **{("gpu_power_capped", f"gpu{n}"): 100 - 100 * n for n in range(2)},
        **{("gpu_throttled_thermal", f"gpu{n}"): 100 * n for n in range(2)},
        **{("gpu_throttled_power_brake", f"gpu{n}"): 0 for n in range(2)},
    }
    assert readings == {key: value for key, value in every.items() if key[1] in gpus}
