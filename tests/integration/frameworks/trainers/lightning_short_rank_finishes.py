"""The peer blocks in Lightning's broadcast before each draw, so both stop at the same position."""

import os

from kit import toy_loader
from lightning import Trainer
from lightning_kit import OPTIONS, Model

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {"kind": "uneven_loaders", "culprits": [0], "since": "start", "within_s": 5},
        {"kind": "rank_exhausted", "culprits": [0], "says": ["after 80 batches"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = int(os.environ["RANK"])
trainer = Trainer(
    **OPTIONS, max_epochs=1, use_distributed_sampler=False, enable_checkpointing=False
)
trainer.fit(Model(), toy_loader(80 + 10 * rank))
trainer.strategy.barrier()  # @line
