"""The job destroys its group between two stages, and makes it again."""

import rankwatch
from kit import *

CASE = {"ranks": 2, "alerts": []}

rankwatch.watch()
for stage in range(2):
    store = f"file://{os.getcwd()}/store{stage}"
    dist.init_process_group("gloo", store, rank=int(os.environ["RANK"]), world_size=2)
    train(60)
    dist.destroy_process_group()
