"""CPU per proposal in `Gate.handle`, against `json.dumps(json.loads(message))`."""

import argparse
import cProfile
import json
import pstats
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import cpu_per_item, show, verdict
from gate import Gate
from gate.controller.core import Core
from gate.files import read_policy
from gate.messages.decode import decode
from gate.store.sqlite import SqliteStore

TARGET = 6
_PER_ROUND = 250
_YARDSTICK = "json.dumps(json.loads(message))"
_GATE = "Gate.handle, state in memory"


def through_gate(gate: Gate) -> Callable[[bytes], object]:
    clock = count(workload.START, 0.002)
    return lambda message: gate.handle("proposals", message, next(clock))


def through_core(policy: Path) -> Callable[[bytes], None]:
    """As the worker runs it: the state is encoded and stored once for many proposals."""
    store, numbers = SqliteStore(None), count(1)
    core = Core(read_policy(policy), store)

    def handle(message: bytes) -> None:
        number = next(numbers)
        core.handle(decode("proposals", message), workload.START + number * 0.002)
        if number % _PER_ROUND == 0:
            store.write(core.drain().changes)

    return handle


def run(rounds: int = 40) -> None:
    messages = [value for _, value in workload.proposals((rounds + 1) * _PER_ROUND)]
    warm_up, *batches = (messages[at : at + _PER_ROUND] for at in range(0, len(messages), _PER_ROUND))
    with tempfile.TemporaryDirectory() as folder:
        policy = workload.write_policy(Path(folder))
        _show_output(policy, warm_up)
        with Gate.open(policy) as in_memory:
            contenders: dict[str, Callable[[bytes], object]] = {
                _YARDSTICK: lambda message: json.dumps(json.loads(message)),
                "Decoding and checking alone": lambda message: decode("proposals", message),
                f"The core, stored every {_PER_ROUND}": through_core(policy),
                _GATE: through_gate(in_memory),
            }
            times = [
                {name: cpu_per_item(work, batch) for name, work in contenders.items()}
                for batch in (warm_up, *batches)
            ][1:]
    rows = []
    for name in contenders:
        ratio = median(each[name] / each[_YARDSTICK] for each in times)
        note = verdict(ratio <= TARGET, f"at most {TARGET}") if name == _GATE else ""
        rows.append((name, f"{median(each[name] for each in times):.1f}", f"{ratio:.1f}", note))
    size = sum(map(len, messages)) / len(messages)
    show(
        f"CPU per proposal of {size:.0f} bytes, median of {rounds} rounds",
        ("", "µs", "Ratio", "Target"),
        rows,
    )


def _show_output(policy: Path, messages: list[bytes]) -> None:
    """Also proves that what is timed is a decision, not a refusal."""
    core = Core(read_policy(policy), SqliteStore(None))
    records = [record for it in messages for record in core.handle(decode("proposals", it), workload.START)]
    counts = Counter(record.topic for record in records)
    assert counts["receipts"] == len(messages) and not counts["dead-letter"], counts
    written = [(record.topic, len(record.key) + len(record.value)) for record in records]
    written += [("state", len(change.key) + len(change.value or b"")) for change in core.drain().changes]
    rows = []
    for name, number in Counter(name for name, _ in written).most_common():
        size = sum(size for other, size in written if other == name)
        rows.append((name, f"{number / len(messages):.2f}", f"{size / len(messages):,.0f}"))
    show(f"Written for each proposal, in a batch of {len(messages)}", ("", "Records", "Bytes"), rows)


def profile(order: str) -> None:
    messages = [value for _, value in workload.proposals(2_000)]
    with tempfile.TemporaryDirectory() as folder, Gate.open(workload.write_policy(Path(folder))) as gate:
        handle = through_gate(gate)
        with cProfile.Profile() as profiler:
            cpu_per_item(handle, messages)
    pstats.Stats(profiler).strip_dirs().sort_stats(order).print_stats(60)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--profile", choices=("tottime", "cumtime"), help="print a profile in this order")
    arguments = parser.parse_args()
    profile(arguments.profile) if arguments.profile else run(arguments.rounds)
