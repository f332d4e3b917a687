"""All the hook's benchmarks, one after another. Each also runs alone, and has its own flags.

python -m benchmarks.hook
"""

import subprocess
import sys

codes = []
NAMES = "steps audit collectives rival background recorder startup memory groups exits"
for name in NAMES.split():
    print(f"\npython -m benchmarks.hook.{name}", flush=True)
    codes.append(subprocess.run([sys.executable, "-m", f"benchmarks.hook.{name}"]).returncode)
sys.exit(any(codes))
