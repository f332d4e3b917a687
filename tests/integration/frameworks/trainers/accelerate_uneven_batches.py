"""With ``even_batches`` off, an odd number of batches leaves rank 1 one short."""

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from kit import loss_of, mark, toy_loader
from torch import nn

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
accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(even_batches=False))
model = nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
model, optimizer, loader = accelerator.prepare(model, optimizer, toy_loader(161))
mark("start")
for batch in loader:
    accelerator.backward(loss_of(model, batch))
    optimizer.step()
mark()
accelerator.wait_for_everyone()  # @line
