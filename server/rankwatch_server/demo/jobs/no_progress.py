"""A batch generator never rewinds, so after its last file every rank spins in it for good."""

from collections.abc import Iterator
from typing import Any

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start(timeout_s=30)


def endless_batches(files: int) -> Iterator[Any]:
    position = 0
    while True:
        while position < files:
            yield from toy.loader(20)
            position += 1


trainer = toy.Trainer()
for batch in endless_batches(files=2):
    trainer.step(batch)
