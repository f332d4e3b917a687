"""Real NCCL jobs. Ranks share one GPU where there is only one, each posing as a host of its own."""

import os

os.environ["NCCL_HOSTID"] = f"rankwatch-test-{os.environ['RANK']}"
os.environ["NCCL_SOCKET_IFNAME"] = "lo"

from kit import dist, nn, time, torch, toy_loader

import rankwatch

rankwatch.watch()
rank, what = int(os.environ["RANK"]), os.environ["WHAT"]
if what == "no context":
    dist.init_process_group("gloo")
    dist.barrier()
    time.sleep(3)  # long enough to be quiet, so that evidence is gathered
    assert not any(map(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))
    raise SystemExit

torch.cuda.set_device(rank % torch.cuda.device_count())
dist.init_process_group("nccl")
model = nn.parallel.DistributedDataParallel(nn.Linear(8, 1).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for index, (inputs, _) in enumerate(toy_loader(200)):
    if what == "long kernel" and (rank, index) == (1, 30):
        torch.cuda._sleep(10**12)
    loss = model(inputs.cuda()).sum()
    loss.backward()
    optimizer.step()
    loss.item()

if what == "capture":
    graph, total = torch.cuda.CUDAGraph(), torch.ones(4, device="cuda")
    with torch.cuda.graph(graph):
        dist.all_reduce(total)
        time.sleep(3)  # likewise
        total += 1
    graph.replay()
    assert total.tolist() == [dist.get_world_size() + 1] * 4
    del graph
dist.destroy_process_group()
