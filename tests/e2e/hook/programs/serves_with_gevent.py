"""Under gevent, patched before or after the hook starts, SIGTERM still ends the job."""

import subprocess
import sys

SERVER = """
import os, signal, sys
steps = {
    "patch": "from gevent import monkey; monkey.patch_all()",
    "watch": "import rankwatch; rankwatch.watch()",
}
for step in sys.argv[1:]:
    exec(steps[step])
import threading, time
time.sleep(1.2)
print(threading.active_count(), signal.pthread_sigmask(signal.SIG_BLOCK, []), flush=True)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(5)
"""

for order in ("patch", "watch"), ("watch", "patch"):
    print(subprocess.run([sys.executable, "-c", SERVER, *order]).returncode, flush=True)
