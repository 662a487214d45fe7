"""The PyTorch jobs of test_tensors_pytorch.py. One process runs them all, and tells what each should have saved."""

import contextlib
import json
import os
import pickle
import random
import time
import weakref
from pathlib import Path

import stepscope
import torch
from stepscope.agent.frameworks.pytorch.arrays import TorchArrays
from stepscope.agent.tensors.native_api import RELU, TANH
from stepscope.compat.smdebug import pytorch as smd
from tensor_checks import assert_same_figures
from torch import nn
from torch.nn import functional

DTYPES = "float16 bfloat16 float32 float64 int32 int64 uint8 bool complex128"
UNREADABLE_BY_SMDEBUG = "int8 int16 complex64"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.norm, self.relu = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True)
        self.drop, self.fc2 = nn.Dropout(0.2), nn.Linear(8, 3)

    def forward(self, x):
        return self.fc2(self.drop(self.relu(self.norm(self.fc1(x)))))


def start():
    torch.manual_seed(0)
    model = Net()
    return model, torch.optim.SGD(model.parameters(), lr=0.1)


def batch():
    return torch.randn(16, 6), torch.randint(3, (16,))


def train(model, optimizer, steps, criterion=functional.cross_entropy, before=lambda step: None):
    losses = []
    for step in range(steps):
        before(step)
        x, y = batch()
        loss = criterion(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def validate(model, criterion):
    model.eval()
    with torch.no_grad():
        losses = [criterion(model(x), y).item() for x, y in (batch(), batch())]
    model.train()
    return losses


def state_of(model):
    return [each.tolist() for each in model.state_dict().values()], torch.get_rng_state().tolist(), random.getstate()


def plain():
    states = []
    for recording in (contextlib.nullcontext(), stepscope.record("plain", tensors=True)):
        (model, optimizer), criterion = start(), nn.CrossEntropyLoss()
        weight = model.fc1.weight.tolist()
        with recording:
            losses, held_out = train(model, optimizer, 51, criterion), validate(model, criterion)
            gradient = model.fc2.weight.grad.tolist()
            losses += train(model, optimizer, 2, criterion)
            pickle.dumps(model)
        states.append(state_of(model))
    assert states[0] == states[1]
    return {"losses": losses, "held_out": held_out, "weight": weight, "gradient": gradient}


def functions():
    model, optimizer = start()
    with stepscope.record("functions", tensors=True):
        losses = train(model, optimizer, 12)
        held_out = validate(model, functional.cross_entropy)
        validate(model, lambda scores, y: functional.cross_entropy(scores, y, reduction="sum"))
        for reduction in ("mean", "sum"):
            validate(model, nn.CrossEntropyLoss(reduction=reduction))
    return {"losses": losses, "held_out": held_out}


def accumulating():
    model, optimizer = start()
    with stepscope.record("accumulating", tensors={"save_interval": 1}):
        for _ in range(2):
            optimizer.zero_grad()
            parts = [(model(batch()[0]) ** 2).mean() / 4 for _ in range(4)]
            for part in parts:
                part.backward()
            optimizer.step()
    return {"loss": sum(parts).item(), "norm": model.fc1.weight.grad.norm().item()}


def scaled():
    (model, optimizer), scaler, told = start(), torch.amp.GradScaler("cpu", init_scale=2.0**19), []
    with stepscope.record("scaled", tensors={"save_interval": 1}):
        for _ in range(8):
            x, y = batch()
            with torch.autocast("cpu", torch.float16):
                loss = (model(x).float() - y[:, None]).square().mean()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            is_finite = all(each.grad.isfinite().all() for each in model.parameters())
            told.append([loss.item(), model.fc2.weight.grad.norm().item() if is_finite else None])
    return told


def spoilt():
    for name in ("spoilt", "overwritten"):
        model, optimizer = start()

        def spoil(step, model=model):
            model.norm.eps = float("nan") if step == 33 else 1e-5

        model.relu.inplace = name == "overwritten"
        with stepscope.record(name, tensors=True):
            train(model, optimizer, 40, before=spoil)


def careless():
    """Validates with gradients and in training mode: before any training, between micro-batches, and at the end."""
    (model, optimizer), criterion, batches, losses = start(), nn.CrossEntropyLoss(), [], []

    def look(passes, has_loss=True):
        for _ in range(passes):
            x, y = batch()
            batches.append(weakref.ref(x))
            criterion(100 * model(x), y) if has_loss else model(x)
        assert sum(each() is not None for each in batches) <= 2  # the step's first input, and the latest graph

    with stepscope.record("careless", tensors=True):
        for passes in (20, 0, 1):
            parts = []
            for _ in range(2):
                look(passes)
                x, y = batch()
                parts.append(criterion(model(x), y))
                (parts[-1] / 2).backward()
            optimizer.step()
            losses.append(sum(parts).item() / 2)
        both = [criterion(model(x), y) for x, y in (batch(), batch())]
        sum(both).backward()
        optimizer.step()
        look(20, has_loss=False)
        look(3)
    return [*losses, both[0].item()]


def explained():
    """Takes gradients of the input in eval mode, as an attack or a saliency map does. Trains in eval mode too."""
    (model, optimizer), criterion, losses = start(), nn.CrossEntropyLoss(), []

    def explain(score):
        model.eval()
        for x, y in (batch(), batch()):
            score(100 * model(x.requires_grad_()), y).backward()
        model.train()

    with stepscope.record("explained", tensors={"save_interval": 1}):
        for score in (criterion, criterion, lambda scores, y: scores.max()):
            explain(score)
            losses += train(model, optimizer, 1, criterion)
        explain(criterion)
        validate(model, criterion)
        losses += train(model.eval(), optimizer, 2, criterion)
        explain(lambda scores, y: scores.max())
    return losses


def divided():
    told = {}
    for reduction in ("sum", "mean"):
        counts = iter([16, 16, 16, 0, 16, 16, 16])

        def criterion(scores, y, counts=counts, reduction=reduction):
            count = torch.tensor(next(counts))
            return functional.cross_entropy(scores, y, reduction=reduction) * count / count

        with stepscope.record("divided-" + reduction, tensors=True):
            told[reduction] = train(*start(), 7, criterion)[:3]
    return told


def closures():
    torch.manual_seed(0)
    model, x, losses = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1)), torch.randn(16, 1), []
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        total = 0
        for half in x.chunk(2):
            loss = (model(half) - half.sin()).square().mean()
            loss.backward()
            total += loss.item()
        return total

    with stepscope.record("closures", tensors=True):
        losses += [optimizer.step(closure) for _ in range(3)]
    return losses


def differentiated():
    (model, optimizer), losses = start(), []
    with stepscope.record("differentiated", tensors=True):
        for _ in range(3):
            x = batch()[0].requires_grad_()
            torch.autograd.grad(model(x).sum(), x)
            losses.append(model(x).square().mean())
            for weight, gradient in zip(model.parameters(), torch.autograd.grad(losses[-1], list(model.parameters()))):
                weight.grad = gradient
            optimizer.step()
    return [loss.item() for loss in losses]


def adversaries():
    torch.manual_seed(0)
    maker, critic = (nn.Sequential(nn.Linear(4, size), nn.Tanh()) for size in (4, 1))
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (critic, maker)]
    with stepscope.record("adversaries", tensors={"save_interval": 1}):
        for _ in range(4):
            critic.zero_grad()
            critic(maker(torch.randn(5, 4)).detach()).mean().backward()
            norm = critic[0].weight.grad.norm().item()
            optimizers[0].step()
            maker.zero_grad()
            critic(maker(torch.randn(5, 4))).square().mean().backward()
            optimizers[1].step()
    return norm


def compiled():
    outcomes = []
    for recording in (contextlib.nullcontext(), stepscope.record("compiled", tensors={"save_interval": 2})):
        torch._dynamo.reset()
        (model, optimizer), graphs = start(), []

        def backend(graph, inputs, graphs=graphs):
            graphs.append(len(graph.graph.nodes))
            return graph.forward

        with recording:
            train(torch.compile(model, backend=backend, fullgraph=True), optimizer, 4)
        outcomes.append((graphs, state_of(model)))
    assert outcomes[0] == outcomes[1]

    model, optimizer = start()
    forward = torch.compile(lambda x, y: functional.cross_entropy(model(x), y), backend="eager", fullgraph=True)
    with stepscope.record("hidden", tensors={"save_interval": 2}):
        for _ in range(3):
            forward(*batch()).backward()
            optimizer.step()


def configured():
    config = {
        "LocalPath": "ignored",
        "HookParameters": {"save_interval": "4", "eval.save_interval": "1"},
        "CollectionConfigurations": [
            {"CollectionName": "weights", "CollectionParameters": {"start_step": "1"}},
            {"CollectionName": "gradients", "CollectionParameters": {"reductions": "abs_max,l2_norm,std"}},
            {"CollectionName": "relus", "CollectionParameters": {"include_regex": "relu_output", "save_steps": "1,3"}},
        ],
    }
    as_on_windows = json.dumps({**config, "LocalPath": "hooked"}, indent=2).replace("\n", "\r\n")
    Path("debughookconfig.json").write_bytes(as_on_windows.encode("utf-8-sig"))
    told = {}
    for way in ("configured", "hooked"):
        (model, optimizer), criterion = start(), nn.CrossEntropyLoss()
        with contextlib.ExitStack() as stack:
            if way == "hooked":
                hook = smd.get_hook("debughookconfig.json", create_if_not_exists=True)
                stack.callback(hook.close)
                hook.register_module(model)
                hook.register_loss(criterion)
                hook.set_mode(smd.modes.TRAIN)
            else:
                stack.enter_context(stepscope.record(way, config="debughookconfig.json"))
            told["losses"] = train(model, optimizer, 8, criterion)
            told["weight"] = model.fc1.weight.tolist()
            train(model, optimizer, 1, criterion)
            told["gradient"] = model.fc2.weight.grad.tolist()
            if way == "hooked":
                hook.set_mode(smd.modes.EVAL)
            told["held_out"] = validate(model, criterion)
    return told


def by_hand():
    model, optimizer = start()
    hook = smd.Hook("by-hand", export_tensorboard=True, save_config=smd.SaveConfig(save_steps=[1]), save_all=True)
    hook.register_module(model)
    hook.save_scalar("early", 0.25)
    train(model, optimizer, 3)
    hook.save_scalar("rate", torch.tensor(0.5))
    strided = torch.tensor([[0, 3], [1, 100], [2, 5]]).T
    for dtype in DTYPES.split():
        hook.save_tensor(dtype, strided.to(getattr(torch, dtype)), "types")
    for dtype in UNREADABLE_BY_SMDEBUG.split():
        hook.save_tensor("unreadable " + dtype, strided.to(getattr(torch, dtype)))
    hook.save_tensor('numpy "é"', strided.numpy())
    hook.record_trace_events(time.time(), training_phase="Data", op_name="download", duration=0.25)
    hook.close()
    assert smd.get_hook() is None and "wrapper" not in nn.Module.__call__.__code__.co_name


def reloaded():
    model, optimizer = start()
    Path("live.json").write_text("{}")
    with stepscope.record("reloaded", config="live.json"):
        train(model, optimizer, 2)
        Path("live.json").write_text('{"tensors": {"save_interval": 1, "collections": ["biases"]}}')
        deadline = time.monotonic() + 60
        while not os.path.exists("reloaded/tensorboard") and time.monotonic() < deadline:
            train(model, optimizer, 1, before=lambda step: time.sleep(0.05))


def limited():
    torch.manual_seed(0)
    model = nn.Linear(6, 10_000)
    with stepscope.record("limited", tensors={"save_interval": 1, "save_raw_tensor": True}, max_disk="8M"):
        train(model, torch.optim.SGD(model.parameters(), lr=0.1), 20)


def odd_tensors():
    torch.manual_seed(0)
    layers = nn.Embedding(50, 8, sparse=True), nn.Flatten(), nn.LazyLinear(3)
    model = nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with stepscope.record("odd", tensors={"save_interval": 1, "save_all": True}):
        for _ in range(2):
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(torch.randint(50, (4, 2))).float().square().mean()
            loss.backward()
            optimizer.step()
        torch.vmap(model[2])(torch.randn(2, 1, 16))
        with torch.inference_mode():
            model.eval()(torch.randint(50, (0, 2)))


def one_of_two_ranks(rank):
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/rendezvous", rank=rank, world_size=2)
    model, optimizer = start()
    train(nn.parallel.DistributedDataParallel(model), optimizer, 3)


def ranks():
    for workers in ("all", "one"):
        Path("rendezvous").unlink(missing_ok=True)
        with stepscope.record(workers, tensors={"include_workers": workers, "save_raw_tensor": True}):
            torch.multiprocessing.start_processes(one_of_two_ranks, nprocs=2, start_method="fork")


def operators():
    class AsOnADevice(TorchArrays):
        def is_on_host(self, x):
            return False

    assert_same_figures(AsOnADevice(torch), torch.from_numpy, cases=24)

    # A meta tensor has no values, so anything that would wait for one raises.
    arrays, x = AsOnADevice(torch), torch.empty(4, 3, 5, 5, dtype=torch.bfloat16, device="meta")
    taken = [arrays.summary(x), arrays.classes(x, 1), arrays.change(arrays.sample(x), arrays.sample(x), x.numel())]
    taken += [arrays.activity(x, kind, 1) for kind in (RELU, TANH)]
    taken += [arrays.reduction(x, name) for name in ("abs_max", "std", "prod", "l1_norm", "l2_norm")]
    assert all(each.is_meta for each in taken)


def run_all():
    torch.set_num_threads(1)
    # Forking comes first, while autograd has no threads.
    jobs = ranks, plain, functions, accumulating, scaled, spoilt, adversaries, configured, by_hand, reloaded, limited
    others = careless, explained, divided, closures, differentiated, odd_tensors, operators, compiled
    print(json.dumps({job.__name__: job() for job in (*jobs, *others)}))
