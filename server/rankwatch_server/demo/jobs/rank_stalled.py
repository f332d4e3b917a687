"""Rank 1 blocks on a lock that it already holds."""

import threading

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
cache_lock = threading.Lock()


def refresh_cache() -> None:
    with cache_lock:
        pass


trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    with cache_lock:
        if rank == 1 and index == 60:
            refresh_cache()
    trainer.step(batch)
