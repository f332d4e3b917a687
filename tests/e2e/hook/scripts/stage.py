"""How a script talks to its test: through files, which work under any launcher."""

import json
import os
import time
from pathlib import Path


def is_cued(name):
    return Path(f"{name}.cue").exists()


def pause(name):
    while not is_cued(name):
        time.sleep(0.05)


def note(name, value=True):
    path = Path(f"{name}.{os.environ.get('RANK', 0)}.json")
    path.with_suffix(".part").write_text(json.dumps(value))
    path.with_suffix(".part").rename(path)
