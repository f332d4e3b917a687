"""The script's objects are finalised as it ends, while the modules that they need are whole."""

import json
import sys

import rankwatch


class Log:
    def __del__(self):
        print(json.dumps({"closed": True}), sys.meta_path)


rankwatch.watch()
log = Log()
rankwatch.step()
