"""Trains under each of the ZeRO stages in STAGES. With FAULT, rank 1's last stream is short."""

import os

import deepspeed
from kit import BATCH, dist, loss_of, nn, toy_stream

import rankwatch

rankwatch.watch()
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # it would be compiled
deepspeed.init_distributed("gloo")
for stage in map(int, os.environ["STAGES"].split(",")):
    config = {
        "train_micro_batch_size_per_gpu": BATCH,
        "optimizer": {"type": "Adam", "params": {"lr": 1e-3, "torch_adam": True}},
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 10_000},
    }
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
    engine, *_ = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), config=config
    )
    for epoch in range(2):
        is_short = os.environ.get("FAULT") and (epoch, dist.get_rank()) == (1, 1)
        for batch in toy_stream(10 if is_short else 15):
            engine.backward(loss_of(engine, [each.bfloat16() for each in batch]))
            engine.step()
        dist.barrier()
dist.destroy_process_group()
