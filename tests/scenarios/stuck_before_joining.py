"""One rank is stuck before it joins the group."""

import rankwatch
from kit import *

CASE = {
    "ranks": 3,
    "alerts": [
        {"kind": "rank_stalled", "culprits": [2], "says": ["init_process_group"], "within_s": 18}
    ],
}

rankwatch.watch()
if os.environ["RANK"] == "2":
    mark()
    time.sleep(600)  # @line
join_group()
