"""Windows under the trainers, which number their own steps and accumulate gradients."""

import preloaded
from support import pick, show, sql

JOB = """
import lightning, stepscope, torch, transformers
from torch.utils.data import DataLoader

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)
    def training_step(self, batch, _): return self.layer(batch).square().mean()
    def validation_step(self, batch, _): self.layer(batch)
    def configure_optimizers(self): return torch.optim.AdamW(self.parameters())

class Model(torch.nn.Linear):
    def forward(self, x, labels): return {"loss": (super().forward(x) - labels).square().mean()}

def with_lightning():
    model = Module()
    trainer = lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, accelerator="cpu", barebones=True)
    trainer.fit(model, DataLoader(torch.randn(40, 8), batch_size=4), DataLoader(torch.randn(8, 8), batch_size=4))
    return model

def with_transformers():
    model, rows = Model(8, 8), [{"x": row, "labels": row} for row in torch.randn(40, 8)]
    settings = transformers.TrainingArguments(
        "out", per_device_train_batch_size=4, gradient_accumulation_steps=2, num_train_epochs=2, eval_strategy="epoch",
        report_to=[], use_cpu=True)
    transformers.Trainer(model, settings, train_dataset=rows, eval_dataset=rows[:8]).train()
    return model

def weights(train):
    torch.manual_seed(0)
    return [parameter.tolist() for parameter in train().parameters()]

for train in (with_lightning, with_transformers):
    wanted = weights(train)
    with stepscope.record(train.__name__, detailed="0:1,4:6", dataloader="2:3", python="8:"):
        assert weights(train) == wanted
"""


def test_windows_take_the_trainers_steps_and_change_no_weight():
    preloaded.run_python(JOB, env={"HF_HUB_OFFLINE": "1"})
    for folder in ("with_lightning", "with_transformers"):
        assert sql("select framework from captures where rank = 0", folder) == [(folder.removeprefix("with_"),)]
        profiled = sql("select step from steps where mode = 'train' and profiled", folder)
        assert profiled == [(0,), (2,), (4,), (5,), (8,), (9,)]
        assert sql("select calls from ops where name = 'Optimizer.step#AdamW.step'", folder) == [(3,)]
        # What follows the last update belongs to no step.
        assert set(pick(show("profiles", folder), "step")) == {None, 8, 9}
