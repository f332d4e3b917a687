"""The hook's conduct beside a GPU, with stand-ins. tests/nccl/test_real_gpu.py has the real one."""

from tests.hook.driving import SCRIPTS, cue, noted, seen


def test_no_reading_during_a_capture_and_a_spin_is_not_work(server, launch):
    job = launch(SCRIPTS / "fake_gpu.py", 1)
    first = seen(server, job, doing="polling")["heard_at"]
    for _ in range(3):
        first = seen(server, job, when=lambda rank, at=first: rank["heard_at"] > at)["heard_at"]
    cue(job, "capturing")
    assert noted(job, "read while capturing") is False

    seen(server, job, doing="device", state="busy")
    cue(job, "looping")
    assert seen(server, job, doing="device", state="idle")["status"] == "Waiting for the device"
