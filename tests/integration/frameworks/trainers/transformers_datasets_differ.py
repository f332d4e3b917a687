"""Each rank has built a dataset of its own, and one is smaller."""

import os

from transformers import Trainer
from transformers_kit import Marks, Model, arguments, examples

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1],
            "says": ["80", "90"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [1], "says": ["after 80 batches"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = int(os.environ["RANK"])
options = arguments(num_train_epochs=1, gradient_accumulation_steps=2, eval_strategy="epoch")
trainer = Trainer(
    Model(),
    options,
    train_dataset=examples(90 - 10 * rank),
    eval_dataset=examples(3),
    callbacks=[Marks(40)],
)
trainer.train()  # @line
