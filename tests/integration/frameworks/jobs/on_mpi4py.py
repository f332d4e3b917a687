"""A job with no torch in it, which states its facts by hand."""

import os
import sys
import time

from mpi4py import MPI

import rankwatch

rankwatch.watch()
comm = MPI.COMM_WORLD
shards = range(40 if comm.rank == 1 and os.environ["FAULT"] == "short" else 60)
for shard in rankwatch.track(shards, "shards"):  # the loop
    time.sleep(0.04)
    with rankwatch.collective("allreduce"):
        comm.allreduce(shard)
    rankwatch.step()
with rankwatch.collective("barrier"):
    comm.barrier()
assert "torch" not in sys.modules
