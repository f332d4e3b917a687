"""What do ``import rankwatch`` and ``watch()`` cost a fresh process?

python -m benchmarks.hook.startup [--rounds N]

Fresh processes take turns, with bytecode caches as after a pip install. Each reads its CPU time
and resident memory around the lines under test. The hook imports nothing later, on its thread.
"""

import argparse
import json
import os
import subprocess
import sys

from benchmarks.hook import figures
from rankwatch_server.launcher import environment

GOAL_MS, GOAL_MB, GOAL_HELPER_MS = 50, 10, 10
FRAMEWORKS = {"torch", "numpy", "jax", "tensorflow", "mxnet", "horovod", "torch_xla"}
WATCH = "import rankwatch; rankwatch.watch()"

PROGRAM = """
import os, sys, time
def used():
    with open("/proc/self/statm") as file:
        pages = int(file.read().split()[1])
    return time.process_time() * 1000, pages * os.sysconf("SC_PAGE_SIZE") / 1e6
{before}
ms, mb = used()
{timed}
after, modules = used(), set(sys.modules)
time.sleep({linger_s})
later = sorted(set(sys.modules) - modules)
import json
print(json.dumps(dict(ms=after[0] - ms, mb=after[1] - mb, modules=sorted(modules), later=later)))
"""


def run(env, timed, before="", linger_s=0):
    program = PROGRAM.format(before=before, timed=timed, linger_s=linger_s)
    done = subprocess.run([sys.executable, "-c", program], env=env, stdout=subprocess.PIPE)
    done.check_returncode()
    return json.loads(done.stdout)


def child_ms(env):
    program = "import time; print(time.process_time() * 1000)"
    return float(subprocess.check_output([sys.executable, "-c", program], env=env))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    with figures.real_server() as server:
        plain = os.environ | {"RANKWATCH_URL": server.url, "RANK": "0", "WORLD_SIZE": "1"}
        caches = str(server.log.parent / "bytecode")
        env = plain | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": caches}
        first = run(env, WATCH, linger_s=1.5)
        in_torch = set(run(plain, "import torch")["modules"])
        shared = [
            name
            for name in first["modules"]
            if name in in_torch and name.partition(".")[0] in sys.stdlib_module_names
        ]
        standard = [x for x in first["modules"] if x.partition(".")[0] in sys.stdlib_module_names]
        cases = {
            "in a bare Python": (WATCH, ""),
            "beyond the standard modules that torch imports too": (
                WATCH,
                f"for name in {shared}: __import__(name)",
            ),
            "for comparison, the standard modules alone": (
                f"for name in {standard}: __import__(name)",
                "",
            ),
        }
        turns = [[run(env, *case) for case in cases.values()] for _ in range(rounds)]
        boot = environment.watched({"RANKWATCH_URL": server.url}, "benchmark", server.log.parent)
        bare = {name: value for name, value in env.items() if name != "RANK"}
        boot = bare | {name: boot[name] for name in boot if name == "PYTHONPATH" or name not in env}
        helpers = [child_ms(boot) - child_ms(bare) for _ in range(rounds + 1)][1:]

    for key, title, unit, goal in (
        ("ms", "CPU time", "ms", GOAL_MS),
        ("mb", "Memory", "MB", GOAL_MB),
    ):
        print(f"{title} of `{WATCH}`: median (range)")
        for index, what in enumerate(cases):
            figure = figures.median_with_range([turn[index][key] for turn in turns])
            figures.show(what, figure, unit, goal if cases[what][0] == WATCH else None)
    print("CPU time that `rankwatch run` adds to a process that never becomes a rank")
    figures.show("`python -c pass`", figures.median_with_range(helpers), "ms", GOAL_HELPER_MS)
    print(f"Frameworks imported: {sorted(FRAMEWORKS.intersection(first['modules'])) or 'none'}")
    print(f"Imported after watch() returned: {first['later'] or 'nothing'}")


if __name__ == "__main__":
    main()
