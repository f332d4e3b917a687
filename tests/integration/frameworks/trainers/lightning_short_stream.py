"""Lightning reads streams one batch ahead, and rank 0 goes on to validate and save."""

import os

from kit import toy_stream
from lightning import Trainer
from lightning_kit import OPTIONS, Model

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "rank_exhausted", "culprits": [0], "says": ["after 20 batches"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = int(os.environ["RANK"])
trainer = Trainer(**OPTIONS, max_epochs=2)
trainer.fit(Model(), toy_stream(20 + 10 * rank), toy_stream(4))  # @line
