"""Builds scaling studies as itwinai leaves them, and unpacks those of the corpus."""

import json
import tarfile
from pathlib import Path

from support import corpus, run

START_MS = 1_760_000_000_000
PROFILE_HEADER = (
    "name,node_id,self_cuda_time_total,cuda_time_total,cuda_time_total_str,calls,strategy,num_gpus,global_rank"
)
FIGURES = {
    "absolute_epoch_time",
    "relative_epoch_time_speedup",
    "gpu_energy_plot",
    "utilization_plot",
    "computation_vs_other_plot",
    "computation_vs_communication_plot",
}


def scale(*arguments, **options):
    return json.loads(run("scale", *arguments, "--format", "json", **options).stdout)


def to_twelve_digits(study):
    """A number can differ in its last bit between stores, of which some hold it as text."""
    return json.loads(json.dumps(study), parse_float=lambda text: f"{float(text):.12g}")


def by_place(rows):
    return {(row["strategy"], row["workers"]): row for row in rows}


def has_note(study, *parts):
    return any(all(part in note for part in parts) for note in study["notes"])


def corpus_file(name):
    return corpus().parent / "scaling" / name


def unpack_corpus(folder):
    for name in ("file-store", "sqlite-store", "csv-folders"):
        with tarfile.open(corpus_file(f"{name}.tar.gz")) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    return folder


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def profile_table(rows, strategy="ddp", workers=1, rank=0):
    lines = (f'"{name}",-1,{time},{time},0us,1,{strategy},{workers},{rank}\n' for name, time in rows)
    return f"{PROFILE_HEADER}\n{''.join(lines)}"


class Store:
    """One experiment of an MLflow file store."""

    def __init__(self, root="mlruns", name="study", number=1):
        self.folder, self.number, self.count = Path(root, str(number)), number, 0
        meta = f"artifact_location: /gone\nexperiment_id: '{number}'\nlifecycle_stage: active\nname: {name}\n"
        write(self.folder / "meta.yaml", meta)

    def run(self, name, parent=None, params=None, metrics=None, profile=None):
        """A metric is a list of (seconds, value). Returns the run's folder."""
        self.count += 1
        folder = self.folder / f"{self.number:016x}{self.count:016x}"
        write(
            folder / "meta.yaml",
            f"artifact_uri: /gone/{folder.name}\nend_time: null\nexperiment_id: '{self.number}'\n"
            f"lifecycle_stage: active\nrun_id: '{folder.name}'\nstart_time: {START_MS + self.count}\nstatus: 3\n"
            "tags: []\nuser_id: someone\n",
        )
        for kind in ("artifacts", "metrics", "params"):
            (folder / kind).mkdir()
        write(folder / "tags/mlflow.runName", name)
        if parent:
            write(folder / "tags/mlflow.parentRunId", parent.name)
        for key, value in (params or {}).items():
            write(folder / "params" / key, str(value))
        for key, points in (metrics or {}).items():
            lines = (f"{START_MS + round(1000 * at)} {value} {step}\n" for step, (at, value) in enumerate(points))
            write(folder / "metrics" / key, "".join(lines))
        if profile:
            write(folder / "artifacts/torch_profiling_averages/torch_profiling_averages.csv", profile)
        return folder

    def job(self, workers, epochs, strategy="ddp", name=None, power=None, profile=None, **params):
        """Only rank 0 logs, as by default. Returns its folder."""
        metrics = {"epoch_time_s": [(sum(epochs[: i + 1]), time) for i, time in enumerate(epochs)]}
        params = {"strategy": strategy, "global_world_size": workers, "global_rank": 0, **params}
        parent = self.run(name or f"{strategy}-{workers}")
        return self.run("worker_0", parent, params, {**metrics, **({"gpu_power_W": power} if power else {})}, profile)


def epoch_files(times, folder="metrics", strategy="ddp", size="workers"):
    """`times` gives the epoch times at each size."""
    for count, epochs in times.items():
        rows = "".join(f"{i},{time},{strategy},{count}\n" for i, time in enumerate(epochs))
        write(f"{folder}/epoch-time/epochtime_{strategy}_{count}N.csv", f"epoch_id,time,name,{size}\n{rows}")
    return folder
