"""A Transformers callback writes to a slow database at each step."""

import sys
import tempfile
import time

import torch
import transformers

FIXED = "--fixed" in sys.argv
torch.set_num_threads(1)
config = transformers.BertConfig(
    vocab_size=500, hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256
)
model = transformers.BertForSequenceClassification(config)
rows = [{"input_ids": torch.randint(500, (48,)), "labels": i % 2} for i in range(1800)]


class Tracker(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **others):
        if not FIXED:
            self.upload(state.global_step)

    def upload(self, step):
        time.sleep(0.015)


with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=16,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[Tracker()]).train()
