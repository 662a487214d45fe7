"""For jobs to import: breaks each of the agent's hooks in turn, and checks that training does not notice."""

import os

import stepscope
from stepscope.agent.core.guard import Guard


def train_with_each_fault(train, *files):
    """`train` returns its weights. Only hooks defined in those files of the agent are broken. Prints how many."""
    run, hooks, broken = Guard.run, {}, None
    endings = tuple(f"/{file}.py" for file in files)

    def fail(*_):
        raise RuntimeError("injected")

    def faulty_run(guard, part, function, *arguments):
        code = getattr(function, "__code__", None)
        if code is not None and code.co_filename.endswith(endings) and "removing" not in part:
            hooks[code] = None
        return run(guard, part, fail if code is not None and code is broken else function, *arguments)

    wanted = train()
    Guard.run = faulty_run
    try:
        with stepscope.record("faults/none"):
            assert train() == wanted
        for index, broken in enumerate(list(hooks)):
            with stepscope.record(f"faults/{index}") as folder:
                assert train() == wanted, broken
            assert not os.path.exists(folder + "/.no-hook-has-failed"), broken
    finally:
        Guard.run = run
    print("faults", len(hooks))
