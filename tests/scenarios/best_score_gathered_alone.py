"""A rank whose own score has improved gathers the others', which do not know of it."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "extra_operation",
            "culprits": [1],
            "avoids": ["model.module"],
            "within_s": 8,
        }
    ],
}

rankwatch.watch()


def on_new_best(score):
    scores = [torch.zeros(1) for _ in range(dist.get_world_size())]
    dist.all_gather(scores, torch.tensor([score]))  # @line


rank = join_group()
weights = torch.zeros(50)
for step in range(200):
    time.sleep(STEP_S)
    dist.all_reduce(weights)
    if (rank, step) == (1, 35):
        mark()
        on_new_best(0.9)
