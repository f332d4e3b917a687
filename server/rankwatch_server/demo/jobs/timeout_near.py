"""Rank 0 evaluates alone, for longer than the others' timeout allows."""

import time

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start(timeout_s=60)


def evaluate() -> None:
    done_at = time.monotonic() + 120
    while time.monotonic() < done_at:
        sorted(map(str, range(20_000)))
        time.sleep(0.01)


trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    trainer.step(batch)
    if rank == 0 and index == 40:
        evaluate()
