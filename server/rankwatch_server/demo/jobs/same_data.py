"""The loader has no DistributedSampler, so every rank trains on the same batches."""

import torch

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start()
torch.manual_seed(0)
trainer = toy.Trainer()
for batch in toy.loader(3000):
    trainer.step(batch)
