"""Waits inside an installed package, in a method that its dataclass has had generated."""

import os
import sys
from pathlib import Path

import rankwatch

Path("site-packages").mkdir()
Path("site-packages/trainer.py").write_text(
    "import dataclasses, stage\n"
    "@dataclasses.dataclass\n"
    "class Config:\n"
    "    def __post_init__(self):\n"
    "        stage.pause('never')\n"
)
Path("site-packages/stage.py").write_text((Path(__file__).parent / "stage.py").read_text())
sys.path.insert(0, os.path.abspath("site-packages"))
rankwatch.watch()
import trainer

trainer.Config()
