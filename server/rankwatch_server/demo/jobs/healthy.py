"""Nothing goes wrong: rank 0 saves after each epoch, and the others wait for it."""

import time

import torch.distributed as dist

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()


def save_checkpoint() -> None:
    for _ in range(400):
        sorted(map(str, range(20_000)))
        time.sleep(0.01)


trainer = toy.Trainer()
loader = toy.loader(200)
for _ in range(10):
    for batch in loader:
        trainer.step(batch)
    if rank == 0:
        save_checkpoint()
    dist.barrier()
