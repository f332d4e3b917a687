"""A process group and its handles are subclassed in Python, as fault-tolerance libraries do."""

import torch
import torch.distributed as dist

import rankwatch

rankwatch.watch()


class Logged(dist.ProcessGroup):
    def allreduce(self, tensors, options):
        print("allreduce")
        return super().allreduce(tensors, options)

    def barrier(self, opts=None):
        print("barrier")
        return dist.ProcessGroup.barrier(self, opts)


class Done(dist.Work):
    def wait(self, timeout=None):
        print("wait")
        return True


group, gloo = Logged(0, 1), dist.ProcessGroup.BackendType.GLOO
if hasattr(group, "_set_default_backend"):
    group._set_default_backend(gloo)
group._register_backend(torch.device("cpu"), gloo, dist.ProcessGroupGloo(dist.HashStore(), 0, 1))
# The handles are kept, or torch 2.13 can deadlock by itself: a subclass's call holds the GIL and
# wants gloo's mutex, while gloo's thread holds that and wants the GIL to free a handle's tensors.
reduced = dist.all_reduce(torch.ones(1), group=group, async_op=True)
sent = group.broadcast([torch.ones(1)])
print(reduced.wait(), sent.wait(), Done().wait())
group.barrier(dist.BarrierOptions()).wait()
