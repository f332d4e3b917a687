"""After half a minute, storage slows down for every rank alike. The alert takes a minute more."""

import time

import torch
from torch.utils.data import DataLoader

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy


class Shard:
    def __len__(self) -> int:
        return 3000 * toy.BATCH_SIZE

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        if index >= 300 * toy.BATCH_SIZE:
            time.sleep(0.02)
        return torch.randn(16), torch.randn(1)


rankwatch.watch()
toy.start()
trainer = toy.Trainer()
for batch in DataLoader(Shard(), toy.BATCH_SIZE):
    trainer.step(batch)
