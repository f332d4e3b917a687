import time

import torch
from kit import STEP_S
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B


def stage_of(rank):
    """Give this rank's half of the model, its schedule and its optimizer."""
    module = nn.Linear(16, 1) if rank else nn.Linear(8, 16)
    stage = PipelineStage(module, rank, 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, n_microbatches=2, loss_fn=nn.functional.mse_loss)
    return module, schedule, torch.optim.SGD(module.parameters(), lr=0.01)


def feed(rank, batch):
    """The arguments of a schedule's step: the first stage takes inputs, and the last targets."""
    time.sleep(STEP_S)
    return ((), {"target": batch[1]}) if rank else ((batch[0],), {})
