"""Only rank 0 gathers the sharded weights to save them."""

from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "collective_mismatch", "culprits": [0], "says": ["all_gather"], "within_s": 5}
    ],
}

rankwatch.watch()
rank = join_group()
model = fully_shard(
    nn.Sequential(nn.Linear(8, 12), nn.Linear(12, 3)), mesh=init_device_mesh("cpu", (3,))
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for inputs, _ in toy_loader(20):
    model(inputs).sum().backward()
    optimizer.step()
if rank == 0:
    mark()
    weights = model[0].weight.full_tensor().clone()  # @line
dist.barrier()
