"""States its facts by hand, with no framework."""

import os

from stage import note, pause

import rankwatch

rankwatch.watch()
shards = rankwatch.track(range(5), "shards")
for shard in shards:
    with rankwatch.collective("average"):
        rankwatch.step()
    if shard == 2:
        pause("third shard")

note("drawn", [len(shards), list(rankwatch.track(letter for letter in "abc"))])
if os.environ["RANK"] == "1":
    with rankwatch.phase("download", expect_s=600):
        pause("downloaded")
with rankwatch.collective("vote"):
    pause("downloaded")
