"""itwinai's four reports, with its signatures and its numbers.

Each saves its plots in `plot_dir`, which must exist, and returns its table as text. If the experiment or the data is
missing, it logs a warning and returns None. A local store is read from `mlflow_client.tracking_uri`, and a server
through the client. `run_names` of None or [] means all runs.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from ._figures import Point, as_text, figure, read_points, save

if TYPE_CHECKING:
    from mlflow.tracking import MlflowClient

__all__ = ["communication_data_report", "computation_data_report", "epoch_time_report", "gpu_data_report"]


def epoch_time_report(
    plot_dir: Path | str,
    mlflow_client: MlflowClient,
    experiment_name: str,
    run_names: list[str] | None = None,
    plot_file_suffix: str = ".png",
) -> str | None:
    """The mean epoch time of each strategy and size. Plots it, and the speed-up."""
    points = read_points(mlflow_client, experiment_name, run_names, "avg_epoch_time")
    if not points:
        return None
    save(
        plot_dir,
        plot_file_suffix,
        absolute_epoch_time=figure(points, "avg_epoch_time", "Mean epoch time (s)"),
        relative_epoch_time_speedup=figure(points, "speedup", "Speed-up over the smallest size"),
    )
    return as_text(points, "global_world_size", avg_epoch_time=("avg_epoch_time", "{:.2f} s".format))


def gpu_data_report(
    plot_dir: Path | str,
    mlflow_client: MlflowClient,
    experiment_name: str,
    run_names: list[str] | None = None,
    plot_file_suffix: str = ".png",
    ray_footnote: str | None = None,
) -> str | None:
    """The energy of all the samples, and the utilisation. `ray_footnote` goes under the energy of Ray strategies."""
    points = read_points(mlflow_client, experiment_name, run_names, "total_energy_wh", "utilization")
    if not points:
        return None
    footnote = ray_footnote if any(point["strategy"].startswith("ray") for point in points) else None
    save(
        plot_dir,
        plot_file_suffix,
        gpu_energy_plot=figure(points, "total_energy_wh", "Energy of all samples (Wh)", footnote=footnote),
        utilization_plot=figure(points, "utilization", "GPU utilisation", scale=0.01),
    )
    return as_text(
        points,
        "global_world_size",
        total_energy_wh=("total_energy_wh", "{:.2f} Wh".format),
        utilization=("utilization", "{:.2f} %".format),
    )


def _every_combination(points: list[Point]) -> list[Point]:
    known = {(point["strategy"], point["workers"]): point for point in points}
    strategies, sizes = (sorted(set(values)) for values in zip(*known))
    return [known.get((name, size), {"strategy": name, "workers": size}) for name in strategies for size in sizes]


def _fractions_as_text(points: list[Point], column: str) -> str:
    return as_text(points, "num_gpus", computation_fraction=(column, lambda share: f"{share * 100:.2f} %"))


def computation_data_report(
    plot_dir: Path | str,
    mlflow_client: MlflowClient,
    experiment_name: str,
    run_names: list[str] | None = None,
    plot_file_suffix: str = ".png",
) -> str | None:
    """Computation as a share of all the time in the profile tables."""
    points = read_points(mlflow_client, experiment_name, run_names, "vs_other")
    if not points:
        return None
    save(plot_dir, plot_file_suffix, computation_vs_other_plot=figure(points, "vs_other", "Share of summed times"))
    return _fractions_as_text(sorted(_every_combination(points), key=lambda point: point["workers"]), "vs_other")


def communication_data_report(
    plot_dir: Path | str,
    mlflow_client: MlflowClient,
    experiment_name: str,
    run_names: list[str] | None,
    plot_file_suffix: str = ".png",
) -> str | None:
    """Computation as a share of computation and communication. Deprecated, as it is in itwinai."""
    message = "communication_data_report is deprecated: Please use `computation_data_report` instead."
    warnings.warn(message, DeprecationWarning, stacklevel=2)
    points = read_points(mlflow_client, experiment_name, run_names, "vs_communication")
    if not points:
        return None
    plot = figure(points, "vs_communication", "Share of summed times")
    save(plot_dir, plot_file_suffix, computation_vs_communication_plot=plot)
    return _fractions_as_text(_every_combination(points), "vs_communication")
