"""SIGTERM reaches one rank, whose handler ends its loop while the others start another step."""

import signal
import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "collective_mismatch",
            "cause": "left_loop",
            "culprits": [1],
            "avoids": ["model.module"],
            "within_s": 8,
        },
    ],
}

rankwatch.watch()


class Trainer:
    def __init__(self):
        self.model, self.optimizer = ddp_model()
        self.stopping = False
        signal.signal(signal.SIGTERM, self.ask_to_stop)

    def ask_to_stop(self, *_):
        self.stopping = True

    def fit(self):
        for epoch in range(5):
            for index, batch in enumerate(toy_loader(40)):
                if (dist.get_rank(), epoch, index) == (1, 1, 7):
                    mark()
                    os.kill(os.getpid(), signal.SIGTERM)
                train_step(self.model, self.optimizer, batch)
                if self.stopping:
                    return

    def save_and_close(self):
        dist.barrier()
        dist.destroy_process_group()


join_group()
trainer = Trainer()
trainer.fit()
trainer.save_and_close()
