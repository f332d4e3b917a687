"""Passes ``watch()`` the keyword arguments in the variable ARGUMENTS."""

import json
import os

import rankwatch

rankwatch.watch(**json.loads(os.environ["ARGUMENTS"]))
rankwatch.step()
