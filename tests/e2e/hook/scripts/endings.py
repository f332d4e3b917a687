"""Ends in the way that the variable ENDING names."""

import os
import sys
import threading

import rankwatch


def give_up():
    raise SystemExit(7)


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
    case "raised exit":
        raise SystemExit(6)
    case "raised exit in a function":
        give_up()
    case "quit":
        exit(8)
    case "exit of a thread":
        thread = threading.Thread(target=sys.exit, args=(9,))
        thread.start()
        thread.join()
    case "interrupt":
        raise KeyboardInterrupt
