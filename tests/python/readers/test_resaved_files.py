"""A file that was typed or saved again gives the clean file's result, or the line and the cause."""

import csv
import io
import re
from pathlib import Path

import pytest
from injection import SEEDS, unpack_seed
from support import run
from test_nsys_stats import SUMMARY, TRACE
from test_smi_layouts import dmon, tables


def rows_changed(change, **dialect):
    def resave(text):
        out = io.StringIO()
        csv.writer(out, **dialect).writerows(change(list(csv.reader(io.StringIO(text), skipinitialspace=True))))
        return out.getvalue().encode()

    return resave


def with_decimal_commas(rows):
    return [[re.sub(r"^(\d+)\.(\d+( W)?)$", r"\1,\2", field) for field in row] for row in rows]


ANY_TEXT = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
}
ANY_TABLE = {
    **ANY_TEXT,
    "semicolons": rows_changed(list, delimiter=";"),
    "decimal commas": rows_changed(with_decimal_commas, delimiter=";"),
    "tabs": rows_changed(list, delimiter="\t"),
    "quotes": rows_changed(list, quoting=csv.QUOTE_ALL),
    "columns reversed": rows_changed(lambda rows: [row[::-1] for row in rows]),
    "headings in capitals": rows_changed(lambda rows: [[heading.upper() for heading in rows[0]], *rows[1:]]),
    "row numbers": rows_changed(lambda rows: [[number - 1 if number else "", *row] for number, row in enumerate(rows)]),
    "empty rows": rows_changed(lambda rows: [*rows[:2], [""] * len(rows[0]), *rows[2:], [""] * len(rows[0])]),
    "title": rows_changed(lambda rows: [["Tuesday, second try"], *rows], delimiter=";"),
}
GPU_LOG = """timestamp, index, utilization.gpu [%], power.draw [W]
2024/04/01 09:44:06.000, 0, 10 %, 70.5 W
2024/04/01 09:44:06.000, 1, 20 %, 80.25 W
2024/04/01 09:44:07.000, 0, 30 %, 90.5 W
"""
KERNEL_METRICS = """ID,Process ID,Kernel Name,Section Name,Metric Name,Metric Unit,Metric Value
0,77,"gemm(int, int)",GPU Speed Of Light Throughput,Duration,usecond,12.50
0,77,"gemm(int, int)",GPU Speed Of Light Throughput,Memory Throughput,%,85.25
1,77,relu,GPU Speed Of Light Throughput,Duration,usecond,3.75
"""
EPOCHS = "name,epoch_id,time,workers\nddp,0,10.5,1\nddp,1,11.5,1\nddp,0,6.25,2\nddp,1,6.75,2\n"
GPU_SAMPLES = """sample_idx,utilization,power,local_rank,node_idx,num_global_gpus,strategy,probing_interval
0,50.5,70.5,0,0,1.0,ddp,2.5
1,90.0,80.5,0,0,1.0,ddp,2.5
"""
PROFILE_TABLE = """name,self_cuda_time_total,strategy,num_gpus,global_rank
"void gemm_kernel(int, int)",62.5,ddp,2.0,0
ncclKernel_AllReduce,37.5,ddp,2.0,0
"""
TABLES = {
    "nvidia-smi": (GPU_LOG, ("show", "system"), "80.25"),
    "ncu": (KERNEL_METRICS, ("show", "kernel_metrics"), "85.25"),
    "dmon": ("\n".join([*dmon("DT", as_csv=True)[:4], ""]).replace("#", ""), ("show", "system"), "1410"),
    "nsys summary": (SUMMARY, ("show", "kernels"), "6000"),
    "nsys trace": (TRACE, ("show", "copies"), "2500000"),
    "itwinai": (EPOCHS, ("scale",), "6.5"),
    "itwinai's GPUs": (GPU_SAMPLES, ("scale",), "75.5"),
    "itwinai's profile": (PROFILE_TABLE, ("scale",), "0.625"),
}


def read(command, content, **options):
    Path("file.csv").write_bytes(content)
    result = run(*command, "file.csv", "--format=csv", **options)
    return result.stdout, result.stderr


@pytest.mark.parametrize("change", ANY_TABLE)
@pytest.mark.parametrize("table", TABLES)
def test_a_table(table, change):
    text, command, figure = TABLES[table]
    clean = read(command, text.encode())
    assert figure in clean[0] and read(command, ANY_TABLE[change](text)) == clean


@pytest.mark.parametrize("change", ANY_TEXT)
@pytest.mark.parametrize("text", ["\n".join([*dmon("DT"), ""]), tables()], ids=["dmon", "table"])
def test_a_log_in_columns(text, change):
    clean = read(("show", "counters"), text.encode())
    assert "gpu_utilization" in clean[0] and read(("show", "counters"), ANY_TEXT[change](text)) == clean


def test_a_typed_header_and_dates_with_dashes():
    typed = GPU_LOG.replace("timestamp, index, utilization.gpu", "Timestamp,Index,Utilization.GPU").replace("/", "-")
    assert read(("show", "system"), typed.encode()) == read(("show", "system"), GPU_LOG.encode())


@pytest.mark.parametrize(
    ("table", "old", "new", "status", "message"),
    [
        ("nvidia-smi", "2024/04/01", "01/04/2024", 2, "line 2 has a timestamp that is not like 2026/01/05"),
        ("nvidia-smi", ", 80.25 W", "", 0, "line 3 has the wrong number of fields"),
        ("nvidia-smi", "80.25 W", "0.08 kW", 0, "not a number in nvidia-smi's unit, first at line 3"),
        ("nvidia-smi", "80.25 W", "#REF!", 0, "not a number in nvidia-smi's unit, first at line 3"),
        ("ncu", ",%,85.25", "", 0, "first at line 3"),
        ("itwinai", "11.5", "soon", 0, "line 3"),
        ("itwinai's GPUs", "80.5", "#REF!", 0, "line 3"),
        ("itwinai's profile", "37.5", "#REF!", 0, "line 3"),
    ],
)
def test_a_wrong_row_is_named_by_its_line(table, old, new, status, message):
    text, command, _ = TABLES[table]
    assert message in read(command, text.replace(old, new).replace("\n", "\r\n").encode(), status=status)[1]


@pytest.mark.parametrize("change", ["mark", "crlf", "utf-16", "no last newline"])
@pytest.mark.parametrize("target", ["folded", "speedscope", "pyinstrument"])
def test_a_python_profile(target, change):
    (path,) = Path(unpack_seed(SEEDS / target / "1")).iterdir()
    clean = run("show", "functions", path).stdout
    path.write_bytes(ANY_TEXT[change](path.read_text()))
    assert clean and run("show", "functions", path).stdout == clean


CONFIGS = {
    "ours": '{\n "detailed": "5:8",\n "python_profiler": "pyinstrument",\n "tensors": {"save_interval": 7}\n}\n',
    "sagemaker": '{"ProfilingParameters": {\n "DetailedProfilingConfig": "{\'StartStep\': 5, \'NumSteps\': 3}"\n}}\n',
}


def plan_of(content, folder):
    Path("config.json").write_bytes(content)
    result = run("record", "-o", folder, "--config", "config.json", "--", "true")
    assert "config.json" not in result.stderr
    return [path.read_text() for path in Path(folder, "control").glob("plan-*")]


@pytest.mark.parametrize("change", sorted(ANY_TEXT.keys() - {"utf-16"}))
@pytest.mark.parametrize("config", CONFIGS)
def test_a_config(config, change):
    clean = plan_of(CONFIGS[config].encode(), "clean")
    assert '"end_step": 8' in clean[0] and plan_of(ANY_TEXT[change](CONFIGS[config]), "changed") == clean
