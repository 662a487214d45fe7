"""A real study, with one and two gloo ranks. Times vary with the load, so only their relations are checked."""

import sys

import preloaded
import pytest
from pytest import approx
from studies import has_note, scale
from support import ROOT, pick, run, show

pytestmark = pytest.mark.torch

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]

# One worker with no DDP, which stops in its fourth epoch.
PLAIN = """
    import itertools, sys, torch
    from torch.utils.data import DataLoader, TensorDataset

    loader = DataLoader(TensorDataset(torch.ones(int(sys.argv[1]), 8)), batch_size=128)
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for epoch in range(4):
        for (inputs,) in itertools.islice(loader, 2 if epoch == 3 else None):
            optimizer.zero_grad()
            model(inputs).sum().backward()
            optimizer.step()
"""


def mean_epoch(folder):
    rows = show("epochs", folder)
    return sum(max(row["duration_ns"] for row in rows if row["epoch"] == epoch) for epoch in range(3)) / 3e9


@pytest.mark.quiet
def test_strong_and_weak_studies():
    example = [ROOT / "examples/train_ddp.py", "--epochs", 3, "--samples", 2048]
    run(
        "record",
        "-o",
        "runs/two",
        "--",
        sys.executable,
        *TORCHRUN,
        "--nproc-per-node=2",
        *example,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    preloaded.record(PLAIN, 2048, folder="runs/one")
    preloaded.record(PLAIN, 1024, folder="half")

    study = scale("runs")
    one, two = study["points"]
    assert pick([one, two], "strategy", "workers", "epochs", "samples_per_epoch", "global_batch", "scaling") == [
        ("torch-ddp", 1, 3, 2048, 128, "strong"),
        ("torch-ddp", 2, 3, 2048, 256, "strong"),
    ]
    assert pick([one, two], "epoch_time_s") == [approx(mean_epoch("runs/one")), approx(mean_epoch("runs/two"))]
    assert two["speedup"] == approx(one["epoch_time_s"] / two["epoch_time_s"]) == 2 * two["efficiency"]
    assert two["samples_per_s"] == approx(256 / two["step_time_s"])
    assert one["computation_vs_communication"] == 1 > two["computation_vs_communication"] >= two["computation_fraction"]
    lost = dict(pick(study["losses"], "cause", "efficiency_lost"))
    assert lost["communication"] > 0 and sum(lost.values()) == approx(1 - two["efficiency"])
    assert two["energy_wh"] is None and has_note(study, "No GPU energy")
    assert has_note(study, "An epoch is left out for torch-ddp on 1")

    half, two = scale("half", "runs/two")["points"]
    assert two["scaling"] == "weak" and two["efficiency"] == approx(half["epoch_time_s"] / two["epoch_time_s"])
    assert pick(scale("runs/two", "--steps", "4:24")["points"], "epochs") == [2]
