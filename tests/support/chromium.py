"""Finds the browser. Chromium's headless shell takes much less CPU time than the whole of it."""

import os
import shutil

MISSING = "No browser: install chromium-headless-shell, or set RANKWATCH_CHROMIUM to Chrome's path."


def path():
    found = filter(None, map(shutil.which, ("chromium-headless-shell", "chromium")))
    return os.environ.get("RANKWATCH_CHROMIUM") or next(found, None)
