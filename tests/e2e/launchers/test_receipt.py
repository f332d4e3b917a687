"""``rankwatch run`` ends every job with how it ended and where its time went."""

import re

from tests.e2e.launchers.commands import PYTHON, SCRIPTS, TORCHRUN
from tests.support.processes import RECEIPT

STEPS = "import rankwatch; rankwatch.watch(); rankwatch.step()"


def test_the_receipt_has_the_ending_the_fault_the_time_and_the_best_change(run):
    job = run(TORCHRUN, "--standalone", "--nproc-per-node=2", SCRIPTS / "starved.py", "same")
    assert job.wait() == 0
    receipt = RECEIPT.search(job.output())[0].replace("[rankwatch] ", "")
    assert len(receipt.splitlines()) <= 8
    assert receipt.startswith(f"{job.name}: Finished after 20 steps.\n  WARNING same_data: ")
    assert re.search(r"time: +\d+ s, at [\d.]+ steps/s: .*\d+% waiting for data", receipt)
    assert re.search(r"\d+% of each step waits for data, with num_workers=0 at starved.py", receipt)


def test_a_flag_turns_it_off(run):
    jobs = run("--", PYTHON, "-c", STEPS), run("--no-receipt", "--", PYTHON, "-c", STEPS)
    assert [job.wait() for job in jobs] == [0, 0]
    assert ["Finished after 1 step." in job.output() for job in jobs] == [True, False]
