"""Stands in for the few CUDA parts of torch that the hook meets, on a machine without a GPU."""

import os
import pickle
import time

import torch
from stage import note, pause

c10d = torch._C._distributed_c10d
readings = []
capturing = False


def dump_nccl_trace(with_entries, *_):
    if with_entries:
        readings.append(capturing)
    return pickle.dumps({"pg_status": {"0": {"last_enqueued_collective": 1}}, "entries": []})


class Graph:
    def capture_begin(self):
        global capturing
        capturing = True

    def capture_end(self):
        global capturing
        capturing = False


class Tensor:
    item = staticmethod(os.urandom)  # native code that keeps a core busy, without the GIL


c10d._dump_nccl_trace, torch.cuda.CUDAGraph = dump_nccl_trace, Graph
torch.cuda.is_initialized = lambda: True

import rankwatch

rankwatch.watch()
torch.distributed.init_process_group("gloo")
graph = Graph()
graph.capture_begin()
torch.distributed.barrier()
pause("capturing")
graph.capture_end()
while not readings:
    time.sleep(0.05)
note("read while capturing", any(readings))

while not os.path.exists("looping.cue"):
    Tensor.item(1 << 22)
    Tensor.item(1 << 22)
while True:
    Tensor.item(1 << 28)  # one long wait
