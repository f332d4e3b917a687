"""What does the audit add to a step, beside the plain hook?

python -m benchmarks.hook.audit [--rounds N]

Two gloo ranks report to a real server. Blocks of six steps take turns: with no hook, with the plain
hook, and with the audit too. The figure is the training thread's CPU time. The tensors are on the
CPU, so it includes the work that a GPU would do. Weights are checked a few times a second, which a
usual step does not show, so those checks are timed apart.
"""

import argparse
import time

from benchmarks.hook import figures

ARMS = ("none", "hook", "audit")


def measure(rounds):
    import torch

    import rankwatch

    rankwatch.watch(audit=True)
    from benchmarks.hook.training import Training, differences, hook_switch
    from rankwatch.probes.audit import weights
    from rankwatch.probes.optimizer_steps import step_counter

    job, switch_hook = Training(), hook_switch()
    backward, before_step, ask = torch.autograd.backward, step_counter.audit, weights._Sample.ask
    checks_us = []

    def timed_ask(*args):
        began_ns = time.thread_time_ns()
        ask(*args)
        checks_us.append((time.thread_time_ns() - began_ns) / 1000)

    def switch(arm):
        switch_hook(arm != "none")
        torch.autograd.backward = backward if arm == "audit" else backward.__wrapped__
        step_counter.audit = before_step if arm == "audit" else None

    weights._Sample.ask = timed_ask
    bare, plain, audited = job.alternate(switch, ARMS, rounds)
    figures.hand_in(
        bare=bare,
        plain=differences(plain, bare),
        audit=differences(audited, plain),
        checks=checks_us,
    )
    job.end()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=400)
    flags = vars(parser.parse_args())
    with (
        figures.real_server() as server,
        figures.start(__file__, 2, server.url, server.log.parent, flags) as job,
    ):
        ranks = figures.collect(job)
    print("CPU time on the training thread: median (95% interval)")
    for name, what in (
        ("bare", "a whole step without the hook"),
        ("plain", "  added by the plain hook"),
        ("audit", "  added to that by the audit"),
        ("checks", "one check of the weights"),
    ):
        figures.show(what, figures.median_with_interval(figures.pooled(ranks, name)), "us")


if __name__ == "__main__":
    measure(**figures.given()) if figures.given() else main()
