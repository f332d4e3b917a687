"""One rank builds a model of another size."""

import importlib

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [{"kind": "rank_gone", "culprits": [1], "says": ["RuntimeError"], "within_s": 5}],
}

rankwatch.watch()
importlib.import_module("torch._dynamo")  # DDP would, for seconds, after the mark
rank = join_group()
mark()
model = DistributedDataParallel(nn.Linear(8, 11 if rank == 1 else 10))  # @line
for inputs, _ in toy_loader(100):
    model(inputs).sum().backward()
