"""Starts two ranks as torchrun does, in sessions of their own, without importing torch."""

import os
import subprocess
import sys

shared = os.environ | {"WORLD_SIZE": "2"}
ranks = [
    subprocess.Popen(
        [sys.executable, *sys.argv[1:]], env=shared | {"RANK": rank}, start_new_session=True
    )
    for rank in "01"
]
code = max(rank.wait() for rank in ranks)
print("the launcher's own last words", flush=True)
sys.exit(code)
