"""Each rank reads its own stream, and the short one goes on to evaluate."""

import os

from transformers import Trainer
from transformers_kit import Marks, Model, Stream, arguments, examples

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "rank_exhausted", "culprits": [1], "says": ["after 20 batches"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = int(os.environ["RANK"])
options = arguments(
    max_steps=100, eval_strategy="epoch", accelerator_config={"dispatch_batches": False}
)
trainer = Trainer(
    Model(),
    options,
    train_dataset=Stream(30 - 10 * rank),
    eval_dataset=examples(3),
    callbacks=[Marks(20)],
)
trainer.train()  # @line
