"""Two JAX processes. SNIPPET is the loop; with STALL, rank 1 blocks in its 21st batch."""

import os
import threading
import time

import jax
import numpy as np
from jax.experimental import multihost_utils

import rankwatch

rank = int(os.environ.pop("PROCESS"))
rankwatch.watch()
jax.config.update("jax_cpu_collectives_implementation", "gloo")
place = f"127.0.0.1:{os.environ['MASTER_PORT']}"
jax.distributed.initialize(place, 2, rank, cluster_detection_method="deactivate")


def read_batches():
    for index in range(60):
        time.sleep(0.05)
        if os.environ.get("STALL") and (rank, index) == (1, 20):
            threading.Event().wait()
        yield np.ones(4)


def train_step(state, batch):
    return state, multihost_utils.process_allgather(batch).sum()


state, batches = None, read_batches()
exec(compile(os.environ["SNIPPET"], __file__, "exec"))
