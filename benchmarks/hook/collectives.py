"""What does the hook add to each collective that Python calls? And what would torch's hooks?

python -m benchmarks.hook.collectives [--rounds N]

The group's backend is torch's "fake" one, which does nothing, so that little noise is left. Blocks
of calls take turns. ``register_pre_hook`` and ``register_post_hook`` are timed where torch has
them, with callbacks that only read what a note needs.
"""

import argparse
import time

from benchmarks.hook import figures

GOAL_US = 5
CALLS = 200


def measure(rounds):
    import torch
    import torch.distributed as dist

    import rankwatch

    owners = {"allreduce": dist.ProcessGroup, "wait": dist.Work}
    bare = {name: vars(owner)[name] for name, owner in owners.items()}
    rankwatch.watch()
    hooked = {name: vars(owner)[name] for name, owner in owners.items()}
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    group, tensor = dist.group.WORLD, torch.ones(4)

    def block_us(methods):
        for name, method in methods.items():
            setattr(owners[name], name, method)
        began_ns = time.thread_time_ns()
        for _ in range(CALLS):
            dist.all_reduce(tensor)
        return (time.thread_time_ns() - began_ns) / 1000 / CALLS

    def with_torchs_hooks_us():
        group.register_pre_hook(1, lambda call: (call.name, call.input_tensors[0].shape))
        group.register_post_hook(1, lambda call: call.work)
        taken_us = block_us(bare)
        group.unregister_pre_hook(1)
        group.unregister_post_hook(1)
        return taken_us

    def allreduce(group, tensors, options):
        tensors[0].shape  # noqa: B018
        return bare["allreduce"](group, tensors, options)

    thin = {"allreduce": allreduce, "wait": lambda work: bare["wait"](work)}
    arms = {"hook": lambda: block_us(hooked), "thin": lambda: block_us(thin)}
    if hasattr(group, "register_pre_hook"):
        arms["torch"] = with_torchs_hooks_us
    added = {name: [] for name in arms}
    for _ in range(rounds):
        for name, arm in arms.items():
            added[name].append(arm() - block_us(bare))
    figures.hand_in(**added, bare=[block_us(bare) for _ in range(rounds)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=200)
    flags = vars(parser.parse_args())
    with (
        figures.real_server() as server,
        figures.start(__file__, 1, server.url, server.log.parent, flags) as job,
    ):
        (found,) = figures.collect(job)
    print("Time on the calling thread, for an all_reduce: median (95% interval)")
    for name, what, goal in (
        ("hook", "added by the hook", GOAL_US),
        ("thin", "added by wrappers that only read the shape", None),
        ("torch", "added by torch's hooks that only read the shape", None),
        ("bare", "without either", None),
    ):
        if name in found:
            figures.show(what, figures.median_with_interval(found[name]), "us", goal)


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
