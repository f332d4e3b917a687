"""A helper returns early when no sample of the batch counts, and so leaves out its all_reduce."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "omitted_operation",
            "culprits": [1],
            "avoids": ["model.module"],
            "within_s": 8,
        }
    ],
}

rankwatch.watch()


def count_positives(mask):
    if not mask.any():
        return 0
    total = mask.sum().float()
    dist.all_reduce(total)  # @line
    return total.item()


rank = join_group()
for step, _ in enumerate(toy_loader(100)):
    time.sleep(STEP_S)
    is_empty = (rank, step) == (1, 30)
    if is_empty:
        mark()
    count_positives(torch.full((BATCH,), not is_empty))
    dist.barrier()
