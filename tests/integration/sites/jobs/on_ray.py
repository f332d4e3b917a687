"""Three runs on one Ray: one that ends well, one that raises, and one that skips a report."""

import contextlib
import os
import time

import ray
import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer

import rankwatch


def train(config):
    rankwatch.watch()
    rank = ray.train.get_context().get_world_rank()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(30):
        time.sleep(0.05)
        model(torch.randn(2, 4)).sum().backward()
        optimizer.step()
        fault = config["fault"] if (rank, step) == (1, 19) else None
        if fault == "raises":
            raise ValueError("the loss is not finite")
        if step % 10 == 9 and fault != "skips":
            ray.train.report({"step": step})


ray.init(
    num_cpus=3, include_dashboard=False, object_store_memory=80 << 20, _node_ip_address="127.0.0.1"
)
for name, fault in ((None, None), ("raising", "raises"), ("skipping", "skips")):
    with contextlib.suppress(ray.train.TrainingFailedError):
        TorchTrainer(
            train,
            train_loop_config={"fault": fault},
            torch_config=TorchConfig(backend="gloo"),
            scaling_config=ray.train.ScalingConfig(num_workers=2),
            run_config=ray.train.RunConfig(name, os.getcwd()),
        ).fit()
