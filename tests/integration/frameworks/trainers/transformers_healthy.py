"""Accumulation, evaluation and checkpoints inside epochs, and then a resumed run."""

from counts import expect, expect_evaluation_apart
from transformers import Trainer
from transformers_kit import Model, arguments, examples

import rankwatch

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
options = arguments(
    num_train_epochs=2,
    gradient_accumulation_steps=3,
    eval_strategy="steps",
    eval_steps=4,
    save_steps=4,
    logging_steps=2,
)
trainer = Trainer(Model(), options, train_dataset=examples(20), eval_dataset=examples(3))
trainer.train()
expect(steps=2 * 7, batches=2 * 20 + 4 * 3)
expect_evaluation_apart(batches=3)
trainer.train(resume_from_checkpoint="checkpoints/checkpoint-12")
expect(steps=2 * 7 + 2, trainer_step=14)

# The ranks' datasets differ, but training stops before the end of either.
unequal = examples(60 + 10 * options.process_index)
Trainer(Model(), arguments(max_steps=50), train_dataset=unequal).train()
expect(steps=2 * 7 + 2 + 50)
