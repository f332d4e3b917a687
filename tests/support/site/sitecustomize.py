"""Every Python that the tests start ends without taking its installed packages apart.

Collecting and clearing torch's modules takes two seconds, and copies a forked rank's whole heap.
The script's own module and the hook's are finalised as usual. WHOLE_EXIT=1 finalises everything.
"""

import atexit
import gc
import os
import sys


def _leave_packages_standing():
    if os.environ.get("WHOLE_EXIT") or "numpy" not in sys.modules:
        return
    import ctypes  # numpy has imported it

    installed = [
        name
        for name, module in list(sys.modules.items())
        if type(module) is type(sys) and "site-packages" in (vars(module).get("__file__") or "")
    ]
    kept = [sys.modules.pop(name) for name in installed]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
    gc.freeze()
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)  # with the exit code, before the static destructors


atexit.register(_leave_packages_standing)
