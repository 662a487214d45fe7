"""The installed C API, and marks as NVTX ranges."""

import os
import subprocess

import pytest
from stand_ins import with_nvtx_tool
from support import BUILD, ROOT, pick, record, report, run, run_python, show

TRAINER = BUILD / "tests" / "c" / "marked_trainer"


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++11"]], ids=["c", "c++"])
def test_the_example_builds_with_pkg_config(compiler):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "prefix"], check=True, capture_output=True)
    (folder,) = [root for root, _, names in os.walk(os.path.abspath("prefix")) if "stepscope.pc" in names]
    query = ["pkg-config", "--cflags", "--libs", "stepscope"]
    flags = subprocess.check_output(query, text=True, env={**os.environ, "PKG_CONFIG_PATH": folder}).split()
    subprocess.run(
        [*compiler, "-Wall", "-Wpedantic", "-Werror", ROOT / "examples/marked_trainer.c", *flags], check=True
    )
    assert run("record", "-o", "run", "--", "./a.out").stdout == "slope 3.000\n"
    assert (report("run")["job"]["steps"], pick(show("ops", "run"), "name", "calls")) == (50, [("gradient", 50)])


def test_c_marks_are_nvtx_ranges_with_or_without_a_recording():
    wanted = "push step\npush gradient\npop\npop\n" * 50 + "slope 3.000\n"
    assert subprocess.check_output([TRAINER], text=True, env=with_nvtx_tool()) == wanted
    assert run("record", "--", TRAINER, env=with_nvtx_tool()).stdout == wanted


@pytest.mark.parametrize("path", ["", "/no/such/library.so", "libm.so.6"])
def test_a_wrong_injection_library_changes_nothing(path):
    assert subprocess.check_output([TRAINER], text=True, env={"NVTX_INJECTION64_PATH": path}) == "slope 3.000\n"


@pytest.mark.parametrize("start", [record, run_python])
def test_python_marks_are_nvtx_ranges_even_when_they_cross(start):
    job = """
        import stepscope
        with stepscope.step():
            first, second = stepscope.span("a"), stepscope.span("b")
            first.__enter__(), second.__enter__(), first.__exit__(), second.__exit__()
    """
    output = start(job, env=with_nvtx_tool()).stdout.replace("push stepscope\npop\n", "")
    assert output.splitlines() == ["push step", "push a", "push b", "pop", "pop", "push b", "pop", "pop"]


@pytest.mark.torch
def test_the_recorders_phases_are_nvtx_ranges():
    job = """
        import torch
        model = torch.nn.Linear(2, 2)
        for _ in range(3):
            model(torch.ones(2)).sum().backward()
    """
    lines = record(job, env=with_nvtx_tool()).stdout.splitlines()
    phases = [row["name"] for row in show("spans", "run") if row["category"] in ("forward", "backward")]
    assert len(phases) == 6 and 2 * lines.count("pop") == len(lines)
    assert [line[5:] for line in lines if line[5:] in phases] == phases
