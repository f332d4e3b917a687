"""The words of ``same_data``, ``same_order``, ``replicas_differ`` and ``not_finite``."""

from __future__ import annotations

from rankwatch.protocol import DataPrint, NotFinite, Unshuffled
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Text, related
from rankwatch_server.diagnosis.partings import Parting


def same_data(alike: list[list[int]], found: DataPrint) -> Text:
    others = f"so do {words.listing(alike[1:], 3, say=words.ranks)}" if alike[1:] else None
    cure = (
        "give each rank its own part of the stream: split its files by rank in `__iter__`, or seed "
        "its generator with the rank"
        if found.is_stream
        else "give the loader `sampler=DistributedSampler(dataset)`. A sampler of your own must "
        "take its shard from `dist.get_rank()` and `dist.get_world_size()`"
    )
    return Text(
        summary=words.sentence(f"{words.ranks(alike[0], 'train')} on the same batches"),
        why=words.sentences(
            f"the first {words.batches(found.batches)} of the loader{words.at(found.site)} have "
            "the same fingerprint on these ranks, which average their gradients",
            others,
            f"nothing will hang, but {len(alike[0])} ranks do the work of one",
            None
            if found.is_fed_whole
            else "this is no fault if each takes its own part of a batch",
        ),
        next=words.sentence(cure),
        location=found.site,
    )


def same_order(found: Unshuffled) -> Text:
    return Text(
        summary="Every epoch has the same order, because `set_epoch` is not called.",
        why=words.sentences(
            f"the loader{words.at(found.site)} has begun {found.passes} training passes with its "
            f"DistributedSampler at epoch {found.sampler_epoch}",
            "that sampler shuffles by its epoch, so each rank gets the same batches each time",
        ),
        next="Call `sampler.set_epoch(epoch)` before each pass over the loader.",
        location=found.site,
    )


def replicas_differ(parting: Parting) -> Text:
    (rank, figure), (other, its_figure) = parting.sides
    who = words.ranks(parting.ranks, "steps", "step")
    if parting.kind == "rates":
        how = "another learning rate than the rest" if parting.has_majority else ""
        return Text(
            cause="learning_rates",
            summary=words.sentence(
                f"{who} with {how or 'different learning rates'}, {_since(parting)}"
            ),
            why=words.sentences(
                f"the optimizer{words.at(parting.site)} had a learning rate of {figure:.6g} on "
                f"rank {rank} and of {its_figure:.6g} on rank {other}",
                "their gradients are averaged but their weights are not, so the replicas drift "
                "apart",
            ),
            next="Make, load and step the scheduler alike on every rank. Give it the same total of "
            "steps, and all_reduce a metric before it goes to `ReduceLROnPlateau`.",
            location=parting.site,
        )
    how = "other weights than the rest" if parting.has_majority else "different weights"
    cure = (
        "Broadcast the weights from rank 0 before the first step, and all_reduce every gradient "
        "before each `optimizer.step()`."
        if parting.is_by_hand
        else "Load, clip and change weights, gradients and the optimizer's state in the same way "
        "on every rank. Look for a change under `if rank == 0`, or one that draws random numbers."
    )
    return Text(
        cause="weights",
        summary=words.sentence(
            f"{words.ranks(parting.ranks, 'has', 'have')} {how}, {_since(parting)}"
        ),
        why=words.sentences(
            f"a checksum of the weights of the optimizer{words.at(parting.site)} differs between "
            f"rank {rank} and rank {other}, which average their gradients",
            "nothing will hang, but they no longer train the same model",
        ),
        next=cure,
        location=parting.site,
    )


def _since(parting: Parting) -> str:
    parted = words.count(parting.parted)
    if parting.agreed is None:
        return "from the start" if parting.parted <= 1 else f"since step {parted} or before"
    if parting.agreed + 1 == parting.parted:
        return f"since step {parted}"
    return f"since a step between {words.count(parting.agreed + 1)} and {parted}"


def not_finite(culprits: list[int], later: list[int], first: NotFinite) -> Text:
    """With no culprits, it came on all ranks at once."""
    value, step = "NaN" if first.value == "nan" else "infinite", words.count(first.step)
    if not culprits:
        return Text(
            summary=f"The loss became {value} on all ranks at once, in step {step}.",
            why="No rank's batch stands out. The weights were probably spoilt in the step before, "
            "by a gradient that was not finite or by too large an update.",
            next="Go back to a checkpoint from before that step. Lower the learning rate, and clip "
            "with `clip_grad_norm_(..., error_if_nonfinite=True)`.",
            location=first.site,
        )
    batch = first.batch and (
        f"on rank {culprits[0]} it came from batch {words.count(first.batch)} of epoch "
        f"{first.epoch} of the loader{words.at(first.loader)}"
    )
    spread = f"{words.ranks(later)} followed, once the gradients were shared" if later else None
    return Text(
        summary=f"The loss was {value} first on {words.ranks(culprits)}, in step {step}.",
        why=words.sentences(batch or None, spread, "the job goes on, but learns nothing more"),
        next="Stop the job, and go back to a checkpoint from before that step. Look in that batch "
        "for a NaN, an empty mask or a zero that is divided by.",
        location=first.site,
        related=related(first.site, loader=first.loader),
    )
