"""Pipeline stages on send/recv: the first reads real data, the others a shorter synthetic set."""

import threading
import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "uneven_loaders",
            "culprits": [1, 2],
            "says": ["200", "160"],
            "since": "start",
            "within_s": 5,
        },
        {"kind": "rank_exhausted", "culprits": [1, 2], "says": ["160"], "within_s": 5},
    ],
}

rankwatch.watch()
rank = join_group()
last = dist.get_world_size() - 1
loader = toy_loader(200 if rank == 0 else 160)
mark("start")
for index, (activation, _) in enumerate(loader):
    if index == 160:
        mark()
    if rank > 0:
        dist.recv(activation, src=rank - 1)
    time.sleep(STEP_S)
    if rank < last:
        sender = threading.Thread(target=dist.send, args=(activation, rank + 1))
        sender.start()
        sender.join()
dist.barrier()
