"""Faults in layouts too large for real processes, judged from simulated dumps of both kinds."""

import random

import pytest

from tests.integration.nccl import paths
from tests.support.simulation.nccl import Call, NcclJob

#: Tensor, pipeline and data parallelism.
LAYOUTS = [(1, 1, 4), (4, 1, 1), (1, 4, 1), (2, 2, 2), (2, 4, 1), (1, 3, 2), (2, 3, 3)]
TRIALS = 4


@pytest.fixture(params=["whole dumps", "active entries"])
def judge(request, tmp_path):
    def blamed(job):
        findings = paths.from_files(job.run(), tmp_path, only_active="active" in request.param)
        return [(finding.kind, finding.culprits) for finding in findings]

    return blamed


@pytest.fixture(params=[False, True], ids=["single messages", "batches"])
def batched(request):
    return request.param


def trials(layout, **options):
    """Jobs with a rank, and a point in its second step that is no wait for the device."""
    chance = random.Random(str(layout))
    for _ in range(TRIALS):
        job = NcclJob(*layout, **options)
        gpu = chance.choice(job.gpus)
        step = len(gpu.program) // 3
        yield job, gpu, step + chance.randrange(step - 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_rank_whose_cpu_stops(judge, layout, batched):
    for job, gpu, gpu.cpu_stops_at in trials(layout, batched=batched):
        assert judge(job) == [("rank_stalled", [gpu.rank])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_gpu_that_fails_is_blamed_although_it_has_queued_everything(judge, layout, batched):
    for job, gpu, gpu.errs_at in trials(layout, batched=batched):
        assert judge(job) == [("rank_stalled", [gpu.rank])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_that_hangs_is_found_with_timing(judge, layout, batched):
    for job, gpu, gpu.device_stops_at in trials(layout, batched=batched, timed=True):
        assert judge(job) == [("rank_stalled", [gpu.rank])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_timing_a_kernel_that_hangs_blames_no_other_rank(judge, layout, batched):
    for job, gpu, gpu.device_stops_at in trials(layout, batched=batched):
        assert judge(job) in ([("comm_stalled", [])], [("rank_stalled", [gpu.rank])])


@pytest.mark.parametrize("timed", [False, True])
def test_a_collective_that_the_network_drops(judge, batched, timed):
    job = NcclJob(2, 2, 2, batched=batched, timed=timed)
    job.network_fails_at = job.gpus[5].groups[1], None, 11
    assert judge(job) == [("comm_stalled", [])]


def test_the_verdict_says_what_timing_would_add(tmp_path):
    job = NcclJob(1, 1, 4)
    job.gpus[2].device_stops_at = 8
    (finding,) = paths.from_files(job.run(), tmp_path)
    assert finding.summary.endswith("suspect the network, or a hung GPU.")
    assert "TORCH_NCCL_ENABLE_TIMING=1" in finding.why


def test_an_extra_collective(judge):
    job = NcclJob(4, 2, 1)
    job.gpus[6].program.insert(20, [Call(job.gpus[6].groups[1], "broadcast")])
    assert judge(job) == [("collective_mismatch", [6])]


def test_groups_visited_in_different_orders(judge):
    job = NcclJob(2, 1, 2)
    for program in (job.gpus[1].program, job.gpus[2].program):
        program[15], program[16] = program[16], program[15]
    assert judge(job) == [("collective_mismatch", [0, 1, 2, 3])]


def test_two_faults_at_once(judge):
    job = NcclJob(2, 2, 2)
    job.gpus[0].cpu_stops_at = job.gpus[3].cpu_stops_at = 19
    assert judge(job) == [("rank_stalled", [0, 3])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_job_that_finished_leaves_nothing_to_blame(layout, batched, tmp_path):
    job = NcclJob(*layout, batched=batched).run()
    assert paths.from_files(job, tmp_path) == []
    assert paths.from_files(job, tmp_path, only_active=True) == []


def test_a_ring_that_has_lost_even_the_oldest_unfinished_entry(tmp_path):
    job = NcclJob(2, 1, 2, steps=40)
    for gpu in job.gpus:
        gpu.program = [calls for calls in gpu.program if calls]
    job.gpus[1].cpu_stops_at = 150
    (finding,) = paths.from_files(job.run(), tmp_path, ring=120)
    assert (finding.kind, finding.culprits) == ("rank_stalled", [1])
