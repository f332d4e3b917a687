"""A stream with no length runs dry on rank 1."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()


class Records(IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for _ in range((100 if rank == 1 else 130) * toy.BATCH_SIZE):
            yield torch.randn(16), torch.randn(1)


trainer = toy.Trainer()
for batch in DataLoader(Records(), toy.BATCH_SIZE):
    trainer.step(batch)
dist.barrier()
