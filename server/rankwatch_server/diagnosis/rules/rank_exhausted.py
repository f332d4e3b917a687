"""A rank's data ended, a peer drew beyond that end in the same pass, and the job is blocked."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import NamedTuple

from rankwatch.protocol import Frame, Op, Pass, is_pair_lane
from rankwatch_server.diagnosis import words
from rankwatch_server.diagnosis.findings import Finding
from rankwatch_server.diagnosis.loops.cohorts import Cohort, find_cohorts
from rankwatch_server.diagnosis.rules.uneven_loaders import cure
from rankwatch_server.diagnosis.situation import Situation
from rankwatch_server.diagnosis.snapshot import RankFacts, is_complete, loop_of
from rankwatch_server.diagnosis.text import activity
from rankwatch_server.diagnosis.waits.graph import Wait, first_timeout, lane_of, line_of, waiters_of

#: Ranks that wait in a loop are alike, so a few of them stand for all.
MAX_WITNESSES = 4
#: A loop's last batch, and what follows it, meet a peer's next batch within this many beats.
COLLISION_BEATS = 3


class Shortfall(NamedTuple):
    short: Pass
    peer: RankFacts
    long: Pass
    lane: str
    #: The peer died before it could report how far it had drawn.
    aborted: bool = False


def find(situation: Situation) -> Finding | None:
    found: dict[int, Shortfall] = {}
    for wait in situation.graph.waits:
        if situation.is_blocked(wait):
            _add_short_ranks(situation, wait, found)
    found = found or _ranks_that_aborted_a_peer(situation)
    if not found:
        return None
    _add_ranks_that_ended_alike(situation, found)
    return _finding(situation, found)


def _add_short_ranks(situation: Situation, wait: Wait, found: dict[int, Shortfall]) -> None:
    # A short rank has either not come, or has come with whatever follows its loop.
    ranks, disagree = situation.ranks, wait.mixed
    suspects = [rank for rank in wait.missing if rank not in found and _may_be_out(ranks[rank])]
    for rank in wait.waiters if disagree or wait.failed else ():
        ended = ranks[rank].lost_at or any(map(is_complete, ranks[rank].passes.values()))
        if ended and rank not in found:
            suspects.append(rank)
    if not suspects:
        return
    looping = {rank: op for rank, op in wait.waiters.items() if is_in_loop(ranks[rank], op)}
    witnesses = _witnesses(situation, looping)
    for rank in suspects if witnesses else ():
        if rank in looping and not disagree:
            continue
        facts, lost = ranks[rank], situation.presence[rank] == "lost"
        # A rank that cycles its loader and stalls in the middle of it has not run out of data.
        stuck = rank in wait.waiters or (
            situation.state(rank) not in ("busy", "running")
            and (latest := facts.current_pass()) is not None
            and is_complete(latest)
        )
        elsewhere = rank in wait.waiters and disagree
        for peer, lane in witnesses:
            shortfall = _compare(facts, peer, lane, stuck=stuck, lost=lost, elsewhere=elsewhere)
            if shortfall is not None:
                found[rank] = shortfall
                break


def _may_be_out(facts: RankFacts) -> bool:
    """A rank that has not come, and is in the middle of each of its loops, is not out of data."""
    for number in (*facts.current, *facts.loops.values()):
        if is_complete(facts.passes[number]):
            return True
    return facts.lost_at is not None


def _witnesses(situation: Situation, looping: dict[int, Op]) -> list[tuple[RankFacts, str]]:
    """Those that drew most, each with its lane. One that would only repeat another is left out."""
    ranks = situation.ranks
    found: list[tuple[RankFacts, str]] = []
    for rank in sorted(looping, key=lambda each: -ranks[each].report.batches)[:MAX_WITNESSES]:
        facts, lane = ranks[rank], lane_of(rank, looping[rank])
        if not found or _story(facts, lane) != _story(*found[-1]):
            found.append((facts, lane))
    return found


def _story(facts: RankFacts, lane: str) -> tuple[str, list[object]]:
    return lane, [
        (w.epoch, w.site, w.state, w.position, w.length, w.start.get(lane), w.rhythms.get(lane))
        for w in facts.passes.values()
    ]


def _ranks_that_aborted_a_peer(situation: Situation) -> dict[int, Shortfall]:
    """What follows a short rank's loop meets a peer's next batch, and the sizes kill the peer.

    Its last report is then a moment old. But a rank reports the end of its data at once, so one
    that died in the middle of its pass, just as another's ended, most likely had more.
    """
    gone = situation.who_is("lost") if situation.departed else []
    lost = [peer for peer in gone if peer.report.error is None]
    found = {}
    for wait in situation.graph.waits if lost else ():
        for rank, op in wait.waiters.items() if wait.failed else ():
            facts, lane = situation.ranks[rank], lane_of(rank, op)
            if not any(
                _has_just_ended(facts, loader_pass, lane) for loader_pass in facts.passes.values()
            ):
                continue
            for peer in lost[:MAX_WITNESSES]:
                for long in peer.current_passes():
                    short = _counterpart(facts, peer, long, lane)
                    if short and _had_more(long, short) and _has_just_ended(facts, short, lane):
                        found[rank] = Shortfall(short, peer, long, lane, aborted=True)
    return found


def _had_more(long: Pass, short: Pass) -> bool:
    if long.evened or short.evened or long.bounded or short.bounded:
        return False
    if long.position > short.position:
        return True
    return long.state == "open" and (long.length is None or long.length > short.position)


def _has_just_ended(facts: RankFacts, loader_pass: Pass, lane: str) -> bool:
    rhythm = loader_pass.rhythms.get(lane)
    if rhythm is None or not is_complete(loader_pass):
        return False
    since = facts.report.lanes.get(lane, 0) - rhythm.count
    return since <= COLLISION_BEATS * max((ops for _, ops, _ in rhythm.beats), default=0)


def is_in_loop(facts: RankFacts, op: Op) -> bool:
    """Whether an operation belongs to a loop over a loader, rather than to what follows it."""
    lane = lane_of(facts.rank, op)
    count = facts.report.lanes.get(lane, 0)
    for loader_pass in facts.current_passes():
        rhythm, start = loader_pass.rhythms.get(lane), loader_pass.start.get(lane, 0)
        if loader_pass.state == "open" and count - _unfinished(facts, op) <= (
            rhythm.count if rhythm else start
        ):
            return True  # the first operation since the latest draw
        if rhythm is not None and (is_pair_lane(lane) or _recurs(facts, op, count - start)):
            return True
    return False


def _unfinished(facts: RankFacts, op: Op) -> int:
    issued = facts.evidence.issued.get(op.channel, op.number) if facts.evidence else op.number
    return issued - op.number + 1


def _recurs(facts: RankFacts, op: Op, within: int) -> bool:
    recent = [e for e in facts.evidence.recent if e.channel == op.channel] if facts.evidence else []
    return any(
        each.number < op.number
        and (each.name, each.shapes, each.site) == (op.name, op.shapes, op.site)
        for each in recent[-max(1, within) :]
    )


def _compare(
    facts: RankFacts, peer: RankFacts, lane: str, *, stuck: bool, lost: bool, elsewhere: bool
) -> Shortfall | None:
    """Judge by the last pass that the two began together."""
    loops = {loop_of(peer.passes[number]) for number in peer.current}
    for long in reversed(peer.passes.values()):
        if long.evened or (loop := loop_of(long)) not in loops:
            continue
        short = _counterpart(facts, peer, long, lane)
        if short is None:
            continue
        if lost and short.state == "open" and short.position < (short.length or 0) <= long.position:
            # Its last report is old: the peer could not have come this far without it.
            short = copy.copy(short)
            short.position = short.length or 0
        ran_short = is_complete(short) and not short.evened
        if ran_short and long.position <= short.position:
            latest = short.state == "open" and short.number == max(facts.passes)
            ran_short = (lost or elsewhere or not latest) and _is_about_to_draw(long, short)
        if ran_short and _still_matters(
            facts, short, long, lane, long.number in peer.current, stuck=stuck
        ):
            return Shortfall(short, peer, long, lane)
        loops.discard(loop)
        if not loops:
            break
    return None


def _is_about_to_draw(long: Pass, short: Pass) -> bool:
    """A loop that communicates before each draw blocks without drawing the batch too many."""
    level = long.state == "open" and long.position == short.position
    return level and not long.bounded and (long.length or 0) > short.position


def _still_matters(
    facts: RankFacts, short: Pass, long: Pass, lane: str, ongoing: bool, *, stuck: bool
) -> bool:
    loop = loop_of(short)
    later = [w for w in facts.passes.values() if w.number > short.number and loop_of(w) == loop]
    if not later:
        return ongoing
    # It went into its next epoch, and has paired other batches with its peers' ever since.
    rhythm = long.rhythms.get(lane)
    drifted = ongoing or (rhythm is not None and later[0].start.get(lane, 0) < rhythm.count)
    return drifted and stuck and (is_complete(later[-1]) or len(later) == 1)


def _began_with(facts: RankFacts, long: Pass, lane: str) -> list[Pass]:
    if is_pair_lane(lane):
        return [
            loader_pass for loader_pass in facts.passes.values() if loader_pass.epoch == long.epoch
        ]
    start = long.start.get(lane, 0)
    return [
        loader_pass
        for loader_pass in facts.passes.values()
        if loader_pass.start.get(lane, 0) == start
    ]


def _counterpart(facts: RankFacts, peer: RankFacts, long: Pass, lane: str) -> Pass | None:
    began, loop = _began_with(facts, long, lane), loop_of(long)
    same = [loader_pass for loader_pass in began if loop_of(loader_pass) == loop]
    if same:
        loader_pass = same[0]
        if len(same) > 1:
            twins = [each.number for each in _began_with(peer, long, lane) if loop_of(each) == loop]
            loader_pass = same[min(twins.index(long.number), len(same) - 1)]
        # A loop that both run for training and evaluation: without communication, only its epoch.
        return (
            loader_pass if lane in loader_pass.rhythms or loader_pass.epoch == long.epoch else None
        )
    communicating = [loader_pass for loader_pass in began if lane in loader_pass.rhythms]
    alone = sum(lane in loader_pass.rhythms for loader_pass in _began_with(peer, long, lane)) <= 1
    return communicating[-1] if len(communicating) == 1 and alone else None


def _add_ranks_that_ended_alike(situation: Situation, found: dict[int, Shortfall]) -> None:
    """A later pipeline stage, or another group's member, ended short without holding anyone up."""
    ended = [
        facts
        for rank, facts in situation.ranks.items()
        if rank in found or any(is_complete(facts.passes[number]) for number in facts.current)
    ]
    lanes = {lane for facts in ended if facts.rank not in found for lane in facts.rhythm_prints}
    if not lanes:
        return
    cohorts_of: dict[tuple[int, int], list[Cohort]] = defaultdict(list)
    for cohort in find_cohorts(ended, lanes):
        for member in cohort.members:
            cohorts_of[member.facts.rank, member.loader_pass.number].append(cohort)
    queue, seen = list(found), set()
    for rank in queue:
        shortfall = found[rank]
        for cohort in cohorts_of[rank, shortfall.short.number]:
            if id(cohort) in seen:
                continue
            seen.add(id(cohort))
            for member in cohort.members:
                facts, loader_pass = member.facts, member.loader_pass
                alike = (
                    is_complete(loader_pass) and loader_pass.position == shortfall.short.position
                )
                if alike and facts.rank not in found:
                    found[facts.rank] = shortfall._replace(short=loader_pass)
                    queue.append(facts.rank)


def _finding(situation: Situation, found: dict[int, Shortfall]) -> Finding:
    culprits = sorted(found)
    rank = min(culprits, key=lambda each: found[each].short.position)
    facts, (short, peer, long, _, aborted) = situation.ranks[rank], found[rank]
    waiting = waiters_of(situation.graph.waits, but=culprits)
    ended = f"ran out of data after {words.batches(short.position)}"
    if not short.position:
        ended = "got no data (0 batches)"
    dataset = short.dataset + ("" if short.size is None else f" of {words.count(short.size)}")
    drew = f"drew batch {words.count(short.position + 1)}"
    if long.position <= short.position:
        drew = f"was due to draw batch {words.count(short.position + 1)}"
    drew += "" if long.length is None else f" of {words.count(long.length)}"
    if aborted:
        fate = f"rank {peer.rank} died as it went on"
        if long.length is None and long.position <= short.position:
            fate = f"rank {peer.rank} probably had more, and died as it went on"
            drew = f"had not reached its end when last heard, at batch {words.count(long.position)}"
        drew += "; operations of different sizes can abort a rank"
    else:
        first = situation.graph.waits_of[peer.rank][0]
        verb = ("failed", "failed") if first.failed else ("waits", "wait")
        fate = (
            f"{words.ranks(waiting or [peer.rank], *verb)} {'waiting ' * first.failed}"
            f"for {words.them(culprits)} in {first.waiters[peer.rank].name}"
        )
    return Finding(
        kind="rank_exhausted",
        severity="critical",
        culprits=culprits,
        waiting=waiting,
        summary=words.sentence(f"{words.ranks(culprits)} {ended}; {fate}"),
        why=words.sentences(
            f"rank {rank}'s loader{words.at(short.site)} ({dataset}) ended in epoch {short.epoch}, "
            f"and {_went_on(situation, facts)}",
            f"in the same pass rank {peer.rank} {drew}",
        ),
        next=cure(facts),
        location=_location(situation, facts) or short.site,
        timeout_at=first_timeout(situation.graph.waits),
        details={"batches": short.position, "epoch": short.epoch, "peer_batches": long.position},
    )


def _went_on(situation: Situation, facts: RankFacts) -> str:
    waits = situation.graph.waits_of.get(facts.rank)
    if waits:
        op = waits[0].waiters[facts.rank]
        return f"it moved on to {words.operation(op)}{words.at(line_of(facts, op))}"
    if situation.presence[facts.rank] in ("ended", "lost"):
        return "it has exited"
    return f"it is now {activity.describe(situation, facts.rank)}"


def _location(situation: Situation, facts: RankFacts) -> Frame | None:
    waits = situation.graph.waits_of.get(facts.rank)
    if waits:
        return line_of(facts, waits[0].waiters[facts.rank])
    return facts.report.activity.where if situation.presence[facts.rank] == "live" else None
