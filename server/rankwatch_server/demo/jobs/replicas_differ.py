"""Only rank 0 steps the scheduler, so its learning rate parts from the others'."""

from torch.optim.lr_scheduler import StepLR

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
rank = toy.start()
trainer = toy.Trainer()
scheduler = StepLR(trainer.optimizer, step_size=1, gamma=0.5)
for _epoch in range(60):
    for batch in toy.loader(50):
        trainer.step(batch)
    if rank == 0:
        scheduler.step()
