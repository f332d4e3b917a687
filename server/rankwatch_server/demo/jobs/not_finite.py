"""One of rank 2's batches holds a NaN, which the all_reduce hands to every replica."""

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch(audit=True)
rank = toy.start()
trainer, loader = toy.Trainer(), toy.loader(3000)
if rank == 2:
    loader.dataset[60 * toy.BATCH_SIZE][0].fill_(float("nan"))
for batch in loader:
    trainer.step(batch)
