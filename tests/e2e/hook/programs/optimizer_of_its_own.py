"""An optimizer class of the script's takes keywords, and is sent to a Python that has no hook."""

import copy
import inspect
import pickle
import subprocess
import sys

import cloudpickle
import torch

import rankwatch

RECEIVER = """
import pickle, sys
sys.modules["rankwatch"] = None
optimizer = pickle.load(sys.stdin.buffer)
print(optimizer.step(optimizer=2), optimizer.param_groups[0]["lr"])
"""


def send(optimizer):
    print(optimizer.step(optimizer=1, original=2), inspect.signature(optimizer.step), flush=True)
    subprocess.run([sys.executable, "-c", RECEIVER], input=cloudpickle.dumps(optimizer), check=True)


def make():
    class Lookahead(torch.optim.SGD):
        def step(self, closure=None, **others):
            super().step(closure)
            return others

    return Lookahead([torch.ones(1, requires_grad=True)], lr=0.5)


make()  # so that watch() comes late, and adds global hooks too
rankwatch.watch()
send(make())
plain = torch.optim.Adam([torch.ones(1, requires_grad=True)])
torch.optim.lr_scheduler.StepLR(plain, 1)
print(pickle.loads(pickle.dumps(plain)).step(), copy.deepcopy(plain).step())
