"""After a resume each rank replays a different number of batches without training."""

import rankwatch
from kit import *

CASE = {"ranks": 3, "alerts": []}

rankwatch.watch()
rank = join_group()
model, optimizer = ddp_model()
done = 40 + 15 * rank
for index, batch in enumerate(toy_loader(done + 100)):
    if index < done:
        time.sleep(0.02)
        continue
    train_step(model, optimizer, batch)
dist.barrier()
