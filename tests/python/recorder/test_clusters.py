"""Ranks, shared folders and restarts, under each launcher's environment."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from live import wait_until
from stand_ins import with_nvml
from support import BUILD, EXECUTABLE, pick, record, report, run, script, show, sql

TRAINER = BUILD / "tests" / "c" / "marked_trainer"
STEP = "import stepscope\nwith stepscope.step(): pass"


def tf_config(kind, index):
    cluster = {"chief": ["a:1"], "worker": ["b:1"], "ps": ["c:1"]}
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


def slurm(rank, job="77", step="0"):
    return {"SLURM_JOB_ID": job, "SLURM_STEP_ID": step, "SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 2}


BATCH_SCRIPT = {"SLURM_JOB_ID": "77", "SLURM_PROCID": 0, "SLURM_NTASKS": 8}

# The environment of each of two ranks.
LAUNCHERS = {
    "torchrun under srun": lambda n: {**slurm(0), "RANK": n, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "MASTER_PORT": 1},
    "deepspeed": lambda n: {"RANK": n, "WORLD_SIZE": 2, "LOCAL_RANK": n, "LOCAL_SIZE": 2},
    "lightning": lambda n: {"LOCAL_RANK": n, "NODE_RANK": 0, "WORLD_SIZE": 2},
    "lightning on two nodes": lambda n: {"LOCAL_RANK": 0, "NODE_RANK": n, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1},
    "horovod": lambda n: {"HOROVOD_RANK": n, "HOROVOD_SIZE": 2},
    # mpirun reaches other nodes through srun, so only their ranks are in a step.
    "open mpi in slurm": lambda n: {
        **(slurm(0) if n else BATCH_SCRIPT),
        **{"OMPI_COMM_WORLD_RANK": n, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_RANK": n},
    },
    "mpich in pbs": lambda n: {"PBS_JOBID": "12[3].server", "PMI_RANK": n, "PMI_SIZE": 2},
    "mvapich": lambda n: {"MV2_COMM_WORLD_RANK": n, "MV2_COMM_WORLD_SIZE": 2},
    "pals": lambda n: {"PALS_RANKID": n, "PMI_SIZE": 2, "PALS_APID": "a"},
    "jsrun in lsf": lambda n: {"LSB_JOBID": 5, "JSM_NAMESPACE_RANK": n, "JSM_NAMESPACE_SIZE": 2},
    "tf_config": lambda n: {"TF_CONFIG": tf_config("worker" if n else "chief", 0)},
    "srun": slurm,
    "sagemaker": lambda n: {"SM_HOSTS": '["algo-1", "algo-2"]', "SM_CURRENT_HOST": f"algo-{n + 1}"},
}


def texts(variables):
    return {name: str(value) for name, value in variables.items()}


def manifests(folder="run"):
    found = [json.loads(path.read_text()) for path in Path(folder).glob("processes/*.json")]
    return sorted((each["rank"], each.get("world_size")) for each in found if each["role"] == "rank")


def together(environments, *command, options=("-o", "run")):
    arguments = [EXECUTABLE, "record", *options, "--interval-ms", "40", "--", *map(str, command)]
    jobs = [subprocess.Popen(arguments, env={**os.environ, **texts(each)}) for each in environments]
    return [job.wait(60) for job in jobs]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_recorder_for_each_rank_in_python_or_c(launcher):
    record(STEP, env=texts(LAUNCHERS[launcher](1)))
    run("record", "-o", "run", "--", TRAINER, env=texts(LAUNCHERS[launcher](0)))
    assert manifests() == [(0, 2), (1, 2)]
    assert sql("select rank, count(*) from steps group by 1", "run") == [(0, 50), (1, 1)]


@pytest.mark.parametrize(
    "variables",
    [BATCH_SCRIPT, {"TF_CONFIG": tf_config("ps", 0)}, {"TF_CONFIG": '{"cluster": ['}, {"RANK": "x", "WORLD_SIZE": 4}],
)
def test_what_names_no_rank_leaves_one_process(variables):
    record(STEP, env=texts(variables))
    assert manifests() == [(0, None)]


@pytest.mark.quiet
def test_recorders_that_start_at_once_share_a_folder_and_one_samples_the_host():
    ranks = [
        {**slurm(rank), "SLURM_STEP_NUM_TASKS": 6, **with_nvml(CUDA_VISIBLE_DEVICES=rank % 2)} for rank in range(6)
    ]
    # None leaves before all have come.
    job = "touch $SLURM_PROCID.here; until [ $(ls *.here | wc -l) = 6 ]; do sleep 0.1; done; sleep 0.5"
    assert together(ranks, "sh", "-c", job, options=()) == [0] * 6
    (folder,) = Path("stepscope-runs").glob("[!.]*")

    def devices(metric):
        return sorted(row["device"] or "" for row in show("system", folder) if row["metric"] == metric)

    assert devices("memory_used") == [""]
    assert devices("gpu_utilization") == ["gpu0", "gpu1"]
    assert devices("job_processes") == [f"rank{rank}" for rank in range(6)]


def test_recorders_that_end_together_give_one_verdict(capfd):
    # All the jobs end when this end of the pipe is closed.
    os.mkfifo("gate")
    gate = os.open("gate", os.O_RDWR)
    command = [EXECUTABLE, "record", "-o", "run", "--", "sh", "-c", "exec <gate; touch $RANK.here; cat"]
    ranks = [{**os.environ, "RANK": str(rank), "WORLD_SIZE": "8"} for rank in range(8)]
    jobs = [subprocess.Popen(command, env=env) for env in ranks]
    try:
        wait_until(lambda: len(list(Path().glob("*.here"))) == 8)
    finally:
        os.close(gate)
    assert ([job.wait(60) for job in jobs], capfd.readouterr().err.count("Recorded in")) == ([0] * 8, 1)


def test_a_recorder_that_was_killed_does_not_hold_up_the_verdict():
    run("record", "-o", "run", "--", "sh", "-c", "kill -9 $PPID", env=texts(slurm(0)), status=-9)
    assert "Recorded in" in record(STEP, env=texts(slurm(1))).stderr


def test_live_rules_see_every_rank():
    job = """
        import os, stepscope, time
        os.environ.update(RANK="39", WORLD_SIZE="40")
        for _ in range(3):
            with stepscope.step(): pass
        time.sleep(60)
    """
    options = ("--stall-seconds", 0.5, "--action", "hang=stop")
    result = run("record", "-o", "run", *options, "--", sys.executable, script(job), status=128 + signal.SIGTERM)
    assert "action taken for hang: stop" in result.stderr


@pytest.mark.quiet
def test_gpus_that_each_rank_knows_as_its_first_are_told_apart():
    job = "touch $SLURM_PROCID.here; until [ $(ls *.here | wc -l) = 2 ]; do sleep 0.1; done; sleep 0.5"
    together([{**slurm(rank), **with_nvml(FAKE_NVML_FIRST=rank)} for rank in range(2)], "sh", "-c", job)
    found = dict(sql("select device, mean from system where metric = 'gpu_utilization'", "run"))
    assert found in ({"gpu0": 40, "GPU-1000aaaa": 41}, {"gpu0": 41, "GPU-0000aaaa": 40})


def test_two_jobs_that_start_at_once_in_one_folder_stay_apart():
    job = "import os, stepscope\nfor _ in range(int(os.environ['SLURM_JOB_ID'])):\n    with stepscope.step(): pass"
    together([slurm(rank, job=number) for rank in range(2) for number in (3, 5)], sys.executable, script(job))
    counts = [sql("select rank, count(*) from steps group by 1", folder) for folder in ("run", "run-2")]
    assert sorted(counts) == [[(0, 3), (1, 3)], [(0, 5), (1, 5)]]


def test_a_recorder_for_each_node_joins_by_its_launchers_options():
    launch = 'RANK=$1 WORLD_SIZE=2 exec "$2" "$3"'
    for port in (1, 2):
        for node in (0, 1):
            options = [node, sys.executable, script(STEP), "--node-rank", node, f"--master-port={port}"]
            run("record", "-o", "run", "--", "sh", "-c", launch, "sh", *options)
    assert manifests("run") == manifests("run-2") == [(0, 2), (1, 2)]


FAILS_ONCE = """
    import os, stepscope
    for _ in range(3):
        with stepscope.step(): pass
    if not int(os.environ.get("SLURM_RESTART_COUNT", os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))):
        raise OSError("the node fell over")
"""


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("options", [("-o", "run"), ()])
def test_a_requeued_job_goes_on_in_its_folder(ranks, options):
    def attempt(step, **more):
        environments = (
            [{**slurm(rank, step=step), **more} for rank in range(2)] if ranks == 2 else [BATCH_SCRIPT | more]
        )
        return together(environments, sys.executable, script(FAILS_ONCE), options=options)

    assert attempt(0) == [1] * ranks
    assert report(".")["job"]["ending"]["exception"] == "OSError"
    assert attempt(1, SLURM_RESTART_COUNT=1) == [0] * ranks
    captures = sql("select rank, capture, steps, ending from captures where rank is not null", ".")
    assert captures == [row for rank in range(ranks) for row in [(rank, 0, 3, "exception"), (rank, 1, 3, None)]]
    job = report(".")["job"]
    assert (job["status"], job["ending"]["kind"], job["steps"]) == ("finished", "finished", 6)


def test_another_program_of_a_requeued_job_is_another_run():
    record(STEP, env=texts(BATCH_SCRIPT))
    other = script(STEP, "evaluate.py")
    run("record", "-o", "run", "--", sys.executable, other, env=texts(BATCH_SCRIPT | {"SLURM_RESTART_COUNT": 1}))
    assert pick(show("runs", "."), "run") == ["run", "run-2"]


@pytest.mark.torch
@pytest.mark.quiet
def test_torchruns_restarts_are_captures_and_its_failure_names_the_rank():
    job = FAILS_ONCE.replace('raise OSError("the node', 'assert os.environ["RANK"] == "0", ("the node')
    job = job.replace("    if not int", "    import time; time.sleep(1)\n    if not int")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1", "--master-addr=127.0.0.1"]
    endpoint = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run("record", "-o", "run", "--", sys.executable, *launcher, *endpoint, script(job))
    assert sql("select capture, ending from captures where rank = 1", "run") == [(0, "exception"), (1, None)]
    assert (report("run")["job"]["status"], report("run")["job"]["ranks"]) == ("finished", 2)
    crash = script("import os\nif os.environ['RANK'] == '1': os.kill(os.getpid(), 9)")
    run("record", "-o", "crash", "--", sys.executable, *launcher, *endpoint, crash, status=1)
    assert report("crash")["job"]["ending"]["message"] == "rank 1 was killed by SIGKILL"
