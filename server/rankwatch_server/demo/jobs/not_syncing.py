"""Training calls the model inside the DDP wrapper, so no gradient is exchanged."""

import rankwatch
from rankwatch_server.demo.jobs import _toy as toy

rankwatch.watch()
toy.start()
trainer = toy.Trainer()
for batch in toy.loader(3000):
    trainer.step(batch, trainer.model.module)
