"""A loader worker dies while the rank fetches its batch, so torch raises a bare EOFError."""

import multiprocessing.reduction

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_gone", "cause": "worker_killed", "culprits": [1], "within_s": 5}],
}


def die_slowly(connection, *_):
    mark()
    connection.close()
    time.sleep(5)  # a large process takes a while to exit
    os._exit(1)


def collate(samples):
    if rank == 1 and next(batches) == 20:
        multiprocessing.reduction.send_handle = die_slowly
    return torch.utils.data.default_collate(samples)


rankwatch.watch()
rank, batches = join_group(), iter(range(100))
model, optimizer = ddp_model()
for batch in DataLoader(toy_data(100), BATCH, num_workers=1, collate_fn=collate):
    train_step(model, optimizer, batch)
