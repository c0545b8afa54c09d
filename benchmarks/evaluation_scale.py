"""The time and peak memory of `gate evaluate` and `gate report` as their input grows.

    python -m benchmarks.evaluation_scale evaluate|report [--receipts 1000000] [--only-decisions]

The receipts of one real run are repeated under new ids, and piped in. `--only-decisions` is the worst case
for memory: every receipt opens a case.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys

from tests.evaluation.world import simulate

_ID = re.compile(rb'"proposal_id":([0-9]+)')


def measure(name, lines, count):
    command = [sys.executable, "-m", "gate", name, "-", "--json", "--report", os.devnull]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        copies = (b"%s%d%s" % (start, copy, rest) for copy in itertools.count() for start, rest in lines)
        child.stdin.writelines(itertools.islice(copies, count))
        child.stdin.close()
        result = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    cases = result["proposals"] if name == "report" else result["overall"]["cases"]
    return cases, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["evaluate", "report"])
    parser.add_argument("--receipts", type=int, default=1_000_000)
    parser.add_argument("--only-decisions", action="store_true")
    options = parser.parse_args()
    lines = [it for it in simulate(1_000).lines().splitlines(keepends=True) if b'"receipts"' in it]
    if options.only_decisions:
        lines = [it for it in lines if b'"trigger":"proposals"' in it]
    # Cut where the copy's number goes into the id.
    lines = [_ID.sub(b'"proposal_id":"\\1/\0"', it).split(b"\0") for it in lines]
    print("  receipts      cases  CPU seconds  per 1,000  peak MB")
    for count in (options.receipts // 10, options.receipts):
        cases, seconds, megabytes = measure(options.command, lines, count)
        print(
            f"{count:10,} {cases:10,} {seconds:12.1f} {1000 * seconds / count:10.3f} {megabytes:8.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
