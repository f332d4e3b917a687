"""Is the verdict right, and how soon? Runs the jobs of tests/scenarios against a real server.

python -m benchmarks.accuracy [--parallel N] [--verbose] [JOB ...]
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.cases import all_cases, run_case
from tests.support.server import Server


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help="names of jobs; all by default")
    parser.add_argument("--parallel", type=int, default=1, help="jobs to run at once")
    parser.add_argument("--verbose", action="store_true", help="print every alert")
    options = parser.parse_args()
    if unknown := sorted(set(options.jobs) - set(all_cases())):
        parser.error(f"no such job: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as name, Server(folder := Path(name)) as server:
        with ThreadPoolExecutor(options.parallel) as pool:
            runs = pool.map(lambda job: run_case(job, server, folder), options.jobs or all_cases())
            outcomes = [print_outcome(outcome, options.verbose) for outcome in runs]
        if "Traceback" in server.log.read_text():
            sys.exit(server.log.read_text())
    print_totals(outcomes)
    return any(outcome.problems for outcome in outcomes)


def print_outcome(outcome, verbose):
    delays = [f"{kind} {delay_s:.1f} s" for kind, delay_s, _ in outcome.delays]
    verdict = "FAIL" if outcome.problems else "ok  "
    print(verdict, outcome.name, "; ".join(outcome.problems + delays), flush=True)
    for alert in outcome.alerts if verbose or outcome.problems else ():
        print(*(f"       {alert[part]}" for part in ("summary", "why", "next")), sep="\n")
    return outcome


def print_totals(outcomes):
    faulty = [outcome for outcome in outcomes if not outcome.healthy]
    named = [outcome for outcome in faulty if not outcome.wrong_kind]
    print(f"\n{len(faulty)} faulty jobs and {len(outcomes) - len(faulty)} healthy ones")
    print(f"right kind:   {len(named)} of {len(faulty)}")
    print(f"wrong rank:   {sum(bool(outcome.wrong_rank) for outcome in outcomes)}")
    print(f"false alarms: {sum(len(outcome.false_alarms) for outcome in outcomes)}")
    delays = defaultdict(list)
    for outcome in outcomes:
        for kind, delay_s, deadline_s in outcome.delays:
            delays[kind].append((delay_s, deadline_s))
    print("\n| Kind | Alerts | Median s | Slowest s | Past the deadline |\n|---|--:|--:|--:|--:|")
    for kind, found in sorted(delays.items()):
        seconds = [delay_s for delay_s, _ in found]
        late = sum(delay_s > deadline_s for delay_s, deadline_s in found)
        median = statistics.median(seconds)
        print(f"| `{kind}` | {len(found)} | {median:.1f} | {max(seconds):.1f} | {late} |")


if __name__ == "__main__":
    sys.exit(main())
