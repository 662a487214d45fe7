"""What stands in for absent hardware: a made-up /proc and /sys, and libraries built from NVIDIA's own headers."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import ROOT

_BUILT = tempfile.TemporaryDirectory()


def _compile(source, library, package, headers):
    include = importlib.metadata.distribution(package).locate_file(headers)
    path = Path(_BUILT.name, Path(source).stem, library)
    path.parent.mkdir()
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-isystem", include, ROOT / "tests/c" / source, "-o", path]
    subprocess.run([*command, f"-Wl,-soname,{library}"], check=True)
    return path


@functools.cache
def _nvml():
    return _compile("fake_nvml.c", "libnvidia-ml.so.1", "nvidia-nvml-dev-cu12", "nvidia/nvml_dev/include")


def with_nvml(**variables):
    return {"LD_LIBRARY_PATH": str(_nvml().parent), **variables}


@functools.cache
def simulated_machine():
    return _compile("simulated_machine.c", "libnvidia-ml.so.1", "nvidia-nvml-dev-cu12", "nvidia/nvml_dev/include")


@functools.cache
def with_nvtx_tool():
    tool = _compile("nvtx_tool.c", "libnvtx-tool.so", "nvidia-nvtx-cu12", "nvidia/nvtx/include")
    return {"NVTX_INJECTION64_PATH": str(tool)}


def write_files(files, root="root"):
    """Makes a system root, and gives the environment in which the recorder reads it."""
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)
    return {"STEPSCOPE_PRIVATE_SYSTEM_ROOT": str(Path(root).resolve())}


def changing(files, pause=0.4):
    """A job's source that rewrites files of the root halfway. They are open in the recorder, and never seen empty."""
    return f"""
import os, time
time.sleep({pause})
for name, text in {files!r}.items():
    os.write(os.open("root/" + name, os.O_WRONLY), text.ljust(os.path.getsize("root/" + name)).encode())
time.sleep({pause})
"""


def under(folder, files):
    return {f"{folder}/{name}": f"{text}\n" for name, text in files.items()}


CGROUP_V2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "proc/self/mountinfo": "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
    **under(
        "sys/fs/cgroup/job",
        {
            "cpu.max": "50000 100000",
            "cpu.stat": "usage_usec 1000000\nnr_periods 100\nnr_throttled 10",
            "memory.max": 8 << 30,
            "memory.current": 7 << 30,
            "memory.stat": f"anon 1\ninactive_file {1 << 30}",
            "io.pressure": "some avg10=0.00 avg60=0.00 avg300=0.00 total=1000",
        },
    ),
    **under("sys/fs/cgroup/job/step", {"cpu.max": "max 100000", "memory.max": "max"}),
    "sys/fs/cgroup/job/step/memory.events": "oom 3\noom_kill 3\n",
}

CGROUP_V1 = {
    "proc/self/cgroup": "5:memory:/pod/job/step\n4:cpuacct:/pod/job/step\n3:cpu:/pod/job/step\n0::/\n",
    "proc/self/mountinfo": "1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    + "".join(f"1 0 0:1 /pod /sys/fs/cgroup/{c} rw - cgroup cgroup rw,{c}\n" for c in ("cpuacct", "cpu", "memory")),
    **under(
        "sys/fs/cgroup",
        {
            "cpu/job/cpu.cfs_quota_us": 50000,
            "cpu/job/cpu.cfs_period_us": 100000,
            "cpu/job/cpu.stat": "nr_periods 100\nnr_throttled 10",
            "cpu/job/step/cpu.cfs_quota_us": -1,
            "cpuacct/job/cpuacct.usage": 10**9,
            "memory/job/memory.limit_in_bytes": 8 << 30,
            "memory/job/memory.usage_in_bytes": 7 << 30,
            "memory/job/memory.stat": f"inactive_file 1\ntotal_inactive_file {1 << 30}",
            "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
            "memory/job/step/memory.oom_control": "oom_kill_disable 0\noom_kill 3",
        },
    ),
}


def amd_gpu(card, busy, power_file="power1_average"):
    device = {
        "vendor": "0x1002",
        "unique_id": f"abc{busy}",
        "product_name": "Fake Instinct",
        "gpu_busy_percent": busy,
        "mem_busy_percent": 9,
        "mem_info_vram_used": 1 << 30,
        "mem_info_vram_total": 64 << 30,
        **{
            f"hwmon/hwmon3/{name}": value
            for name, value in [
                (power_file, 300_000_000),
                ("power1_cap", 500_000_000),
                ("temp2_input", 55000),
                ("freq1_input", 1_700_000_000),
            ]
        },
    }
    return under(f"sys/class/drm/{card}/device", device)


def replace_with(path, fault):
    """Turns a source into one that is unreadable, garbage, endless or hanging."""
    path = Path(path)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    if fault == "unreadable":
        path.mkdir()
    elif fault == "garbage":
        words = (b"cpu", b"oom_kill", b"MemTotal:", b"MemAvailable:", b"some total=", b"eth0:", b"1 (x) S", b"0::/")
        numbers = (b" 9223372036854775807", b" -9223372036854775808", b" \xff\0%n")
        path.write_bytes(b"".join(word + number * 25 + b"\n" for number in numbers for word in words))
    elif fault == "endless":
        path.symlink_to("/dev/zero")
    else:
        os.mkfifo(path)
