"""One rank of mp.spawn raises, and the parent ends the rest."""

import rankwatch
from kit import *

CASE = {
    "ranks": 1,
    "alerts": [
        {"kind": "rank_gone", "culprits": [1], "says": ["ValueError", "bad batch"], "within_s": 5}
    ],
}


def main(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="3")
    rankwatch.watch()
    join_group()
    model, optimizer = ddp_model()
    for index, batch in enumerate(toy_loader(100)):
        if rank == 1 and index == 30:
            mark()
            raise ValueError("bad batch")  # @line
        train_step(model, optimizer, batch)


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=3)
