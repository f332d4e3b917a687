"""The loaders differ, but the trainer ends each epoch before either does."""

import os

from counts import expect
from kit import toy_loader
from lightning import Trainer
from lightning_kit import OPTIONS, Model

import rankwatch

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
rank = int(os.environ["RANK"])
trainer = Trainer(**OPTIONS, max_epochs=1, limit_train_batches=60, use_distributed_sampler=False)
trainer.fit(Model(), toy_loader(70 + 10 * rank), toy_loader(3 + rank))
expect(steps=60)
