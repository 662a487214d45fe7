"""For random jobs, each cause is within 3 points of the simulator's truth, or the report names what it did not see."""

import os
import random

import pytest
from simulation import simulate
from support import report

pytestmark = pytest.mark.torch

JOBS = int(os.environ.get("STEPSCOPE_TEST_GPU_JOBS", "30"))
TOLERANCE = 0.03
# The blind spots that can excuse an error, by how they begin.
EXCUSES = ("The GPU works between the phases", "The GPU's utilisation shows work")

JOB = """
rank = join_ranks({reduce}) if {ranks} > 1 else {device}
def pause():
    if step % {pause_period} == 0:
        {pause}
model = Model({forward}, {backward}, pause, {pause_at})
model = replicate(model, {reduce}) if {ranks} > 1 else place(model, rank)
optimizer = Optimizer(model, {update})
for step, x in enumerate(loader(80, {load} + {slower} * rank)):
    x = upload(x, {copy}, {is_async})
    launch(*{augment})
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    launch(*{average})
    if step % {read_period} == 0:
        synchronize()
    cpu({log})
"""


def random_job(chance):
    def ms(low, high, share=1):
        return round(low * (high / low) ** chance.random(), 2) if chance.random() < share else 0

    def between_phases():
        return (0.5, ms(2, 40)) if chance.random() < 0.25 else (0, 0)

    ranks = chance.choice([1, 1, 1, 2])
    pause = chance.choice(["pass", f"collect_garbage({ms(10, 200)})", f"compile_for({ms(50, 1000)}, 'size')"])
    return ranks, JOB.format(
        ranks=ranks,
        device=chance.randrange(4),
        reduce=ms(2, 80),
        slower=ms(5, 80, 0.5) if ranks > 1 else 0,
        pause=pause,
        pause_period=chance.choice([1, 7, 20]),
        pause_at=chance.choice([0, 0.25, 0.5, 0.9]),
        forward=(ms(3, 30), ms(10, 80)),
        backward=(ms(5, 50), ms(20, 160)),
        update=(ms(0.5, 10), ms(1, 30)),
        load=ms(0.1, 150),
        copy=ms(0.2, 30, 0.7),
        is_async=chance.random() < 0.4,
        augment=between_phases(),
        average=between_phases(),
        read_period=chance.choice([1, 1, 3, 10, 1000]),
        log=ms(1, 60, 0.5),
    )


@pytest.mark.parametrize("seed", range(JOBS))
def test_the_budget_is_true_or_says_what_it_missed(seed):
    ranks, text = random_job(random.Random(seed))
    truths = [truth["budget"] for truth in simulate(text, ranks)]
    result = report("run")
    causes = {*result["budget"], *(cause for truth in truths for cause in truth)}
    errors = {cause: result["budget"].get(cause, 0) - sum(t.get(cause, 0) for t in truths) / ranks for cause in causes}
    # A blind spot excuses no more than its own share.
    unseen = sum(spot["share"] for spot in result["blind_spots"] if spot["what"].startswith(EXCUSES))
    assert max(map(abs, errors.values())) <= TOLERANCE + unseen, (errors, unseen, text)
