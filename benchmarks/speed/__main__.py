"""Runs the speed benchmarks, or the parts that are named."""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed import growth, handle, large, latency, limits, restore, throughput, workers
from benchmarks.speed.broker import own_broker
from benchmarks.speed.rig import Site

EMBEDDED = {"handle": handle.run, "growth": growth.run, "limits": limits.run}
ON_KAFKA = {
    "throughput": throughput.run,
    "hosts": throughput.run_hosts,
    "latency": latency.run,
    "workers": workers.run,
    "restore": restore.run,
    "large": large.run,
}


def main() -> None:
    names = [*EMBEDDED, *ON_KAFKA]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5, help="how often each contender has its turn")
    parser.add_argument("--bootstrap", help="a broker to use, in place of starting one")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    with ExitStack() as stack:
        folder, bootstrap = Path(stack.enter_context(tempfile.TemporaryDirectory())), arguments.bootstrap
        for name in arguments.parts or names:
            if name in EMBEDDED:
                EMBEDDED[name](arguments.rounds * 4)  # their rounds are short
            else:
                bootstrap = bootstrap or stack.enter_context(own_broker(folder))
                asyncio.run(ON_KAFKA[name](Site(bootstrap, folder), arguments.rounds))


if __name__ == "__main__":
    main()
