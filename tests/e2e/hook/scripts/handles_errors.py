"""Spends most of its start-up in handlers, one short one after another, as an import can."""

import contextlib
import time

from stage import is_cued

import rankwatch

rankwatch.watch()
errors = []
while not is_cued("stop"):
    with contextlib.suppress(KeyError):
        try:
            {}["missing"]
        except KeyError as error:
            errors.append(error)
            time.sleep(0.05)
            raise
