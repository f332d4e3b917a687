"""Runs JOBS short jobs, which end at any point of the hook's own work, and notes their codes."""

import os
import random
import time

import torch.distributed as dist
from forking import epoch, join, run_job
from stage import note

import rankwatch


def train(rank, store):
    chance = random.Random(number)
    rankwatch.watch()
    epoch(*join(rank, store), chance.randrange(1, 30))
    dist.barrier()
    time.sleep(chance.choice([0, chance.uniform(0.8, 1.0)]))  # then the hook gathers evidence
    if chance.random() < 0.5:
        dist.destroy_process_group()


codes = []
for number in range(int(os.environ["JOBS"])):
    codes += run_job(f"{os.environ['RANKWATCH_JOB']}-{number}", train)
note("codes", codes)
