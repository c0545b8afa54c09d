"""CPU per proposal in `Gate.handle`, one at a time, against the release."""

import argparse
import cProfile
import json
import pstats
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.speed import workload
from benchmarks.speed.measure import START, Plan, in_turn, ratio_of, show
from benchmarks.speed.versions import ROOT, TODAY, Version, release
from gate import Gate

_PER_ROUND = 100
_MORE_ROUNDS = 6  # short turns keep the two close in time
_TURNS = 200


class Decided(NamedTuple):
    cpu: float
    """Microseconds for each proposal."""
    routes: list[str]
    choices: list[list[object]]
    """Each decision's operation, reason and probability."""
    written: float
    """Bytes of state for each proposal."""


Decide = Callable[[workload.Messages], Decided]


@contextmanager
def embedded(version: Version, policy: Path, state: Path | None = None) -> Iterator[Decide]:
    command = version.python("benchmarks.speed.hosts.embedded", GATE_POLICY=policy, GATE_STATE=state or "")
    with subprocess.Popen(**command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def decide(messages: workload.Messages) -> Decided:
            print(json.dumps([value.decode() for _, value in messages]), file=process.stdin, flush=True)
            decided = Decided(*json.loads(process.stdout.readline()))
            if others := set(decided.routes) - set(workload.ROUTES):
                raise RuntimeError(f"{version.name} did not decide on every proposal: {others}")
            return decided

        yield decide


def run(plan: Plan) -> None:
    rounds, policy, rows = plan.sized(plan.rounds * _MORE_ROUNDS), workload.write_policy(plan.folder), []
    count = (rounds + 2) * _PER_ROUND
    loads = {
        "Tool calls": workload.tool_calls(plan.data, count),
        "Tool calls, all turns new": workload.tool_calls(plan.data, count, all_new=True),
        "Templated": list(workload.proposals(count)),
    }
    for name, messages in (loads | workload.real(plan.data, count)).items():
        old: list[Decided] = []
        new: list[Decided] = []
        with embedded(release(), policy) as before, embedded(TODAY, policy) as now:
            for number, at in enumerate(range(0, len(messages), _PER_ROUND)):
                for decide, own in in_turn([(before, old), (now, new)], number):
                    own.append(decide(messages[at : at + _PER_ROUND]))
        rows.append(_row(name, messages, old[2:], new[2:]))  # by then caches are warm
    _show(f"Gate.handle, state in memory: median of up to {rounds} rounds of {_PER_ROUND}", rows)


def run_long_thread(plan: Plan) -> None:
    policy, old, new = workload.write_policy(plan.folder), [], []
    with embedded(release(), policy) as before, embedded(TODAY, policy) as now:
        for number in range(plan.rounds):
            *earlier, last = messages = workload.long_thread(plan.data, _TURNS, number)
            # They only have to leave their traces in the state, which their conversations do not.
            earlier = [(agent, _without_conversation(value)) for agent, value in earlier[:-1]] + earlier[-1:]
            for decide, own in in_turn([(before, old), (now, new)], number):
                decide(earlier)
                own.append(decide([last]))
    row = _row(f"Turn {_TURNS}", messages[-1:], old, new)
    _show(f"Gate.handle in a thread of {_TURNS} turns of 1 KB: median of {plan.rounds} threads", [row])


def _without_conversation(value: bytes) -> bytes:
    return json.dumps(json.loads(value) | {"conversation": None}).encode()


def _row(name: str, messages: workload.Messages, old: list[Decided], new: list[Decided]) -> tuple[str, ...]:
    times = [[it.cpu for it in side] for side in (old, new)]
    before, now = (
        [one for it in side for one in zip(it.routes, it.choices, strict=True)] for side in (old, new)
    )
    return (
        name,
        workload.mean_size(messages),
        *(f"{median(it):,.0f}" for it in times),
        ratio_of(*times)[1],
        " and ".join(f"{mean(it.written for it in side):,.0f}" for side in (old, new)),
        f"{sum(route == 'answer' for route, _ in now) / len(now):.0%}",
        f"{sum(map(tuple.__eq__, before, now)) / len(now):.1%}",
    )


def _show(title: str, rows: list[tuple[str, ...]]) -> None:
    header = ("Proposals", "Bytes", "Release, µs", "This checkout, µs", "Speed ÷ the release's")
    show(title, (*header, "Their state written", "Answered", "Same decision"), rows)


def profile(messages: workload.Messages, order: str) -> None:
    with tempfile.TemporaryDirectory() as folder, Gate.open(workload.write_policy(Path(folder))) as gate:
        with cProfile.Profile() as profiler:
            for number, (_, message) in enumerate(messages):
                gate.handle("proposals", message, START + number * 0.002)
        pstats.Stats(profiler).strip_dirs().sort_stats(order).print_stats(60)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints a profile of Gate.handle on real tool calls.")
    parser.add_argument("--profile", choices=("tottime", "cumtime"), default="cumtime", help="its order")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the public data sets")
    arguments = parser.parse_args()
    profile(workload.tool_calls(arguments.data, 1_000), arguments.profile)
