"""Sleeps in each part of a run, and prints how long each took by its own clock."""

import collections
import contextlib
import json

from kit import BATCH, DataLoader, ddp_model, dist, join_group, time, torch, toy_data, train_step

import rankwatch

rankwatch.watch()
took = collections.Counter()


@contextlib.contextmanager
def timed(part):
    start = time.monotonic()
    yield
    took[part] += time.monotonic() - start


def slow_loader(batches, part):
    def collate(samples):
        with timed(part):
            time.sleep(0.04)
            return torch.utils.data.default_collate(samples)

    return DataLoader(toy_data(batches), BATCH, collate_fn=collate)


class SlowToSave:
    def __reduce__(self):
        time.sleep(1)
        return int, ()


with timed("startup"):
    rank = join_group()
    model, optimizer = ddp_model()
    time.sleep(1.5)
for _ in range(2):
    for batch in slow_loader(30, "data"):
        if rank == 1:
            with timed("late"):
                time.sleep(0.1)
        train_step(model, optimizer, batch)
    with timed("evaluation"):
        list(slow_loader(25, "its data"))
    if rank == 0:
        with timed("checkpoints"):
            torch.save(SlowToSave(), "model.pt")
    dist.barrier()
print(json.dumps(took))
dist.destroy_process_group()
