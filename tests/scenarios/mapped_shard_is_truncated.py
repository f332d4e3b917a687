"""A shard is rewritten while one rank has it mapped, and its next read is a bus error."""

import numpy as np

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_gone",
            "cause": "crashed",
            "culprits": [2],
            "says": ["SIGBUS", "mapped file"],
            "within_s": 5,
        }
    ],
}

rankwatch.watch()
rank = join_group()
np.ones((100, 4096), np.float32).tofile(f"shard{rank}.bin")
shard = np.memmap(f"shard{rank}.bin", np.float32, "r", shape=(100, 4096))
model, optimizer = ddp_model()
for step in range(100):
    if (rank, step) == (2, 25):
        mark()
        os.truncate(f"shard{rank}.bin", 0)
    inputs = torch.tensor(shard[step, : BATCH * 8].tolist()).view(BATCH, 8)  # @line
    train_step(model, optimizer, (inputs, torch.randn(BATCH, 1)))
