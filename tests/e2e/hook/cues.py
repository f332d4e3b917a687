"""Moves the scripts on from their pauses, and reads what the server knows of them."""

import json
from pathlib import Path

from tests.support.processes import wait_until

SCRIPTS = Path(__file__).parent / "scripts"
#: Python 3.12 warns of a fork in any process with threads, which torch's own make this one.
STRICT = {"PYTHONWARNINGS": "error,ignore:This process:DeprecationWarning"}


def cue(job, name):
    (job.folder / f"{name}.cue").touch()


def noted(job, name, rank=0):
    """The value that the script passed to ``note()``, once it has."""
    path = job.folder / f"{name}.{rank}.json"
    wait_until(path.exists, lambda: f"{path.name}; the job printed {job.output()}", 240)
    return json.loads(path.read_text())


def seen(server, job, rank=0, when=lambda rank: True, **wanted):
    """A rank of the job's newest run, once it has the wanted fields and ``when`` holds."""
    path = f"runs/{server.wait_for_run(job)['id']}/ranks/{rank}"

    def matching():
        found = server.get(path)
        return found if has(found, **wanted) and when(found) else None

    return wait_until(matching, lambda: f"{wanted} in {server.get(path)}\n{job.output()}")


def has(found, **wanted):
    return wanted.items() <= found.items()


def pick(found, *names):
    return tuple(found[name] for name in names)


def line_of(script, text):
    lines = (SCRIPTS / script).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number
