"""A sharded loader, then a dispatched stream, with accumulation, metrics and checkpoints."""

import torch
from accelerate import Accelerator
from counts import expect
from kit import loss_of, toy_loader, toy_stream
from torch import nn

import rankwatch

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4)
model = nn.Linear(8, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))
# Only rank 0's stream is read, so the other's length does not matter.
stream = toy_stream(60 if accelerator.is_main_process else 0)
sharded, dispatched, validation = accelerator.prepare(toy_loader(60), stream, toy_loader(7))
for loader in (sharded, dispatched):
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(loss_of(model, batch))
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        for inputs, _ in validation:
            accelerator.gather_for_metrics(model(inputs))
    accelerator.save_state("checkpoint")
    accelerator.wait_for_everyone()
expect(steps=2 * 8, batches=2 * (30 + 4))
accelerator.end_training()
