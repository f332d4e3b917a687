"""Healthy: each kind of call, on several streams and groups, and then a long pause."""

import gpu
import rankwatch
from trainers import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = gpu.join_group(device_id=torch.device("cpu", 0))
pair, split = dist.new_group([0, 1]), dist.split_group(split_ranks=[[1, 2]])
side = gpu.device.Stream()
for dtype in (torch.float32, torch.int64):
    one, three = torch.ones(2, dtype=dtype), torch.ones(6, dtype=dtype)
    parts = [torch.ones(2, dtype=dtype) for _ in range(3)]
    dist.broadcast(one, 1)
    dist.reduce(one.clone(), 2)
    dist.all_gather(parts, one)
    dist.all_gather_into_tensor(three, one)
    dist.gather(one, parts if rank == 0 else None, 0)
    dist.scatter(one, parts if rank == 1 else None, 1)
    dist.reduce_scatter(one, parts)
    dist.reduce_scatter_tensor(one, three)
    dist.all_to_all(parts, [part.clone() for part in parts])
    dist.all_to_all_single(three, three.clone())
    with dist._coalescing_manager():
        dist.all_reduce(one)
        dist.all_reduce(three)
    with gpu.device.stream(side):
        for group in (pair, split)[rank == 2 : 1 + (rank > 0)]:
            dist.all_reduce(one.clone(), group=group, async_op=True).wait()
    ring = [
        dist.P2POp(dist.isend, one, (rank + 1) % 3),
        dist.P2POp(dist.irecv, one, (rank - 1) % 3),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    if rank < 2:
        (dist.send, dist.recv)[rank](one, 1 - rank)
assert three.tolist() == [3] * 6
if rank == 2:
    work_for(7)
dist.barrier()
