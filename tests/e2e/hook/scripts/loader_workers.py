"""Rank 0's loader forks its worker, and rank 1's spawns it. Both stick on the fourth batch."""

import os

import torch
from stage import note, pause

import rankwatch

rankwatch.watch()


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        rankwatch.watch()
        rankwatch.step()
        if index == 3:
            note("worker", os.getpid())
            pause("never")
        return index


if __name__ == "__main__":
    method = "spawn" if os.environ["RANK"] == "1" else "fork"
    for _ in torch.utils.data.DataLoader(Slow(), num_workers=1, multiprocessing_context=method):
        rankwatch.step()
