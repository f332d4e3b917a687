"""Stops with all that makes evidence large: many groups, long shapes, deep and wide stacks."""

import threading

import torch
import torch.distributed as dist
from stage import pause

import rankwatch

WIDE = "𠮷" * 400  # twelve bytes each on the wire

rankwatch.watch()
dist.init_process_group("gloo")
for _ in range(40):
    dist.all_reduce(torch.ones([1] * 60), group=dist.new_group([0]))


def stop():
    with rankwatch.collective(WIDE):
        pause("never")


source = f"def {WIDE}(depth): {WIDE}(depth - 1) if depth else stop()"
exec(compile(source, f"/{WIDE}.py", "exec"))
descend = globals()[WIDE]
for _ in range(20):
    threading.Thread(target=descend, args=(200,), name=WIDE, daemon=True).start()
descend(200)
