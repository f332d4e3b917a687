"""Prints how many batches even() lets through, and how many collectives on the world it takes."""

import rankwatch
from kit import *

rank = join_group()
pair = dist.new_group([0, 1])


def measure(name, evened):
    before = dist.group.WORLD._get_sequence_number_for_group()
    batches = sum(1 for _ in evened)
    collectives = dist.group.WORLD._get_sequence_number_for_group() - before
    print(f"{name}: {batches} batches, {collectives} collectives")


sized = rankwatch.even(toy_loader(7 - rank))
measure("sized", sized)
measure("sized again", sized)
assert len(sized) == 5
measure("stream", rankwatch.even(toy_stream(6 - rank)))
measure("mixed", rankwatch.even(toy_stream(3) if rank else toy_loader(9)))
measure("empty", rankwatch.even(range(rank)))
if rank < 2:
    measure("pair", rankwatch.even(toy_loader(9 - rank), pair))
dist.barrier()
