"""The short rank goes on to validate, and a clash of sizes aborts it."""

import os

from kit import toy_loader
from lightning import Trainer
from lightning_kit import OPTIONS, Model

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1],
            "says": ["80", "81"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [1], "says": ["after 80 batches"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = int(os.environ["RANK"])
trainer = Trainer(**OPTIONS, max_epochs=2, use_distributed_sampler=False)
trainer.fit(Model(), toy_loader(81 - rank), toy_loader(4))  # @line
