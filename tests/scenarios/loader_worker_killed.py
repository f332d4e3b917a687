"""One rank's loader worker is killed, and the rank raises in the middle of a step."""

import signal
import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {
            "kind": "rank_gone",
            "cause": "worker_killed",
            "culprits": [2],
            "says": ["worker", "memory"],
            "avoids": ["Fix the RuntimeError"],
            "within_s": 10,
        },
    ],
}

rankwatch.watch()


class Clips(torch.utils.data.Dataset):
    def __init__(self, fatal):
        self.fatal = fatal

    def __len__(self):
        return 150 * BATCH

    def __getitem__(self, index):
        if index == self.fatal:
            mark()
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.randn(8), torch.randn(1)


def main():
    rank = join_group()
    model, optimizer = ddp_model()
    loader = DataLoader(Clips(160 if rank == 2 else -1), batch_size=BATCH, num_workers=1)
    for _ in range(2):
        for batch in loader:
            train_step(model, optimizer, batch)


main()
