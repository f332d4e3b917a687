"""One rank stops replaying a graph that holds a collective."""

import gpu
import rankwatch
from trainers import *

CASE = {
    "ranks": 2,
    "alerts": [{"kind": "rank_stalled", "culprits": [1], "says": ["CUDA graph"], "within_s": 15}],
}

rankwatch.watch()
rank, tensor, graph = gpu.join_group(), torch.ones(4), torch.cuda.CUDAGraph()
dist.all_reduce(tensor)
graph.capture_begin()
dist.all_reduce(tensor)
graph.capture_end()
for index in range(100):
    if (rank, index) == (1, 20):
        mark()
        time.sleep(300)  # @line
    graph.replay()
    gpu.synchronize()
