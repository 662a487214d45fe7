"""Times `stepscope scale` beside itwinai's four reports, and on studies of up to 10,000 runs."""

from __future__ import annotations

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Callable

from reading import CORPUS, ROOT, STEPSCOPE, Case

STORES = CORPUS / "scaling"
EXPERIMENT, RUNS, JOBS = "scaling-study", 57, 12
ROUNDS, PEER_ROUNDS, TARGET = 6, 2, 50
COPIES = (2, 18, 176)  # of the experiment

# It must give all four tables, and stepscope's epoch times. It prints its own time, without starting and importing.
ITWINAI = """
import json, sys, time
from itwinai.scalability_report import reports
from mlflow.tracking import MlflowClient
uri, plots, experiment, epoch_times = sys.argv[1:]
start = time.perf_counter()
names = ["epoch_time_report", "gpu_data_report", "computation_data_report", "communication_data_report"]
tables = [getattr(reports, name)(plots, MlflowClient(uri), experiment, None) for name in names]
elapsed = time.perf_counter() - start
assert all(tables) and [row.split()[2] for row in tables[0].splitlines()[1:]] == json.loads(epoch_times), tables
print(elapsed)
"""


def unpack(folder: Path) -> Path:
    """Returns the experiment's folder. Its artifacts get their new place, without which itwinai finds none."""
    for name in ("file-store", "sqlite-store"):
        with tarfile.open(STORES / f"{name}.tar.gz") as archive:
            archive.extractall(folder)
    root = folder / "file-store" / "mlruns"
    for meta in root.glob("*/*/meta.yaml"):
        meta.write_text(meta.read_text().replace("file:///scratch/study/mlruns", root.as_uri()))
    return next(meta.parent for meta in root.glob("*/meta.yaml") if f"name: {EXPERIMENT}\n" in meta.read_text())


def beside_itwinai(dev_home: Path, store: Path, plots: Path) -> None:
    command: list[object] = [STEPSCOPE, "scale", store, "--experiment", EXPERIMENT]
    output = subprocess.check_output([*map(str, command), "--format", "json"], stderr=subprocess.DEVNULL)
    times = json.dumps([f"{point['epoch_time_s']:.2f}" for point in json.loads(output)["points"]])
    plots.mkdir()
    peer = Case([dev_home / "itwinai/bin/python", "-c", ITWINAI, store.as_uri(), plots, EXPERIMENT, times], True)
    tables, figures = Case(command), Case([*command, "--plot-dir", plots])
    for turn in range(ROUNDS):
        for case in (tables, figures, peer) if turn < PEER_ROUNDS else (tables,):
            case.run()
    print(f"| {RUNS} runs in a file store | Time | Against itwinai |\n|---|--:|--:|")
    print(f"| itwinai's four reports | {peer.time:.1f} s | |")
    print(f"| `stepscope scale` | {1000 * tables.time:.1f} ms | {peer.time / tables.time:.0f}x (target {TARGET}x) |")
    print(f"| with `--plot-dir` | {figures.time:.1f} s | {peer.time / figures.time:.1f}x |")


def grow_file_store(experiment: Path, target: Path, copies: int) -> int:
    target.mkdir()
    shutil.copy(experiment / "meta.yaml", target)
    for copy in range(copies):
        for run in experiment.glob("*/meta.yaml"):
            folder = target / f"{copy:04x}{run.parent.name[4:]}"
            shutil.copytree(run.parent, folder, copy_function=os.link)
            for path in (folder / "meta.yaml", folder / "tags/mlflow.parentRunId"):
                if path.exists():
                    text = re.sub(r"\b[0-9a-f]{4}(?=[0-9a-f]{28}\b)", f"{copy:04x}", path.read_text())
                    path.unlink()
                    path.write_text(text)
    return copies * JOBS


def grow_database(source: Path, target: Path, copies: int) -> int:
    shutil.copy(source, target)
    database = sqlite3.connect(target)
    chosen = "select run_uuid from runs join experiments e using (experiment_id) where e.name = ?"
    database.execute(f"create temporary table chosen as {chosen}", [EXPERIMENT])
    renamed = "printf('%04x', :copy) || substr({}, 5)".format
    for table in ("runs", "params", "tags", "metrics", "latest_metrics"):
        columns = [row[1] for row in database.execute(f"pragma table_info({table})")]
        changed = {"run_uuid": renamed("run_uuid")}
        if table == "tags":
            changed["value"] = f"iif(key = 'mlflow.parentRunId', {renamed('value')}, value)"
        values = ", ".join(changed.get(column, column) for column in columns)
        insert = f"insert or ignore into {table} select {values} from {table} where run_uuid in chosen"
        database.executemany(insert, [{"copy": copy} for copy in range(1, copies)])
    database.commit()
    database.close()
    return copies * JOBS


def grow_recordings(source: Path, target: Path, copies: int) -> int:
    for number in range(copies * RUNS):
        shutil.copytree(source, target / str(number))
    return copies * RUNS


def as_it_grows(title: str, grow: Callable[[Path, Path, int], int], source: Path, folder: Path) -> None:
    """`grow` returns the number of jobs, all of which must be found."""
    cells = []
    for copies in COPIES:
        target = folder / f"{grow.__name__}-{copies}"
        runs, jobs = copies * RUNS, grow(source, target, copies)
        case = Case([STEPSCOPE, "scale", target, *(["--experiment", EXPERIMENT] if grow != grow_recordings else [])])
        output = subprocess.check_output([*map(str, case.command), "--format", "json"], stderr=subprocess.DEVNULL)
        assert len(json.loads(output)["jobs"]) == jobs
        for _ in range(3):
            case.run()
        cells.append(f"{case.time:.2f} s, {1e6 * case.time / runs:.0f} us a run")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MPLBACKEND="agg", STEPSCOPE_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        experiment = unpack(folder)
        beside_itwinai(Path(sys.argv[1]), experiment.parent, folder / "plots")
        print(f"\n| Source | {' | '.join(f'{copies * RUNS:,} runs' for copies in COPIES)} |\n|---|--:|--:|--:|")
        as_it_grows("file store", grow_file_store, experiment, folder)
        as_it_grows("SQLite store", grow_database, folder / "sqlite-store/mlflow.db", folder)
        as_it_grows("run folders", grow_recordings, ROOT / "tests/data/first-format", folder)


if __name__ == "__main__":
    main()
