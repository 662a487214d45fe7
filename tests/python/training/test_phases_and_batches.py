"""Utilisation by phase, loader workers and time per batch."""

import preloaded
import pytest
from support import US, Trace, pick, show, sql

JOB = """
    import time, torch

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 24
        def __getitem__(self, index):
            time.sleep(0.02)
            return torch.ones(4)

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Slow(), batch_size=2, num_workers=2)
    time.sleep(0.4)
    for epoch in range(2):
        model.train()
        for batch in loader:
            model(batch).sum().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            for batch in torch.utils.data.DataLoader(Slow(), batch_size=8):
                model(batch)
    time.sleep(0.4)
"""


@pytest.mark.torch
@pytest.mark.quiet
def test_a_recorded_job():
    preloaded.record(JOB, interval_ms=50)
    whole_host = "metric = 'cpu_utilization' and device is null"
    phases = sql(f"select phase, samples from system_by_phase where {whole_host}", "run")
    assert [phase for phase, _ in phases] == ["initialization", "train", "eval", "finalization"]
    assert [(sum(count for _, count in phases),)] == sql(f"select samples from system where {whole_host}", "run")
    binned = sql(f"select phase, sum(samples) from utilization_by_phase where {whole_host} group by 1", "run")
    assert sorted(binned) == sorted(phases)
    in_eval = "exists (select 1 from steps where mode = 'eval' and time_ns - start_ns between 0 and duration_ns - 1)"
    assert sql(f"select count(*) from counters where {whole_host} and {in_eval}", "run") == [(dict(phases)["eval"],)]

    workers = show("input", "run", "--by", "worker")
    assert pick(workers, "batches") == [6] * 4
    for worker in workers:
        assert worker["startup_ns"] > 0
        assert 40_000 * US <= worker["p50_ns"] <= worker["max_ns"] <= worker["busy_ns"]
        assert worker["blocked_ns"] > worker["cpu_ns"]

    batches = show("input", "run", "--by", "batch")
    assert pick(batches, "mode", "samples") == ([("train", 2)] * 12 + [("eval", 8)] * 3) * 2
    assert [row["step"] for row in batches if row["mode"] == "train"] == list(range(24))
    assert [row["batch"] for row in batches if row["period_ns"] is None] == [11, 14, 26, 29]


def test_a_slow_batch_is_an_outlier():
    trace, at = Trace(), 0
    for step, wait in enumerate([10, 10, 300, 10, 10]):
        trace.step(step, at, at + wait + 90).fetch(at, at + wait)
        at += wait + 90
    rows = show("input", trace.write(), "--by", "batch")
    assert pick(rows, "step", "wait_ns", "period_ns", "outlier") == [
        (0, 10 * US, 100 * US, False),
        (1, 10 * US, 100 * US, False),
        (2, 300 * US, 390 * US, True),
        (3, 10 * US, 100 * US, False),
        (4, 10 * US, None, None),
    ]
    assert show("input", "trace.json", "--by", "batch", "--steps", "2:3") == rows[2:3]
    assert show("input", "trace.json", "--by", "worker") == []
