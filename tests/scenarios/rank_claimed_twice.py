"""Two processes are told that they are rank 1, and none that it is rank 2."""

import rankwatch
from kit import *

CASE = {
    "ranks": [0, 1, 1],
    "alerts": [{"kind": "never_joined", "culprits": [2], "says": ["twice"], "within_s": 35}],
}

rankwatch.watch()
mark()
join_group()
