"""Runs the GPU tests and the overhead benchmark on a machine that has torch but no network.

python tests/integration/nccl/offline.py gather       with a network: downloads wheels into .wheels/
python tests/integration/nccl/offline.py run [OUT]    without: leaves recordings in OUT
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
WHEELS = ROOT / ".wheels"
TARGET = ["--python-version=3.12", "--implementation=cp", "--only-binary=:all:"]
PLATFORMS = ("manylinux_2_28", "manylinux_2_17", "manylinux2014", "manylinux1")
#: Together with the installation, these keep the whole run under eight minutes.
TESTS_S, BENCHMARK_S = 290, 140


def gather():
    listed = re.search(
        r"^dependencies = \[(.*?)^]", (ROOT / "pyproject.toml").read_text(), re.S | re.M
    )
    shutil.rmtree(WHEELS, ignore_errors=True)
    platforms = [f"--platform={name}_x86_64" for name in PLATFORMS]
    needed = [*re.findall(r'"(.+)"', listed[1]), "pytest"]
    _pip("download", "--dest", WHEELS, *TARGET, *platforms, *needed)
    print(f"{sum(wheel.stat().st_size for wheel in WHEELS.iterdir()) >> 20} MiB in {WHEELS.name}/")


def run(out=ROOT / "tests" / "integration" / "nccl" / "recorded"):
    wheels, out = sorted(WHEELS.glob("*.whl")), Path(out).resolve()
    if not wheels:
        sys.exit("There are no wheels: run `make gpu-wheels` on a machine with a network.")
    with tempfile.TemporaryDirectory() as scratch:
        site, made = Path(scratch, "site"), Path(scratch, "made")
        _pip("install", "--no-index", "--no-deps", "--target", site, *wheels)
        paths = ROOT / "client_hook", ROOT / "server", site, os.environ.get("PYTHONPATH", "")
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        tests = [
            "pytest",
            "-v",
            "-m",
            "gpu",
            f"--record={made}",
            "tests/integration/nccl/test_real_gpu.py",
        ]
        codes = [
            _within(TESTS_S, tests, env),
            _within(BENCHMARK_S, ["benchmarks.gpu_overhead"], env),
        ]
        if made.exists():
            shutil.copytree(made, out, dirs_exist_ok=True)
            print(f"The recordings are in {out}.")
    sys.exit(any(codes))


def _within(limit_s, module, env):
    try:
        return subprocess.run(
            [sys.executable, "-m", *module], env=env, cwd=ROOT, timeout=limit_s
        ).returncode
    except subprocess.TimeoutExpired:
        print(f"{module[0]} was stopped after {limit_s} s.")
        return 1


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


if __name__ == "__main__":
    command = {"gather": gather, "run": run}.get("".join(sys.argv[1:2]))
    command(*sys.argv[2:]) if command else sys.exit(__doc__)
