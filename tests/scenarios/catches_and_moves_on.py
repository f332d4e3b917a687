"""One rank catches an error around its whole epoch, and goes on to the barrier."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [2], "says": ["barrier"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
try:
    for index, batch in enumerate(toy_loader(100)):
        if rank == 2 and index == 30:
            mark()
            raise MemoryError
        train_step(model, optimizer, batch)
except MemoryError:
    print("giving up on this epoch")
dist.barrier()  # @line
