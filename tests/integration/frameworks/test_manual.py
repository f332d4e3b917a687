"""Runs each snippet of docs/frameworks.md, after code that defines the names that it takes."""

from pathlib import Path

import pytest

from tests.support import environments
from tests.support.job import Job
from tests.support.manual import snippets, text

pytestmark = pytest.mark.integration

_TORCH = """
import torch
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
dataset = torch.randn(128, 8)
"""
#: For each heading: the environment, the processes to start, and what comes before the snippet.
SETTINGS = {
    "Lightning": (
        "trainers",
        2,
        "from kit import toy_loader\nfrom lightning_kit import Model\n"
        "model, train_loader, val_loader = Model(), toy_loader(4), toy_loader(2)",
    ),
    "Accelerate": (
        "trainers",
        2,
        f"{_TORCH}from types import SimpleNamespace\n"
        "model.register_forward_hook(lambda _, __, out: SimpleNamespace(loss=out.sum()))\n"
        "loader = torch.utils.data.DataLoader([{'input': row} for row in dataset], 32)",
    ),
    "Hugging Face Trainer": (
        "trainers",
        2,
        "from transformers_kit import Model, arguments, examples\n"
        "model, arguments, train, validation = Model(), arguments(), examples(2), examples(1)",
    ),
    "FSDP2, pipelining, torchdata and torch.compile": (
        "trainers",
        2,
        f"{_TORCH}import functools\n"
        "from torch.distributed.fsdp import fully_shard\n"
        "from torchdata.stateful_dataloader import StatefulDataLoader\n"
        "torch.distributed.init_process_group('gloo')\n"
        "torch.compile = functools.partial(torch.compile, backend='eager')\n"
        "model.register_forward_hook(lambda _, __, out: out.sum())\n"
        "checkpoint = {'loader': StatefulDataLoader(dataset, batch_size=32).state_dict()}",
    ),
    "Horovod": ("horovod", 1, ""),
    "MXNet": (
        "mxnet",
        1,
        "import mxnet\nnet = mxnet.gluon.nn.Dense(1, in_units=8)\nnet.initialize()",
    ),
    "PyTorch/XLA": ("xla", 1, "def train(rank): rankwatch.step()"),
    "Anything else": ("horovod", 1, "shards, gradients_of = range(3), float"),
}
VARIABLES = {"HF_HUB_OFFLINE": "1", "ACCELERATE_USE_CPU": "1"}
VARIABLES |= {"PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}  # or XLA looks for a cloud TPU


def test_no_snippet_is_left_out():
    """The one for JAX runs with the launchers' tests."""
    assert text("frameworks.md").count("```python") == len(SETTINGS) + 1


@pytest.mark.parametrize(
    "heading",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (x[0] in ("mxnet", "xla")))
        for name, x in SETTINGS.items()
    ],
)
def test_the_snippet_runs_and_is_watched(heading, server, tmp_path):
    environment, ranks, prelude = SETTINGS[heading]
    script = tmp_path / "train.py"
    script.write_text("\n".join([prelude, *snippets("frameworks.md", "python", heading)]))
    env = environments.variables(environment) | VARIABLES
    env["PYTHONPATH"] += f":{Path(__file__).parent / 'trainers'}"
    with Job(script, ranks, server.url, tmp_path, env) as job:
        assert job.wait() == [0] * ranks, job.output()
        run = server.wait_for_run(job, state="finished")
    assert (run["ranks_seen"], server.alerts(job)) == (ranks, [])
