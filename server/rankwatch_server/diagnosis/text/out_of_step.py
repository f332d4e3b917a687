"""The words of ``out_of_step``, which other alerts quote."""

from __future__ import annotations

from rankwatch.protocol import is_pair_lane
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Cause, Text
from rankwatch_server.diagnosis.loops.divergence import Divergence

SKIP_TOGETHER = (
    "Skip on all ranks or on none: agree with an `all_reduce` of a flag, or keep the backward "
    "pass and multiply the loss by zero. Look for a `continue` or a caught exception in the loop."
)
_CURES: dict[Cause, str] = {
    "skipped_batch": SKIP_TOGETHER,
    "extra_operation": "Find the collective that only some ranks call in the loop, and call it on "
    "all.",
    "omitted_operation": "Find the collective or the backward pass in the loop that a condition "
    "guards, and run it on all ranks: agree on skipping with an `all_reduce` of a flag.",
}


def cause(found: Divergence) -> Cause:
    if not found.skipped:
        return "extra_operation"
    return "skipped_batch" if found.is_whole else "omitted_operation"


def what_happened(found: Divergence) -> str:
    batch = f"batch {words.count(found.batch)} of epoch {found.epoch}"
    what = {
        "skipped_batch": f"skipped {batch}, or its backward pass",
        "omitted_operation": f"skipped a part of {batch} that communicates",
        "extra_operation": f"issued an extra collective in {batch}",
    }
    return f"{words.ranks(found.culprits)} {what[cause(found)]}"


def cure(found: Divergence) -> str:
    return _CURES[cause(found)]


def text(found: Divergence) -> Text:
    operations = words.count(found.gap, "message" if is_pair_lane(found.lane) else "collective")
    return Text(
        summary=words.sentence(f"{what_happened(found)}; the ranks are now out of step"),
        why=words.sentences(
            f"until then every rank issued the same operations for each batch of the "
            f"loop{words.at(found.site)}",
            f"in batch {words.count(found.batch)} (index {words.count(found.batch - 1)}), "
            f"{words.ranks(found.culprits)} issued {operations} "
            f"{'fewer' if found.skipped else 'more'} than {words.ranks(found.others)}",
            "each exchange since pairs different batches, and if the loop runs to the end of "
            "its data, the job will hang there",
        ),
        next=cure(found),
        location=found.site,
        cause=cause(found),
    )
