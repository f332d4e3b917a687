"""The functions that end a process are pickled, copied and kept in a class, like any built-in."""

import copy
import os
import pickle
import sys

import rankwatch

rankwatch.watch()


class Trainer:
    give_up = sys.exit


for function in sys.exit, os._exit:
    print(function, pickle.loads(pickle.dumps(function)) is function is copy.deepcopy(function))
for leave in Trainer().give_up, exit:
    try:
        leave(3)
    except SystemExit as ending:
        print(ending.code)
