"""Installs the stand-ins for a GPU and NCCL, under ``.venv/standins``.

python -m tests.integration.nccl.bed
"""

import os
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from tests.support import environments
from tests.support.job import JOBS as GLOO_JOBS

SOURCES = Path(__file__).parent / "standins"
JOBS = Path(__file__).parent / "jobs"
#: By this name the hook takes their frames for a library's, as it does torch's.
PACKAGES = environments.ROOT / ".venv" / "standins" / "site-packages"
#: The pinned torch has ``ProcessGroupNCCL``, and the newest has ``ProcessGroupNCCL2``.
BACKENDS = {"nccl": None, "nccl2": "newest"}


def variables(backend):
    """What a job needs to run on that backend's stand-in."""
    assert _is_built(), "run `make test-integrations`, which builds the stand-ins"
    found = environments.variables(BACKENDS[backend]) if BACKENDS[backend] else {}
    paths = found.get("PYTHONPATH", GLOO_JOBS), PACKAGES, JOBS
    return found | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def build():
    print("Compiling the stand-in for ProcessGroupNCCL", flush=True)
    PACKAGES.mkdir(parents=True, exist_ok=True)
    (PACKAGES / "gpu").unlink(missing_ok=True)
    (PACKAGES / "gpu").symlink_to(SOURCES / "gpu")
    torch = Path(find_spec("torch").origin).parent
    includes = [torch / "include", torch / "include/torch/csrc/api/include", SOURCES / "shim"]
    command = [
        *("g++", "-std=c++20", "-O1", "-w", "-shared", "-fPIC"),
        *("-DUSE_DISTRIBUTED", "-DFMT_HEADER_ONLY"),
        *(f"-I{folder}" for folder in (*includes, sysconfig.get_path("include"))),
        *(SOURCES / "shim/shim.cpp", "-o", PACKAGES / "shim.so"),
        *(f"-L{torch / 'lib'}", f"-Wl,-rpath,{torch / 'lib'}"),
        *("-lc10", "-ltorch_cpu", "-ltorch_python"),
    ]
    subprocess.run(command, check=True)


def _is_built():
    shim = PACKAGES / "shim.so"
    return shim.exists() and shim.stat().st_mtime > (SOURCES / "shim/shim.cpp").stat().st_mtime


if __name__ == "__main__" and not _is_built():
    build()
