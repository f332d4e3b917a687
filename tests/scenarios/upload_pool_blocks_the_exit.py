"""Training ends, but an upload in a thread pool never does, and Python waits for the pool."""

import socket
from concurrent.futures import ThreadPoolExecutor

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "alerts": [
        {
            "kind": "rank_stalled",
            "cause": "thread_blocks_exit",
            "culprits": [0],
            "says": ["uploader"],
            "within_s": 35,
        }
    ],
}

rankwatch.watch()


def upload():
    ours, _service = socket.socketpair()
    ours.recv(1)  # @line


rank = join_group()
train(20)
if rank == 0:
    ThreadPoolExecutor(thread_name_prefix="uploader").submit(upload)
dist.destroy_process_group()
mark()
