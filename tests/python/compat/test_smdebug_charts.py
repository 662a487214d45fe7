"""smdebug's charts, on a job whose true figures are known. test_browser.py draws them."""

import json
import re
from collections import Counter

import pytest
from notebooks import execute, figures_of, shown, text_of
from serving import HOSTILE
from support import corpus
from test_sagemaker import BASE, MINUTE, Timeline, record, system

IMPORTS = """
from stepscope.compat.smdebug.profiler import LocalAlgorithmMetricsReader, LocalSystemMetricsReader
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.heatmap import Heatmap
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.metrics_histogram import MetricsHistogram
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.step_histogram import StepHistogram
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.step_timeline_chart import StepTimelineChart
from stepscope.compat.smdebug.profiler.analysis.notebook_utils.timeline_charts import TimelineCharts
system, framework = LocalSystemMetricsReader("job"), LocalAlgorithmMetricsReader("job")
"""
SECOND = 10**6


def write_job(samples=20):
    """A sample each second from BASE on, in one file. cpu1 lacks its fourth; algo-2 has only the first ten."""
    lines = []
    for index in range(samples):
        lines.append(record(10 + index, 2 * index))
        lines.append(record(10.001 + index, 100, name="cpu1") if index != 3 else "")
        lines.append(record(10.004 + index, 100, name="gpu0", dimension="GPUUtilization").replace('"cpu"', '"gpu"'))
        received = record(10.005 + index, 1000 * index, name="ReceiveBytesPerSecond", dimension="Algorithm")
        lines.append(received.replace('"cpu"', '"network"'))
    system("".join(lines))
    system("".join(record(10.1 + index, 20, host="algo-2") for index in range(10)), host="algo-2")
    timeline = Timeline()
    for second, (mode, number) in enumerate([*(("TRAIN", number) for number in range(6)), ("EVAL", 0), ("EVAL", 1)]):
        start, track = second * SECOND + 200_000, f"Step:ModeKeys.{mode}"
        timeline.span(track, track, start, start + (700_000 if second == 0 else 100_000), pid=51, step_num=str(number))
        timeline.span("Forward", HOSTILE, start, start + 50_000, pid=51, step_num=str(number))
        timeline.span("DataLoaderIter", "DataLoaderIter::GetNext", start - 30_000, start, pid=51, worker_id=second % 2)
    timeline.write(end=8 * SECOND)


def scope():
    names = {}
    exec(IMPORTS, names)
    return names


def titled(tab):
    return {figure["title"]: figure for figure in tab["figures"]}


@pytest.mark.slow
def test_the_charts_show_all_the_data():
    write_job()
    cells = {
        "imports": IMPORTS,
        "histograms": 'MetricsHistogram(system).plot(select_dimensions=["GPU", "Algo"], select_events=["gpu", "Rec"])',
        "durations": "StepHistogram(framework).plot(show_workers=False)",
        "steps": "StepTimelineChart(framework, width=3)",
        "heatmap": 'Heatmap(system, select_dimensions=["CPU", "Algo"], select_events=["total"])',
        "lines": 'charts = TimelineCharts(system, framework, select_dimensions=["CPU"], select_events=["cpu"], x=5)',
        "sums": "charts.find_time_annotations([7, 3, 0])",
        "events": "charts.plot_detailed_profiler_data([1, 3])",
        "nothing": 'MetricsHistogram(system).plot(select_dimensions=["TPU"])',
        "growing": f"growing = MetricsHistogram(system)\ngrowing.plot(0, {BASE + 4 * SECOND}, ['GPU'], ['gpu0'])",
        "update": f"growing.update_data({BASE + 9 * SECOND})",
    }
    outputs = dict(zip(cells, execute(list(cells.values()))))

    def tabs(name):
        (frame,) = shown(outputs[name])
        return figures_of(frame)["tabs"]

    histograms = titled(tabs("histograms")[0])
    assert histograms["GPUUtilization-nodeid:algo-1_gpu0"]["counts"] == [0] * 49 + [20]
    received = histograms["Algorithm-nodeid:algo-1_ReceiveBytesPerSecond"]
    assert (sum(received["counts"]), max(received["counts"]), 50 * received["width"]) == (20, 1, 19000)

    counts = {title: sum(figure["counts"]) for title, figure in titled(tabs("durations")[0]).items()}
    assert counts == {"Forward": 8, "Step:ModeKeys.EVAL": 2, "Step:ModeKeys.TRAIN": 6}

    last, every = (tab["figures"][0]["stems"] for tab in tabs("steps"))
    assert [stem[:2] for stem in every] == [[0, 7 * 10**8], *([second * 10**9, 10**8] for second in range(1, 8))]
    assert last == every[-3:]

    rows = {row["label"]: row["values"] for row in tabs("heatmap")[0]["figures"][0]["rows"]}
    first = [6 if index == 3 else 50 + index for index in range(20)]
    assert rows["CPUUtilization_total_algo-1"] == first
    assert rows["CPUUtilization_total_algo-2"] == [20] * 10 + [None] * 10
    assert rows["CPUUtilization_total_node_total"] == [(value + 20) / 2 for value in first[:10]] + first[10:]
    assert rows["Algorithm_total_algo-1"] == pytest.approx([100 * index / 19 for index in range(20)], abs=0.05)

    last, whole = tabs("lines")
    assert titled(last)["CPUUtilization-nodeid:algo-1_cpu0"]["values"] == [30, 32, 34, 36, 38]
    assert titled(last)["CPUUtilization-nodeid:algo-2_cpu0"]["values"] == [None] * 5
    assert (last["indexes"], whole["indexes"]) == (list(range(15, 21)), list(range(21)))

    printed = text_of(outputs["sums"])
    assert f"Selected timerange: {MINUTE + 10.0} to {MINUTE + 17.0}" in printed
    sums = {key: float(ms) for ms, key in re.findall(r"Spent (\S+) ms \(cumulative time\) in (.*)", printed)}
    assert (sums["Step:ModeKeys.TRAIN_0"], sums["Step:ModeKeys.EVAL_0"]) == (700, 100)
    assert (sums[f"{HOSTILE}_0"], sums[f"{HOSTILE}_0 (EVAL)"], sums["DataLoaderIter::GetNext"]) == (50, 50, 210)
    assert "Step:ModeKeys.EVAL_1" not in sums

    loading, others = ({row["label"]: row["bars"] for row in one["rows"]} for one in tabs("events")[0]["figures"])
    assert loading["algo-1-51 worker 1"] == [[1_170_000_000, 1_200_000_000, "DataLoaderIter::GetNext"]]
    assert [name for _, _, name in others["algo-1-51 Forward"]] == [f"{HOSTILE}_1", f"{HOSTILE}_2"]

    assert tabs("nothing")[0]["figures"] == []
    assert sum(tabs("growing")[0]["figures"][0]["counts"]) == 9
    assert outputs["update"] == []


@pytest.mark.filterwarnings("ignore::stepscope.ReadWarning")
def test_outside_a_notebook_they_follow_a_job_from_before_its_first_file(capsys):
    names = scope()
    system_reader, framework = names["system"], names["framework"]
    charts, steps = names["TimelineCharts"](system_reader, framework), names["StepTimelineChart"](framework)
    histogram, durations = names["MetricsHistogram"](system_reader), names["StepHistogram"](framework)
    histogram.plot(show_workers=False)
    durations.plot()
    names["Heatmap"](system_reader)
    charts.find_time_annotations([0, 5])
    for samples in (1, 20):
        write_job(samples)
        for chart in (charts, steps, histogram, durations):
            chart.update_data(BASE + 60 * SECOND)
        assert len(charts.system_metrics["CPUUtilization-nodeid:algo-1"]["total"]) == samples
        assert len(histogram.system_metrics["CPUUtilization"]["cpu0"]) == samples + 10
    assert steps.steps_np[:, 2].tolist() == [0, 1, 2, 3, 4, 5, 0, 1]
    assert durations.step_metrics["Forward-nodeid:algo-1-51"].tolist() == [0.05] * 8
    for indexes in ([], [400, 440], [15, 440]):
        charts.plot_detailed_profiler_data(indexes)
    assert capsys.readouterr().out.splitlines() == [
        "There are no system samples to select from",
        "No selection made",
        "No sample is in that range: the indexes go from 0 to 19",
        f"Selected timerange: {MINUTE + 25.0} to {MINUTE + 29.0}",
    ]


@pytest.mark.filterwarnings("ignore::stepscope.ReadWarning")
@pytest.mark.parametrize("case", ["pt-cprofile", "pt-pyinstrument", "tf-steps", "sagemaker-system-excerpt"])
def test_each_total_is_the_mean_of_a_real_files_rows(case):
    folder, names = corpus().parent / "smdebug" / case, scope()
    reader = names["LocalSystemMetricsReader"](folder)
    framework = names["LocalAlgorithmMetricsReader"](folder)
    charts = names["TimelineCharts"](reader, framework)
    files = sorted(folder.glob("**/system/**/*.json"))
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    cores = [row for row in rows if row["Dimension"] == "CPUUtilization"]
    counts = Counter(row["Name"] for row in cores)
    total = charts.system_metrics["CPUUtilization-nodeid:algo-1"]["total"]
    assert len(total) == counts["cpu0"]
    assert total[:, 1].mean() == pytest.approx(sum(row["Value"] for row in cores) / len(cores))
    assert "total" not in charts.system_metrics["-nodeid:algo-1"]
    charts.find_time_annotations([0, len(total)])
    charts.plot_detailed_profiler_data([0, len(total)])
    names["Heatmap"](reader, select_dimensions=[".*"])
    names["StepTimelineChart"](framework)
    names["StepHistogram"](framework).plot(select_metrics=[".*"])
