"""Notes each reading of the recorder's entries, with what the rank was doing then."""

import json

import gpu
from trainers import *

c10d, readings, stage = torch._C._distributed_c10d, [], "starting"


def counted(dump):
    def counting(with_entries, with_frames, only_active, *backend):
        if with_entries:
            readings.append([stage, only_active])
        return dump(with_entries, with_frames, only_active, *backend)

    return counting


c10d._dump_fr_trace, c10d._dump_nccl_trace = map(
    counted, (c10d._dump_fr_trace, c10d._dump_nccl_trace)
)

import rankwatch

rankwatch.watch()
rank, step = gpu.join_group(), ddp()
for index in steps(step, 100):
    stage = "training" if index > 10 else "starting"
dist.barrier()
stage = "waiting" if rank else "working"
if rank == 0:
    work_for(5)
dist.barrier()
print("readings", json.dumps(readings), flush=True)
