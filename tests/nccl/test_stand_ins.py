"""The real hook and server watch real torch jobs, over stand-ins for a GPU and for NCCL."""

import pytest

from tests.harness.cases import run_case
from tests.harness.server import Server
from tests.nccl import bed

pytestmark = pytest.mark.integration

BOTH, OLD, NEW = ("nccl", "nccl2"), ("nccl",), ("nccl2",)
SETTINGS = {
    "": {},
    "recorder off": {"TORCH_FR_BUFFER_SIZE": "0"},
    "blocking wait": {"TORCH_NCCL_BLOCKING_WAIT": "1"},
}
CASES = [
    ("healthy_ddp", BOTH),
    ("healthy_every_operation", NEW),
    ("healthy_fsdp", NEW),
    ("healthy_pipeline", BOTH),
    ("healthy_graph", BOTH),
    ("healthy_compilation", NEW),
    ("healthy_slow_start", BOTH),
    ("healthy_trailing_cpu", OLD),
    ("ddp_rank_sleeps", NEW),
    ("ddp_rank_sleeps", NEW, "recorder off"),
    ("ddp_rank_sleeps", OLD, "blocking wait"),
    ("ddp_stream_runs_dry", NEW),
    ("ddp_device_stops", NEW),
    ("ddp_device_stops", OLD, "blocking wait"),
    ("ddp_timed_device_stops", OLD),
    ("backward_blocks", NEW),
    ("fsdp_rank_sleeps", NEW),
    ("fsdp_device_stops", NEW),
    ("tensor_parallel_extra_call", NEW),
    ("pipeline_stage_sleeps", BOTH),
    ("batch_peer_sleeps", NEW, "recorder off"),
    ("batch_peer_sleeps", OLD, "blocking wait"),
    ("messages_cross", NEW),
    ("graph_rank_sleeps", NEW),
    ("first_receive_connects", OLD),
    ("first_collective_connects", BOTH),
    ("new_group_needs_everyone", NEW),
    ("split_group_needs_everyone", NEW),
    ("never_connects", BOTH),
    ("first_collective_hangs", NEW),
    ("waiter_holds_the_gil", NEW),
    ("watchdog_aborts", BOTH),
    ("slow_device", NEW),
    ("timed_slow_device", OLD),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With half the usual patience, so that the jobs' pauses can be half as long."""
    with Server(tmp_path_factory.mktemp("server"), "--stall-s", 5) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.mark.parametrize(
    ("name", "backend", "setting"),
    [(name, backend, "".join(setting)) for name, on, *setting in CASES for backend in on],
)
def test_the_verdict_is_right(name, backend, setting, server, tmp_path):
    env = bed.variables(backend) | SETTINGS[setting]
    outcome = run_case(bed.JOBS / f"{name}.py", server, tmp_path, env)
    assert outcome.problems == [], outcome.output
