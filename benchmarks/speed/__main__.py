"""Runs the speed benchmarks, or the parts that are named."""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed import (
    console,
    growth,
    handle,
    index,
    large,
    latency,
    limits,
    restore,
    serving,
    state,
    throughput,
    workers,
    written,
)
from benchmarks.speed.broker import own_broker
from benchmarks.speed.measure import Plan
from benchmarks.speed.versions import ROOT

EMBEDDED = {
    "handle": handle.run,
    "thread": handle.run_long_thread,
    "state": state.run,
    "growth": growth.run,
    "limits": limits.run,
    "serving": serving.run,
    "index": index.run,
    "console": console.run,
}
ON_KAFKA = {
    "bytes": written.run,
    "throughput": throughput.run,
    "templated": throughput.run_templated,
    "latency": latency.run,
    "restore": restore.run,
    "workers": workers.run,
    "large": large.run,
}


def main() -> None:
    names = [*EMBEDDED, *ON_KAFKA]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5, help="how often each contender has its turn")
    parser.add_argument("--scale", type=float, default=1, help="the size of a round; 0.1 is a quick try")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the public data sets")
    parser.add_argument("--bootstrap", help="a broker to use, in place of starting one")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not 0.05 <= arguments.scale <= 100:
        parser.error("--scale must be from 0.05 to 100")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plan = Plan(folder, arguments.data, arguments.rounds, arguments.scale, arguments.bootstrap)
        for name in arguments.parts or names:
            if name in EMBEDDED:
                EMBEDDED[name](plan)
            else:
                plan = plan._replace(bootstrap=plan.bootstrap or stack.enter_context(own_broker(folder)))
                asyncio.run(ON_KAFKA[name](plan))


if __name__ == "__main__":
    main()
