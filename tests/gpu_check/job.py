"""One small training job, with a switch for each thing that recording has to get right on a GPU."""

import contextlib
import dataclasses
import gc
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

GRAPH_WARMUP_STEPS = 3


@dataclasses.dataclass(frozen=True)
class Job:
    batch: int = 4096
    features: int = 64
    width: int = 2048
    depth: int = 8
    gpu: int = 0  # never made the current one
    load_s: float = 0
    read_every: int = 1  # steps between two reads of the loss
    pinned: bool = False
    mixed: bool = False
    compiler: str = ""  # a back end of torch.compile
    recompiles: int = 0
    collects: bool = False
    works_between: bool = False
    checkpoints: bool = False
    own_stream: bool = False
    graphed: bool = False
    parallel: bool = False

    @property
    def gpus_needed(self):
        return 2 if self.gpu or self.parallel else int(self.pinned or self.own_stream or self.graphed)

    def shrunk(self):
        """For a CPU, where only the check itself is tried."""
        sizes = {"batch": 8, "features": 8, "width": 8, "depth": 2}
        return dataclasses.replace(self, **sizes, load_s=0, compiler=self.compiler and "eager", recompiles=0)


class Model(nn.Module):
    def __init__(self, job):
        super().__init__()
        self.collects, self.checkpoints = job.collects, job.checkpoints
        self.variant = "0"  # the compiler guards on it
        self.first = nn.Linear(job.features, job.width)
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(job.width, job.width), nn.GELU()) for _ in range(job.depth))

    def forward(self, x):
        x = self.first(x) * len(self.variant)
        if self.collects:
            gc.collect()
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpoints else layer(x)
        return x


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, job):
        batch = torch.randn(job.batch, job.features)
        self.batch, self.load_s = batch.pin_memory() if job.pinned else batch, job.load_s

    def __iter__(self):
        while True:
            if self.load_s:
                time.sleep(self.load_s)
            yield self.batch


def _capture(learn, example):
    """Returns a function that replays `learn` on another batch."""
    static, side, graph = example.clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(GRAPH_WARMUP_STEPS):
            learn(static)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        loss = learn(static)

    def replay(x):
        static.copy_(x)
        graph.replay()
        return loss

    return replay


def train(job, has_gpu):
    """Yields each step's loss, as a tensor."""
    torch.manual_seed(0)
    device = torch.device("cuda", job.gpu) if has_gpu else torch.device("cpu")
    plain = Model(job).to(device)
    model = nn.DataParallel(plain, [0, 1]) if job.parallel else plain
    model = torch.compile(model, backend=job.compiler) if job.compiler else model
    optimizer, batches = torch.optim.SGD(plain.parameters(), lr=0.01), Batches(job)
    scratch = torch.ones(job.batch, job.width, device=device)

    def learn(x):
        optimizer.zero_grad()
        with torch.autocast(device.type) if job.mixed else contextlib.nullcontext():
            loss = model(x).float().square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = _capture(learn, batches.batch.to(device)) if job.graphed else learn
    stream = torch.cuda.Stream() if job.own_stream else None
    if stream is not None:
        stream.wait_stream(torch.cuda.current_stream())
    for step, x in enumerate(torch.utils.data.DataLoader(batches, None)):
        plain.variant = "0" * (1 + min(step // 10, job.recompiles))
        with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
            loss = run(x.to(device, non_blocking=job.pinned))
            for _ in range(job.depth if job.works_between else 0):
                scratch @ plain.layers[0][0].weight.detach()
            if (step + 1) % job.read_every == 0:
                loss.item()
        yield loss
