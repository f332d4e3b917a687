"""Two DDP models with an optimizer each, one of which steps less often."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
join_group()
(critic, critic_optimizer), (generator, generator_optimizer) = ddp_model(), ddp_model()
for index, batch in enumerate(toy_loader(240)):
    train_step(critic, critic_optimizer, batch)
    if index % 5 == 4:
        train_step(generator, generator_optimizer, batch)
