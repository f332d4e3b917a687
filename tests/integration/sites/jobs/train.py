"""Knows nothing of rankwatch. Its argument is "healthy", "endless", or "hangs": rank 1 runs dry."""

import os
import sys

from kit import ddp_model, dist, join_group, toy_stream, train_step

for ours, theirs in (("RANK", "RANK"), ("WORLD_SIZE", "SIZE")):
    slurms = os.environ.get({"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS"}[ours], "")
    os.environ.setdefault(ours, os.environ.get(f"OMPI_COMM_WORLD_{theirs}", slurms))
os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
os.environ.setdefault("MASTER_PORT", str(29500 + int(os.environ.get("SLURM_JOB_ID", 0))))
if os.environ.get("WATCH"):
    __import__("rankwatch").watch()

rank = join_group()
model, optimizer = ddp_model()
batches = {"healthy": 40, "endless": 100_000, "hangs": 40 if rank == 1 else 80}[sys.argv[1]]
for index, batch in enumerate(toy_stream(batches)):
    train_step(model, optimizer, batch)
    if (rank, index) == (0, 30):
        print("@training", flush=True)
dist.barrier()
dist.destroy_process_group()
