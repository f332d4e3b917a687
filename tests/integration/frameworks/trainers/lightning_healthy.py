"""Started by Lightning itself, with accumulation, validation inside epochs and checkpoints."""

from counts import expect, expect_evaluation_apart
from kit import toy_loader
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_kit import OPTIONS, Model

import rankwatch

CASE = {"ranks": 1, "seen": 2, "alerts": []}

rankwatch.watch()
best = ModelCheckpoint(monitor="loss")
trainer = Trainer(
    **OPTIONS, max_epochs=2, accumulate_grad_batches=4, val_check_interval=10, callbacks=[best]
)
trainer.fit(Model(), toy_loader(60), toy_loader(6))
expect(steps=2 * 8, batches=2 + 2 * (30 + 3 * 3), trainer_step=16)
expect_evaluation_apart(batches=3)
