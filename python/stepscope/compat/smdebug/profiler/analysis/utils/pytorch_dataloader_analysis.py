"""The slow calls of a PyTorch DataLoader."""

from __future__ import annotations

from typing import Any, Sequence

from ..._frames import pandas
from ...utils import TIME_FORMAT
from ..notebook_utils.timeline_charts import TimelineCharts
from .profiler_data_to_pandas import PandasFrame

_ITERATORS = ("_MultiProcessingDataLoaderIter.__init__", "_SingleProcessDataLoaderIter.__init__")
_SPAN_COLUMNS = ["start_time", "end_time", "duration_us", "worker_id"]


def _outliers(rows: Any, what: str, measure: str, unit: str, columns: list[str]) -> Any:
    values = rows[measure].dropna()
    if values.empty:
        print(f"The run shows no {what}.")
        return None
    median = values.median()
    slow = rows[(rows[measure] >= 2 * median) & (rows[measure] > 0)]
    print(
        f"{len(values)} {what}: median {median:.10g} {unit}, maximum {values.max():.10g} {unit}; "
        f"{len(slow) or 'none'} took at least twice the median."
    )
    return slow[columns].sort_values(measure, ascending=False, kind="stable", ignore_index=True) if len(slow) else None


class PT_dataloader_analysis:
    """Each analysis prints a summary. It returns the outliers, longest first, or None if there are none."""

    def __init__(self, pandas_frame: PandasFrame) -> None:
        self.pd_data_frame = pandas_frame
        rows = pandas_frame.get_all_dataloader_metrics(["DataLoaderIter", "DataLoaderWorker"])
        self.dataIter_metric, self.initialize_metric, self.dataWorker_metric = (
            rows[rows["framework_metric"].str.contains(name) | rows["process"].str.contains(name)]
            for name in ("DataLoaderIter::GetNext", "DataLoaderIterInitialize", "DataLoaderWorker")
        )

    def analyze_dataloaderIter_initialization(self) -> None:
        """Prints each kind of iterator with its settings, and how long it took to make."""
        known = self.initialize_metric[self.initialize_metric["framework_metric"].isin(_ITERATORS)]
        if known.empty:
            print("The run shows no DataLoader iterator being created.")
        for (name, workers, pins), rows in known.groupby(["framework_metric", "num_workers", "pin_memory"]):
            settings = f"num_workers={workers if workers >= 0 else 'NA'}, pin_memory={pins}"
            _outliers(rows, f"calls of {name} with {settings}", "duration_us", "us", _SPAN_COLUMNS)

    def analyze_dataloaderWorkers(self) -> pandas.DataFrame | None:
        """How long each worker lived."""
        return _outliers(self.dataWorker_metric, "loader workers", "duration_us", "us", _SPAN_COLUMNS)

    def analyze_dataloader_getnext(self) -> pandas.DataFrame | None:
        """How long each request for a batch took."""
        return _outliers(self.dataIter_metric, "GetNext calls", "duration_us", "us", _SPAN_COLUMNS)

    def analyze_batchtime(self) -> pandas.DataFrame | None:
        """The time from each request for a batch to the next one of its process."""
        rows = self.dataIter_metric.sort_values("start_time_us", kind="stable")
        rows = rows.assign(start_time=pandas.to_datetime(rows["start_time"], format=TIME_FORMAT))
        previous = rows.groupby(["node_id", "pid"])["start_time"].shift()
        rows = rows.assign(
            previous_batch_start=previous, BatchTime_in_seconds=(rows["start_time"] - previous).dt.total_seconds()
        )
        columns = ["previous_batch_start", "start_time", "BatchTime_in_seconds", "worker_id"]
        return _outliers(rows, "times between two requests for a batch", "BatchTime_in_seconds", "s", columns)

    def plot_the_window(
        self,
        start_timestamp: float,
        end_timestamp: float,
        select_events: Sequence[str] = (".*",),
        select_dimensions: Sequence[str] = (".*",),
    ) -> TimelineCharts:
        """The TimelineCharts of a window, in microseconds since 1970."""
        return TimelineCharts(
            self.pd_data_frame.system_metrics_reader,
            self.pd_data_frame.framework_metrics_reader,
            starttime=start_timestamp,
            endtime=end_timestamp,
            select_events=list(select_events),
            select_dimensions=list(select_dimensions),
        )
