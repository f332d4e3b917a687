import time

import torch
from kit import BATCH, STEP_S, mark
from torch import nn
from transformers import TrainerCallback, TrainingArguments


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 1)

    def forward(self, inputs, labels):
        time.sleep(STEP_S)
        logits = self.layer(inputs)
        return {"loss": nn.functional.mse_loss(logits, labels), "logits": logits}


class Marks(TrainerCallback):
    def __init__(self, last_step):
        self.last_step = last_step

    def on_train_begin(self, *_, **__):
        mark("start")

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.last_step:
            mark()


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(examples(self.batches))


def examples(batches):
    """Enough for that many batches on each of two ranks."""
    count = 2 * BATCH * batches
    return [{"inputs": torch.randn(8), "labels": torch.randn(1)} for _ in range(count)]


def arguments(**options):
    return TrainingArguments(
        "checkpoints",
        use_cpu=True,
        ddp_backend="gloo",
        disable_tqdm=True,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        **options,
    )
