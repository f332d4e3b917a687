"""Trains once for each way of breaking the hook, and notes each job's exit codes and weights."""

import functools
import importlib
import inspect
import json
import os
import pkgutil
from pathlib import Path

import torch
import torch.distributed as dist
from forking import epoch, join, run_job
from stage import note

import rankwatch

#: These carry the job's own calls, or are the guards that catch what the others raise.
GUARDS = {
    "PassRecord.draw", "blocking", "lane_of", "_begin_transfer", "_register",
    "_end_collective", "_leave", "GroupLane.pause_count",
    "GroupLane.resume_count", "GroupLane._sequence_number", "_begin_capture", "_end_capture",
    "_Counter.count", "_note_exit", "_wrap_step",
}  # fmt: skip
#: Torch needs these itself, so they are missing only while the hook attaches.
HIDDEN = """
    _C._dynamo _C._distributed_c10d compiler.is_dynamo_compiling cuda.CUDAGraph
    utils.data._DatasetKind utils.data.dataloader._BaseDataLoaderIter
    optim.Optimizer.profile_hook_step nn.parallel.DistributedDataParallel._pre_forward
    distributed.distributed_c10d._world distributed.distributed_c10d._new_process_group_helper
"""
REMOVED = """
    _C._distributed_c10d._dump_fr_trace distributed.ProcessGroup._get_sequence_number_for_group
"""


def throw(*_, **__):
    raise ZeroDivisionError("sabotaged")


def modules(*folders):
    for folder in folders:
        path = importlib.import_module(f"rankwatch.{folder}").__path__
        yield from (f"{folder}.{each.name}" for each in pkgutil.iter_modules(path))


def functions(module):
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    for owner in (module, *(each for each in classes if each.__module__ == module.__name__)):
        for name, value in vars(owner).items():
            is_own = inspect.isfunction(value) and value.__module__ == module.__name__
            if is_own and value.__qualname__ not in GUARDS:
                yield owner, name


def break_functions(targets):
    rankwatch.watch()
    for owner, name in targets:
        setattr(owner, name, throw)


def take_from_torch(path, *, for_good):
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, torch)
    kept = inspect.getattr_static(owner, name)
    delattr(owner, name)
    rankwatch.watch()
    if not for_good:
        setattr(owner, name, kept)


def train(prepare, rank, store):
    prepare()
    model, optimizer = join(rank, store)
    with dist.algorithms.Join([model]):
        epoch(model, optimizer, 5)
    weight = model.module.weight.detach()
    dist.all_reduce(weight, group=dist.new_group([0, 1]))
    (dist.recv if rank else dist.send)(weight, 1 - rank)
    dist.monitored_barrier()
    Path(f"weights.{rank}").write_text(json.dumps(weight.tolist()))
    dist.destroy_process_group()
    os._exit(0)  # quicker than the interpreter's own ending


cases = {"no hook": lambda: None}
for paths, for_good in ((HIDDEN, False), (REMOVED, True)):
    cases |= {p: functools.partial(take_from_torch, p, for_good=for_good) for p in paths.split()}
for module in modules("probes", "flight_recorder", "state", "process", "witness"):
    targets = list(functions(importlib.import_module(f"rankwatch.{module}")))
    cases[module] = functools.partial(break_functions, targets)
    if os.environ["EACH_FUNCTION"]:
        cases |= {f"{module}.{t[1]}": functools.partial(break_functions, [t]) for t in targets}

outcomes = {}
for name, prepare in cases.items():
    codes = run_job(f"{os.environ['RANKWATCH_JOB']}-{name}", functools.partial(train, prepare))
    outcomes[name] = codes, [path.read_text() for path in sorted(Path().glob("weights.*"))]
    for path in Path().glob("weights.*"):
        path.unlink()
note("outcomes", outcomes)
