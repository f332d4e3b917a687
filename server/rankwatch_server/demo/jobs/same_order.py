"""The loop never calls set_epoch, so every epoch has the order of the first."""

from torch.utils.data import DataLoader, DistributedSampler

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start()
trainer, dataset = toy.Trainer(), toy.loader(200).dataset
loader = DataLoader(dataset, toy.BATCH_SIZE, sampler=DistributedSampler(dataset))
for _epoch in range(60):
    for batch in loader:
        trainer.step(batch)
