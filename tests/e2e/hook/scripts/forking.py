"""Jobs by the dozen: each is forked from a process that has already imported torch."""

import os
import sys
import tempfile

import torch
import torch._dynamo  # which DDP and the optimizers would import in every job
import torch.distributed as dist


def run_job(name, train):
    """Gives the two ranks' exit codes. Each ends as a script does, through the interpreter."""
    store, children = tempfile.mktemp(dir="."), []
    for rank in (0, 1):
        if (child := os.fork()) == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE="2", RANKWATCH_JOB=name)
            sys.exit(train(rank, f"file://{os.path.abspath(store)}"))
        children.append(child)
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]


def join(rank, store):
    dist.init_process_group("gloo", store, rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    return model, torch.optim.SGD(model.parameters(), lr=0.1)


def epoch(model, optimizer, batches):
    for batch in torch.utils.data.DataLoader(torch.randn(batches, 8)):
        model(batch).square().mean().backward()
        optimizer.step()
