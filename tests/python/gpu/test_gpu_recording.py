"""Jobs on the simulated machine. The usual step takes 5 + 8 + 1 ms to launch, and 30 + 65 + 5 ms on the GPU."""

import pytest
from simulation import simulate
from support import line_of, pick, report, show, sql, warnings_of

pytestmark = pytest.mark.torch


def loop(setup="model = place(Model())", batches="loader(60)", before="pass", after="synchronize()"):
    return f"""
{setup}
optimizer = globals().get("optimizer") or Optimizer(model)
for step, x in enumerate({batches}):
    {before}
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    {after}
"""


def judge(text, within=0.015, **options):
    """The report, once its budget has been held against the truth."""
    truths = simulate(text, **options)
    result = report("run")
    assert result["budget_basis"] == "device_events"
    for cause in {*result["budget"], *(cause for truth in truths for cause in truth["budget"])}:
        true = sum(truth["budget"].get(cause, 0) for truth in truths) / len(truths)
        assert result["budget"].get(cause, 0) == pytest.approx(true, abs=within), (cause, result["budget"], truths)
    return result


def assert_healthy(result):
    assert (result["verdict"], warnings_of(result)) == ("clear", []), result["blind_spots"]
    assert "launch_bound" not in pick(result["findings"], "rule")


def first_warning(result):
    return warnings_of(result)[0]["cause"]


def test_a_healthy_job_is_never_synchronized_and_has_its_memory_and_utilization_read():
    (truth,) = simulate(loop())
    assert truth["synchronizations"] == 60
    assert truth["budget"] == pytest.approx({"compute": 0.95, "optimizer": 0.05, "input": 0}, abs=0.002)
    assert_healthy(report("run"))
    peaks = pick(show("memory", "run"), "device", "peak_allocated_bytes", "peak_reserved_bytes", "capacity_bytes")
    assert peaks == [("gpu0", 60 << 30, 70 << 30, 80 << 30)]
    assert pick(show("memory", "run", "--by", "time"), "allocated_bytes") == [50 << 30] * 60
    assert show("captures", "run")[0]["peak_flops"] == pytest.approx(989e12, rel=0.01)
    load = sql("select device, p50 from system where metric = 'gpu_utilization' order by 1", "run")
    assert load == [("gpu0", 100), ("gpu1", 0), ("gpu2", 0), ("gpu3", 0)]


@pytest.mark.parametrize(("after", "share"), [("synchronize()", 0.4), ("pass", 0)])
def test_input_counts_only_while_the_gpu_waits_for_it(after, share):
    result = judge(loop(batches="loader(100, 66.7)", after=after))
    assert result["budget"].get("input", 0) == pytest.approx(share, abs=0.01)
    assert ("input" in pick(warnings_of(result), "cause")) == bool(share)


def finding_of(rule, *options):
    return next(finding for finding in report("run", *options)["findings"] if finding["rule"] == rule)


LEAKING = """
def report_loss():
    synchronize()  # the sync
torch.cuda.memory_stats_as_nested_dict = lambda _: {
    "allocated_bytes": {"all": {"current": step << 20, "peak": (step + 100) << 20}},
    "reserved_bytes": {"all": {"current": 1 << 30}},
}
model = place(Model())
"""


def test_the_line_that_syncs_and_a_gpus_growing_memory_are_found():
    result = judge(loop(LEAKING, after="report_loss(); cpu(50)"))
    finding = finding_of("host_sync")
    assert finding["severity"] == "warning"
    assert (finding["location"]["function"], finding["location"]["line"]) == ("report_loss", line_of("# the sync"))
    assert finding["speedup"] == pytest.approx(1 / (1 - result["budget"]["host"]), rel=0.02)
    assert pick(show("syncs", "run"), "calls", "function") == [(None, "report_loss")]
    findings = report("run", "--rule", "memory_growth.least_megabytes=30")["findings"]
    (growth,) = [found["evidence"] for found in findings if found["summary"].startswith("Device memory grows")]
    assert growth["bytes_per_step"] == pytest.approx(1 << 20, rel=0.05)
    assert growth["seconds_to_exhaustion"] == pytest.approx((80 << 30) / growth["bytes_per_s"], rel=0.01)


def test_utilization_shows_launching_that_events_hide():
    judge(loop("model = place(Model((33, 13), (66, 26)))\noptimizer = Optimizer(model, (1, 1))"))
    assert finding_of("launch_bound")["evidence"]["share"] == pytest.approx(0.6, abs=0.02)


DDP = "rank = join_ranks(10)\nmodel = replicate(Model(), 20)"
BY_HAND = "rank = join_ranks(20)\nmodel = place(Model(), rank)"


@pytest.mark.parametrize(
    ("setup", "after"), [(DDP, ""), (BY_HAND, "dist.all_reduce(place(torch.ones(99), rank)); ")], ids=["DDP", "by hand"]
)
def test_a_slow_rank_is_told_from_communication(setup, after):
    result = judge(loop(setup, before="cpu(80 * rank)  # dawdles", after=after + "synchronize()"), ranks=2)
    assert (result["budget"]["straggler"], result["budget"]["communication"]) == pytest.approx((0.2, 0.1), abs=0.01)
    (finding,) = [finding for finding in warnings_of(result) if finding["cause"] == "straggler"]
    assert (finding["rank"], finding["location"]["line"]) == (1, line_of("dawdles"))
    assert sql("select distinct count(*) from collectives where step > 0 group by rank, step", "run") == [(1,)]
