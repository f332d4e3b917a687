"""The first stage has fewer inputs than the last has targets."""

import torch.distributed as dist
from kit import join_group, mark, toy_loader
from pipelining_kit import feed, stage_of

import rankwatch

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [0],
            "says": ["80", "90"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [0], "says": ["after 80 batches"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
module, schedule, optimizer = stage_of(rank)
mark("start")
for batch in toy_loader(80 + 10 * rank):
    inputs, targets = feed(rank, batch)
    schedule.step(*inputs, **targets)
    optimizer.step()
mark()
dist.barrier()  # @line
