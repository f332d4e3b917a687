"""An FSDP job shuffles with one seed and no DistributedSampler, and ends within seconds."""

import rankwatch
from kit import *

CASE = {
    "ranks": 2,
    "runs_on": True,
    "alerts": [
        {"kind": "same_data", "culprits": [0, 1], "says": ["DistributedSampler"], "within_s": 15}
    ],
}

from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

rankwatch.watch()
join_group()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
mark()
for batch in DataLoader(toy_data(12), BATCH, shuffle=True):  # @line
    train_step(model, optimizer, batch)
dist.destroy_process_group()
