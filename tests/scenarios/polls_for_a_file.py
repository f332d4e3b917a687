"""One rank polls for a file that nobody writes."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["polling"], "within_s": 15}],
}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
for index, batch in enumerate(toy_loader(100)):
    if rank == 1 and index == 20:
        mark()
        while not os.path.exists("ready"):
            time.sleep(0.2)  # @line
    train_step(model, optimizer, batch)
