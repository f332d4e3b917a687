"""A GPU and NCCL for a machine that has neither, under torch's real recorder and trainers.

Import it before ``rankwatch.watch()``. Tensors stay on the CPU, and only those that are not
floating point are exchanged, since torch reads them. Each behaviour names its source, as a path
under ``torch/csrc/distributed/c10d`` or a page of CUDA's or NCCL's manual.
"""

from datetime import timedelta

import torch
import torch.distributed as dist

from gpu import device
from gpu.device import compute, launch, stop, synchronize

__all__ = ["BACKEND", "compute", "join_group", "launch", "stop", "synchronize"]

if torch.__version__ >= "2.15":
    from gpu.nccl2 import BACKEND
else:
    from gpu.nccl import BACKEND

device.install()


def join_group(timeout_s=600, **options):
    torch.set_num_threads(1)
    dist.init_process_group(BACKEND, timeout=timedelta(seconds=timeout_s), **options)
    return dist.get_rank()
