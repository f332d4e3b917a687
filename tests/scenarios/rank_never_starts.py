"""The scheduler starts three tasks of a job that expects four."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "world_size": 4,
    "alerts": [{"kind": "never_joined", "culprits": [3], "within_s": 35}],
}

rankwatch.watch()
mark()
join_group()
