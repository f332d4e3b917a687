"""The links between the ranks start to drop every packet (Linux only)."""

import time

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start()
trainer = toy.Trainer()
for index, batch in enumerate(toy.loader(1200)):
    if index == 60:
        time.sleep(0.5)
        toy.drop_packets_from_peers()
    trainer.step(batch)
