"""Rank 0 raises, and the others wait for it in a collective."""

import os

from stage import pause

import rankwatch

rankwatch.watch()
rankwatch.step()
pause("all here")
if os.environ["RANK"] == "0":
    raise ValueError("loss is nan")
with rankwatch.collective("all_reduce"):
    pause("never")
