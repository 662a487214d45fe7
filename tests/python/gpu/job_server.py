"""Imports PyTorch once, and forks for each rank of each job. Each line of input is a job, answered by its status."""

import gc
import json
import multiprocessing
import os
import runpy
import sys
import time
import traceback
from pathlib import Path

import simulated_torch
import simulator
import stepscope
import torch._dynamo
import torch.testing._internal.distributed.fake_pg  # noqa: F401
from simulator import machine
from stepscope.agent import marks
from stepscope.agent.frameworks.pytorch import hooks  # noqa: F401

AHEAD_NS = 10**15
RECORD_SAMPLE, MAIN_THREAD = 9, 1


def take_over_sampling(recorder):
    """The agent's own sampler goes by the real CPU's clock."""
    recorder.sampler.stop()
    recorder.sampler.begin_training = lambda: None

    def on_sample(frame, state):
        stack = recorder.sampler.stacks.number(frame)
        recorder.library.write(RECORD_SAMPLE, [MAIN_THREAD, stack, simulator.SAMPLE_PERIOD // 1000, state])

    return on_sample


def run_rank(job, rank, clocks, meet):
    os.chdir(job["folder"])
    os.environ.update(job["environment"])
    output = os.open(f"output-{rank}.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    machine.rank, machine.ranks = rank, job["ranks"]
    if job["ranks"] > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(job["ranks"]), MASTER_PORT="1", CUDA_VISIBLE_DEVICES=str(rank))
        machine.meet = meet
    machine.set_clocks(*clocks)
    simulated_torch.install()
    sys.path.insert(0, job["folder"])
    with stepscope.record("run", interval_ms=200, **job["options"]):
        machine.start(take_over_sampling(marks.attached.wake()))
        names = {**vars(simulator), **vars(simulated_torch)}
        runpy.run_path(os.path.abspath("train.py"), {key: names[key] for key in names if key[0] != "_"})
        machine.block_until(max(end for _, end, _ in machine.work[machine.device]))
        synchronizations = machine.synchronizations
    assert machine.synchronizations == synchronizations
    facts = {"budget": machine.truth(), "synchronizations": synchronizations, "contexts": sorted(machine.contexts)}
    Path(f"truth-{rank}.json").write_text(json.dumps(facts))


def run_job(job):
    clocks = time.monotonic_ns() + AHEAD_NS, time.time_ns() + AHEAD_NS
    arrivals, barrier = multiprocessing.RawArray("q", job["ranks"]), multiprocessing.Barrier(job["ranks"])

    def meet(arrival):
        arrivals[machine.rank] = arrival
        barrier.wait()
        last = max(arrivals)
        barrier.wait()
        return last

    children = []
    for rank in range(job["ranks"]):
        children.append(os.fork())
        if children[-1] == 0:
            status = 0
            try:
                run_rank(job, rank, clocks, meet)
            except BaseException:
                traceback.print_exc()
                barrier.abort()
                status = 1
            sys.stdout.flush()
            os._exit(status)
    return [os.waitpid(child, 0)[1] for child in children]


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]
    gc.freeze()
    for line in sys.stdin:
        print(json.dumps(run_job(json.loads(line))), flush=True)
