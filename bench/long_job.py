"""A job of very many tiny steps, to be run under `stepscope record`: long_job.py STEPS.

A framework would take hours over ten million steps, so this loop brackets its own phases, with the calls that the
agent's hooks make. It waits for its data, and validates after each epoch.
"""

import sys

import stepscope
from _stepscope_agent.core import native

EPOCH_STEPS, VALIDATION_BATCHES, BATCH_SIZE = 10_000, 20, 32

library = native.Native()
begin, end = library.begin, library.end

# The first mark opens the log, in which the labels are defined.
with stepscope.span("set-up"):
    START = library.define(native.LABEL, [native.INPUT_START], "loader", '{"num_workers":0}')
    FETCH = library.define(native.LABEL, [native.INPUT], "loader", '{"num_workers":0}')
    FORWARD = library.define(native.LABEL, [native.FORWARD], "Net")
    HELD_OUT = library.define(native.LABEL, [native.HELD_OUT], "Net")
    BACKWARD = library.define(native.LABEL, [native.BACKWARD], "backward")
    UPDATE = library.define(native.LABEL, [native.UPDATE], "SGD")


def phase(label: int, work: int, samples: int = 0) -> None:
    begin(label)
    sum(range(work))
    end(label, samples, 0)


def train(steps: int) -> None:
    for first in range(0, steps, EPOCH_STEPS):
        phase(START, 1)
        for _ in range(min(EPOCH_STEPS, steps - first)):
            with stepscope.step():
                phase(FETCH, 150, BATCH_SIZE)
                phase(FORWARD, 10, BATCH_SIZE)
                phase(BACKWARD, 20)
                phase(UPDATE, 1)
        for _ in range(VALIDATION_BATCHES):
            phase(FETCH, 150, BATCH_SIZE)
            phase(HELD_OUT, 10, BATCH_SIZE)


if __name__ == "__main__":
    train(int(sys.argv[1]))
