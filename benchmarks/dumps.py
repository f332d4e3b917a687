"""How long does ``rankwatch analyze`` take, against only unpickling the same files?

python -m benchmarks.dumps [--ranks N]
"""

import argparse
import json
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.simulation.nccl import NcclJob

ENTRIES = 2000
CULPRIT = 9
FRAMES = [{"filename": f"/job/layer{n}.py", "line": n, "name": "forward"} for n in range(30)]


def write_dumps(folder, ranks):
    """A job of 16 ranks, copied with its ranks shifted. Only the world's group joins the copies."""
    job = NcclJob(2, 4, 2, steps=130)
    job.gpus[CULPRIT].cpu_stops_at = len(job.gpus[CULPRIT].program) - 2
    job.run()
    for local in range(16):
        dump = job.dump(local, ring=ENTRIES)
        config, names = dump["pg_config"], [e["process_group"][0] for e in dump["entries"]]
        for first in range(0, ranks, 16):
            if first == 16 and local == CULPRIT:
                job.gpus[CULPRIT].issued += 1  # the other copies have no culprit
                dump = job.dump(CULPRIT, ring=ENTRIES)
                names = [entry["process_group"][0] for entry in dump["entries"]]
            renamed = {
                name: name if name == "0" else str(int(name) + 2 * first) for name in job.members
            }
            for entry, name in zip(dump["entries"], names, strict=True):
                entry["process_group"], entry["frames"] = (renamed[name], "undefined"), FRAMES[:]
            members = {name: [first + rank for rank in job.members[name]] for name in config}
            members["0"] = list(range(ranks))
            dump["pg_config"] = {renamed[n]: {"ranks": str(r)} for n, r in members.items()}
            (folder / f"trace_{first + local}").write_bytes(pickle.dumps(dump, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=1024, help="a multiple of 16")
    ranks = parser.parse_args().ranks
    with tempfile.TemporaryDirectory() as name:
        write_dumps(folder := Path(name), ranks)
        began = time.perf_counter()
        entries = sum(len(pickle.loads(file.read_bytes())["entries"]) for file in folder.iterdir())
        bare_s, began = time.perf_counter() - began, time.perf_counter()
        command = [sys.executable, "-m", "rankwatch_server", "analyze", "--json", name]
        alerts = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["alerts"]
        taken_s = time.perf_counter() - began
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{ranks} dumps of {entries // ranks} entries; blamed {[a['culprits'] for a in alerts]}")
    print(f"{taken_s:.1f} s, {taken_s / bare_s:.1f} times unpickling alone; peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
