"""Draws on every source of randomness, and notes digests of the weights and the generators."""

import hashlib
import pickle
import random

import numpy as np
import torch
import torch.distributed as dist
from stage import note, pause
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import rankwatch


def digest(value):
    return hashlib.sha256(pickle.dumps(value)).hexdigest()


dist.init_process_group("gloo")
for seed in (random.seed, np.random.seed, torch.manual_seed):
    seed(dist.get_rank())
rankwatch.watch()  # after seeding, so that anything it draws shows

layers = nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 1)
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
optimizer = torch.optim.Adam(model.parameters())
data = TensorDataset(torch.randn(40, 8))
for workers in (0, 1, 0):
    for (inputs,) in DataLoader(data, batch_size=4, shuffle=True, num_workers=workers):
        loss = model(inputs * random.random() + np.random.rand()).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(loss.detach())
    pause("observed")

note(
    "state",
    {
        "weights": digest([value.numpy().tobytes() for value in model.state_dict().values()]),
        "torch": digest(torch.get_rng_state().tolist()),
        "numpy": digest(np.random.get_state()),
        "random": digest(random.getstate()),
    },
)
dist.destroy_process_group()
