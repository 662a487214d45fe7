"""Statistics of PandasFrame's frames. They are worked out in pandas, since the caller may have changed the frames."""

from __future__ import annotations

import enum
from typing import Any, Sequence

from ..._frames import numpy, pandas
from ..._source import logger
from ..._steps import NO_STEP, TRAINING_MODES, find_owners, find_steps


class StatsBy(enum.Enum):
    TRAINING_PHASE = "training_phase"
    FRAMEWORK_METRICS = "framework_metric"
    PROCESS = "process"


class Resource(enum.Enum):
    CPU = "cpu"
    GPU = "gpu"
    MEMORY = "memory"
    IO = "i/o"
    NETWORK = "network"


# A type has metrics in different units. It is measured by the first of these choices that the frame holds.
_MEASURES = {
    Resource.CPU: [("dimension", ["CPUUtilization"]), ("dimension", ["I/OWaitPercentage"])],
    Resource.GPU: [("dimension", ["GPUUtilization"]), ("dimension", ["GPUMemoryUtilization"])],
    Resource.MEMORY: [("system_metric", ["MemoryUsedPercent"])],
    Resource.IO: [
        ("system_metric", ["ReadThroughputInBytesPerSecond", "WriteThroughputInBytesPerSecond"]),
        ("system_metric", ["IOPS"]),
    ],
    Resource.NETWORK: [("dimension", ["Algorithm"]), ("dimension", ["Platform"])],
}
_FIGURES = ("mean", "min", "max", "p50", "p95", "p99")
_DEFAULT_RANGES = [(90, 100), (10, 90), (0, 10)]


def _describe(groups: Any, name_format: str) -> Any:
    figures = [groups.mean(), groups.min(), groups.max(), *(groups.quantile(q) for q in (0.5, 0.95, 0.99))]
    return (
        pandas.concat(figures, axis=1, keys=[name_format.format(name) for name in _FIGURES]).astype(float).reset_index()
    )


def _as_resources(given: Resource | Sequence[Resource] | None, default: list[Resource]) -> list[Resource] | None:
    resources = default if given is None else list(given) if isinstance(given, (list, tuple)) else [given]
    if all(isinstance(resource, Resource) for resource in resources):
        return [Resource(resource) for resource in resources]
    logger.warning("%r is not a Resource or a list of them", given)
    return None


def _as_interval_frame(rows: list[tuple[Any, Any, str]]) -> Any:
    return pandas.DataFrame(
        [row for row in rows if row[0] <= row[1]], columns=["start_time_us", "end_time_us", "phase"]
    )


class PandasFrameAnalysis:
    """Takes the system and framework frames of one PandasFrame, filtered or not, and changes neither.

    `framework_metrics_df` is a copy with `duration_us`, and with a step for each row that lies inside one.
    An argument of the wrong type is logged, and gives None or an empty frame.
    """

    def __init__(self, system_df: pandas.DataFrame, framework_df: pandas.DataFrame) -> None:
        self._steps = find_steps(framework_df)
        self._owners = find_owners(framework_df, self._steps)
        numbers = numpy.append(self._steps["step"].to_numpy(numpy.int64), NO_STEP)[self._owners]
        self.sys_metrics_df = system_df
        self.framework_metrics_df = framework_df.assign(
            step=numpy.where(self._owners < 0, framework_df["step"], numbers),
            duration_us=framework_df["end_time_us"] - framework_df["start_time_us"],
        )

    def get_job_statistics(self) -> dict[str, Any]:
        """Initialization, training loop and finalization, in microseconds and in percent of the job.

        The loop ends with the frame's last step, so validation that was filtered out counts as finalization. What the
        frames do not show is None.
        """
        system, events = self.sys_metrics_df, self.framework_metrics_df
        trained = events[events["framework_metric"].isin(TRAINING_MODES)]
        in_steps = events[events["step"] != NO_STEP]
        loop = [_moment(trained, "start_time", min), _moment(in_steps, "end_time", max)] if len(trained) else []
        sampled = [_moment(system, "timestamp", min), _moment(system, "timestamp", max)] if len(system) else []
        unknown = (None, None)
        start, end = (min(loop + sampled), max(loop + sampled)) if sampled else (unknown, unknown)
        loop_start, loop_end = loop or (unknown, unknown)
        statistics = {
            "start_time": start[1],
            "end_time": end[1],
            "job_duration": _length(start, end),
            "training_loop_start": loop_start[1],
            "training_loop_end": loop_end[1],
            "training_loop_duration": _length(loop_start, loop_end),
            "initialization": _length(start, loop_start),
            "finalization": _length(loop_end, end),
        }
        whole = statistics["job_duration"]
        for key in ("initialization", "training_loop_duration", "finalization"):
            part = statistics[key]
            statistics[key.replace("_duration", "") + "_%"] = 100 * part / whole if whole and part is not None else None
        return statistics

    def get_step_statistics(self, by: StatsBy = StatsBy.TRAINING_PHASE) -> pandas.DataFrame | None:
        """How long each mode, name or track takes in a step, from its first start to its last end on any worker."""
        if not isinstance(by, StatsBy):
            logger.warning("%r is not a StatsBy", by)
            return None
        if by is StatsBy.TRAINING_PHASE:
            spans = self._steps.rename(columns={"mode": by.value})
        else:
            events = self.framework_metrics_df.assign(owner=self._owners)
            groups = events[events["step"] != NO_STEP].groupby(["owner", "step", by.value], observed=True)
            spans = groups.agg({"start_time_us": "min", "end_time_us": "max"}).reset_index()
        durations = spans["end_time_us"] - spans["start_time_us"]
        return _describe(durations.groupby(spans[by.value], observed=True), "duration_{}_us")

    def get_training_phase_intervals(self, phase: str | list[str] | None = None) -> pandas.DataFrame | None:
        """The job's time, cut into the steps of those modes and what lies before, between and after them.

        With several modes, a run of steps of one mode is one row.
        """
        modes = [phase] if isinstance(phase, str) else phase
        if modes is not None and not isinstance(modes, list):
            logger.warning("%r is not the name of a step track, or a list of them", phase)
            return None
        steps = self._steps if modes is None else self._steps[self._steps["mode"].isin(modes)]
        if steps.empty:
            logger.warning("the framework frame has no steps%s", "" if modes is None else f" of {modes}")
            return None
        if steps["mode"].nunique() > 1:
            stretches = steps.groupby((steps["mode"] != steps["mode"].shift()).cumsum().to_numpy())
            steps = stretches.agg({"start_time_us": "min", "end_time_us": "max", "mode": "first"})
        spans = list(zip(steps["start_time_us"], steps["end_time_us"], steps["mode"]))
        samples = self.sys_metrics_df["timestamp_us"]
        rows = [(samples.min(), spans[0][0] - 1, f"Before {spans[0][2]}"), spans[0]]
        for before, span in zip(spans, spans[1:]):
            rows += [(before[1] + 1, span[0] - 1, "Between " + " and ".join(sorted([before[2], span[2]]))), span]
        return _as_interval_frame([*rows, (spans[-1][1] + 1, samples.max(), f"After {spans[-1][2]}")])

    def get_utilization_stats(
        self,
        resource: Resource | list[Resource] | None = None,
        by: StatsBy | None = None,
        phase: str | list[str] | None = None,
    ) -> pandas.DataFrame | None:
        """Each node's use of each resource, and with `by=StatsBy.TRAINING_PHASE` in each of those intervals.

        CPU, GPU and memory are in percent. I/O and network are bytes a second, in both directions together.
        """
        resources = _as_resources(resource, list(Resource))
        if by is not None and not isinstance(by, StatsBy):
            logger.warning("%r is not a StatsBy", by)
            return None
        if resources is None:
            return None
        samples, keys = self._samples(resources), ["Resource", "nodeID"]
        if by is StatsBy.TRAINING_PHASE:
            intervals = self.get_training_phase_intervals(phase)
            if intervals is None:
                return None
            places = intervals["start_time_us"].searchsorted(samples["timestamp_us"], "right") - 1
            samples["Training_phase"] = intervals["phase"].to_numpy()[places]
            keys.insert(1, "Training_phase")
        statistics = _describe(samples.groupby(keys, observed=True)["value"], "utilization_{}")
        order = {resource.value: place for place, resource in enumerate(resources)}
        return statistics.sort_values("Resource", key=lambda names: names.map(order), kind="stable", ignore_index=True)

    def get_device_usage_stats(
        self,
        device: Resource | list[Resource] | None = None,
        utilization_ranges: list[tuple[float, float]] | None = None,
    ) -> pandas.DataFrame:
        """How many samples lie in each range, with its ends. A sample counts in the first range that holds it."""
        resources = _as_resources(device, [Resource.CPU, Resource.GPU])
        ranges = _DEFAULT_RANGES if utilization_ranges is None else utilization_ranges
        if not (isinstance(ranges, list) and ranges and all(numpy.shape(ends) == (2,) for ends in ranges)):
            logger.warning("%r is not a list of ranges, each with a start and an end", ranges)
            return pandas.DataFrame()
        if resources is None:
            return pandas.DataFrame()
        samples, labels = self._samples(resources), sorted({tuple(ends) for ends in ranges})
        holds = [samples["value"].between(*ends).to_numpy() for ends in ranges]
        samples["range"] = numpy.select(holds, [labels.index(tuple(ends)) for ends in ranges], -1)
        counts = samples[samples["range"] >= 0].groupby(["Resource", "nodeID", "range"], observed=True).size()
        table = counts.unstack("range", fill_value=0).reset_index()
        names = ["type", "nodeID", *(labels[number] for number in table.columns[2:])]
        return table.set_axis(pandas.Index(names, name="ranges", tupleize_cols=False), axis=1)

    def _samples(self, resources: list[Resource]) -> Any:
        parts = [self._samples_of(resource) for resource in dict.fromkeys(resources)]
        empty = self.sys_metrics_df[:0][["timestamp_us", "nodeID", "value"]].assign(Resource="")
        return pandas.concat([part for part in parts if len(part)] or [empty], ignore_index=True)

    def _samples_of(self, resource: Resource) -> Any:
        rows = self.sys_metrics_df[self.sys_metrics_df["type"] == resource.value]
        choices = (rows[rows[column].isin(names)] for column, names in _MEASURES[resource])
        samples = next((choice for choice in choices if len(choice)), rows[:0])[["timestamp_us", "nodeID", "value"]]
        if resource in (Resource.IO, Resource.NETWORK):
            samples = samples.groupby(["timestamp_us", "nodeID"], as_index=False, observed=True).sum()
        return samples.assign(Resource=resource.value)


def _moment(frame: Any, column: str, choose: Any) -> tuple[Any, Any]:
    """The earliest or the latest time in a column, as a number and as text."""
    times = frame[column + "_us"].to_numpy()
    place = times.argmin() if choose is min else times.argmax()
    return times[place].item(), frame[column].iloc[place]


def _length(start: tuple[Any, Any], end: tuple[Any, Any]) -> Any:
    return None if start[0] is None or end[0] is None else end[0] - start[0]
