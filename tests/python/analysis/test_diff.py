"""`stepscope diff`, and Markdown. tests/c/test_uncertainty.c has the rates of false alarms."""

import json
import random
from pathlib import Path

import preloaded
import pytest
from markdown_it import MarkdownIt
from support import US, Trace, corpus, pick, run


def diff(*arguments, **options):
    return json.loads(run("diff", *arguments, "--format", "json", **options).stdout)


def trace_of(path, lengths, kernel="gemm", rank=None):
    """Each step fetches for 1 ms, and spends the rest in one operator, half of which a kernel fills."""
    trace, at = Trace(rank=rank, pid=100 + (rank or 0)), 0
    for number, length in enumerate(lengths):
        trace.step(number, at, at + length).fetch(at, at + 1000).op("aten::mm", at + 1000, at + length)
        trace.work(kernel, (at + 1000, at + 1010), at + 1010, at + 1010 + length // 2)
        at += length
    return trace.write(path)


def noisy(mean, count, seed):
    generator = random.Random(seed)
    return [round(generator.gauss(mean, mean / 20)) for _ in range(count)]


def test_times_are_per_step_without_the_warm_up():
    result = diff(trace_of("a.json", [90_000] + [10_000] * 9), trace_of("b.json", [12_000] * 20, kernel="other"))
    assert (result["verdict"], result["per"], result["change"]) == ("slower", "step", pytest.approx(0.2))
    assert result["change_range"][0] < 0.2 < result["change_range"][1]
    sides = pick([result["before"], result["after"]], "steps", "steps_left_out", "step_ns")
    assert sides == [(9, 1, pytest.approx(10_000 * US)), (20, 0, pytest.approx(12_000 * US))]
    assert sum(pick(result["budget"], "change_ns")) == pytest.approx(2000 * US)
    assert pick(result["ops"], "name", "change_ns", "before_calls", "after_calls")[0] == ("aten::mm", 2000 * US, 1, 1)
    assert pick(result["kernels"], "name", "before_ns", "after_ns") == [("other", 0, 6000 * US), ("gemm", 5000 * US, 0)]


def test_swapping_the_runs_gives_the_reciprocal():
    paths = trace_of("a.json", noisy(10_000, 50, 1)), trace_of("b.json", noisy(13_000, 80, 2))
    there, back = diff(*paths), diff(*reversed(paths))
    assert (there["verdict"], back["verdict"]) == ("slower", "faster")
    assert [1 / (1 + end) - 1 for end in reversed(there["change_range"])] == pytest.approx(back["change_range"])


def test_a_drift_is_noise_unless_both_runs_share_it():
    ramp = [length + 300 * step for step, length in enumerate(noisy(5000, 100, 3))]
    before = trace_of("a.json", ramp)
    assert diff(before, trace_of("b.json", [length + 4000 for length in ramp]))["verdict"] == "slower"
    backwards = trace_of("c.json", [length + 4000 for length in reversed(ramp)])
    assert run("diff", before, backwards).stdout.startswith("The steps vary too much")


def test_ranks_are_averaged_step_by_step():
    for rank in (0, 1):
        trace_of(f"a/{rank}.json", [9000, 11_000] * 5 if rank else [11_000, 9000] * 5, rank=rank)
    result = diff("a", trace_of("b.json", [10_500] * 10))
    assert (result["verdict"], result["before"]["ranks"], result["before"]["steps"]) == ("slower", 2, 10)
    assert "different numbers of ranks" in result["warnings"][0]


@pytest.mark.parametrize(
    ("after", "limit", "status"),
    [(13_000, "10", 1), (13_000, "10%", 1), (13_000, "50", 0), (10_000, "0", 0), (7000, "10", 0)],
)
def test_the_gate(after, limit, status):
    paths = trace_of("a.json", noisy(10_000, 60, 1)), trace_of("b.json", noisy(after, 60, 2))
    assert run("diff", *paths, "--fail-if-slower", limit, status=status).stdout


def test_too_few_steps_say_so_and_pass_no_gate_unseen():
    one, few = trace_of("a.json", [10_000]), trace_of("b.json", [9000, 14_000, 11_000])
    result = diff(one, few)
    assert (result["verdict"], result["change_range"]) == ("too_few_steps", None)
    assert "at least two steps" in run("diff", one, few, "--fail-if-slower", 5, status=2).stderr
    result = run("diff", trace_of("c.json", [8000, 12_000, 10_000]), few, "--fail-if-slower", 5)
    assert "Too few steps" in result.stdout and "may be noise" in result.stderr


def test_with_no_steps_totals_are_compared():
    result = diff(Trace().op("aten::mm", 0, 1000).write("a.json"), Trace().op("aten::mm", 0, 3000).write("b.json"))
    assert (result["verdict"], result["per"], result["change"]) == ("too_few_steps", "run", None)
    assert pick(result["ops"], "name", "change_ns") == [("aten::mm", 2000 * US)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.json"], "give two paths"),
        (["a.json", "missing"], "missing: No such file"),
        (["a.json", "b.json", "--fail-if-slower", "-3"], "takes a percentage"),
        (["a.json", "b.json", "--fail-if-slower", "much"], "takes a percentage"),
        (["a.json", "b.json", "-o", "a.json"], "one of the inputs"),
    ],
)
def test_wrong_usage(arguments, message):
    trace_of("a.json", [10_000] * 3), trace_of("b.json", [10_000] * 3)
    assert message in run("diff", *arguments, status=2).stderr


def test_a_real_gpu_pair():
    result = diff(corpus("v100-resnet-workers0"), corpus("v100-resnet-workers4"))
    assert (result["verdict"], result["budget"][0]["cause"]) == ("faster", "input")
    assert "device_allocated" in pick(result["memory"], "name")


TRAINING = """
    import sys, time, torch
    batch, steps, save_every = map(int, sys.argv[1:])
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    class Slow:
        def __reduce__(self):
            time.sleep(0.2)
            return int, ()

    for step in range(1, steps + 1):
        model(torch.ones(batch, 4)).sum().backward()
        time.sleep(0.01)
        optimizer.step()
        if step % save_every == 0:
            torch.save(Slow(), "model.pt")
"""


@pytest.mark.torch
@pytest.mark.quiet
def test_recordings_are_compared_per_sample_with_the_checkpoints_that_recur():
    preloaded.record(TRAINING, 8, 30, 30, folder="once")
    preloaded.record(TRAINING, 128, 41, 10, folder="often")
    result = diff("once", "often")
    assert (result["per"], result["verdict"], result["after"]["samples_per_step"]) == ("sample", "faster", 128)
    [saving] = [row for row in result["budget"] if row["cause"] == "checkpoint"]
    assert saving["before_ns"] == 0 and saving["after_ns"] * 128 >= 0.2e9 / 10
    assert sum(pick(result["budget"], "after_ns")) == pytest.approx(result["after"]["time_ns"])
    assert "job_memory" in pick(result["memory"], "name")


HOSTILE = "<b>x</b>|**y** [z](u) `c` \\| @ann #12 _i_ &lt;\n# h"


def rendered_text(markdown):
    """Fails on any markup within a line but bold."""
    inline = [token for token in MarkdownIt("commonmark").enable("table").parse(markdown) if token.type == "inline"]
    assert {child.type for token in inline for child in token.children} <= {
        "text",
        "softbreak",
        "strong_open",
        "strong_close",
    }
    return ["".join(child.content for child in token.children) for token in inline]


def test_names_stay_text_in_markdown():
    paths = trace_of("a.json", [10_000] * 6, kernel=HOSTILE), trace_of("b.json", [12_000] * 6, kernel=HOSTILE)
    cells = rendered_text(run("diff", *paths, "--format", "markdown").stdout)
    assert cells[0].startswith("Slower: 1.20x")
    assert HOSTILE.replace("\n", "\\x0a").replace("@", "@\u200b").replace("#1", "#\u200b1") in cells


def test_a_report_in_markdown():
    trace = Trace()
    for step in range(6):
        trace.step(step, step * 10_000, (step + 1) * 10_000).fetch(step * 10_000, step * 10_000 + 7000)
        trace.op("aten::mm", step * 10_000 + 7000, (step + 1) * 10_000)
    Path("*[a](b)*.json").write_text(trace.text()[:-20])
    lines = rendered_text(run("report", "*[a](b)*.json", "--format", "markdown").stdout)
    assert "70.0%" in lines and "Rule: input_bound" in lines
    assert any(line.startswith("Warning: *[a](b)*.json ends") for line in lines)
