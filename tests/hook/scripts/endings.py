"""Ends in the way that the variable ENDING names."""

import os
import sys

import rankwatch

rankwatch.watch()
rankwatch.step()
match os.environ["ENDING"]:
    case "raise":
        raise ValueError("loss is nan")
    case "exit":
        sys.exit(3)
    case "hard exit":
        os._exit(4)
    case "caught exit":
        try:
            sys.exit(5)
        except SystemExit:
            rankwatch.step()
    case "interrupt":
        raise KeyboardInterrupt
