"""The wrappers around PyTorch's functions: the job cannot tell that they are there, and cannot leave them confused."""

import pytest
from support import record, sql

pytestmark = pytest.mark.torch


def test_recording_goes_on_wherever_a_hook_is_interrupted():
    # Python runs a signal's handler as a function starts or a call returns, which is where a profiler is called too.
    job = """
        import itertools, stepscope, sys, torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2))
        optimizer = torch.optim.SGD(model.parameters())
        loader = torch.utils.data.DataLoader([torch.ones(2)])
        agent = stepscope.step.__code__.co_filename.rpartition("/")[0]
        def step():
            model(next(iter(loader))).sum().backward()
            optimizer.step()
        def interrupt(frame, event, _):
            global left
            if frame.f_code.co_filename.startswith(agent) and event != "c_call":
                left -= 1
                if left == 0: raise KeyboardInterrupt
        for _ in range(10): step()
        for count in itertools.count(1):
            left = count
            try:
                sys.setprofile(interrupt)
                step()
            except KeyboardInterrupt:
                pass
            sys.setprofile(None)
            with stepscope.span("whole"): step()
            if left > 0: break
        print(count)
    """
    count = int(record(job).stdout)
    query = """select part.name, count(*) from spans whole join spans part on part.parent = whole.id
               where whole.name = 'whole' and part.role not in ('gc', 'profiler') group by 1"""
    names = "DataLoader.__iter__", "DataLoader.__next__", "Sequential", "backward", "SGD.step"
    assert count > 50
    assert dict(sql(query, "run", "--steps", "0:")) == dict.fromkeys(names, count)
