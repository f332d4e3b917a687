"""``torchrun placed.py``, from a launcher that is itself watched."""

import os
from pathlib import Path

from torch.distributed.run import main

import rankwatch

rankwatch.watch()
master = ["--master-addr=127.0.0.1", f"--master-port={os.environ['MASTER_PORT']}"]
main(["--nproc-per-node=3", *master, str(Path(__file__).with_name("placed.py"))])
