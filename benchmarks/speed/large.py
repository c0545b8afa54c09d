"""A worker with 2 million open cases against one with 200,000: cost, memory, and a restart after kill -9."""

import asyncio
import random
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.cases import OpenCases
from benchmarks.speed.measure import Plan, show
from benchmarks.speed.rig import WORKER, Contender, Rig, rigs_for
from gate.store.sqlite import SqliteStore

_SIZES = (200_000, 2_000_000)
_PER_ROUND = 2_000
_RESULTS_PER_ROUND = 500
_RESTARTS = 3


async def run(plan: Plan) -> None:
    cases, sizes = OpenCases(), [plan.sized(size) for size in _SIZES]
    async with rigs_for(plan, *(Contender(f"{size:,}", WORKER) for size in sizes)) as rigs:
        for rig, size in zip(rigs, sizes, strict=True):
            await rig.drive(list(workload.proposals(8)))
            rig.stop()
            await asyncio.to_thread(_fill, _store_of(rig), cases, size)
            rig.launch()
        waiting = [iter(random.Random(0).sample(range(size), min(size, 20_000))) for size in sizes]
        proposals: list[list[float]] = [[], []]
        results: list[list[float]] = [[], []]
        for number in range(plan.rounds + 1):
            messages = list(workload.proposals(_PER_ROUND, seed=number + 1))
            for at in (number % 2, 1 - number % 2):
                proposals[at].append((await rigs[at].drive(messages)).cpu)
                answers = [cases.result_for(it) for it in islice(waiting[at], _RESULTS_PER_ROUND)]
                results[at].append((await rigs[at].drive(answers, "results")).cpu)
        rows = [
            _cost_row("CPU µs per proposal", proposals),
            _cost_row("CPU µs per result for a random old case", results),
            ("Store, MB", *(f"{_store_of(rig).stat().st_size / 1e6:,.0f}" for rig in rigs), ""),
        ]
        peaks = [_peak_megabytes(rig) for rig in rigs]
        rows.append(("Peak memory, MB", *(f"{it:.0f}" for it in peaks), ""))
        title = f"Open cases in one partition: median of {plan.rounds} rounds of {_PER_ROUND:,}"
        show(title, ("", *(rig.name for rig in rigs), "Ratio"), rows)
        rigs[0].stop()
        await _restart(rigs[1])


def _cost_row(name: str, costs: list[list[float]]) -> tuple[str, ...]:
    few, many = (each[1:] for each in costs)  # the first round holds the start-up
    ratio = median(b / a for a, b in zip(few, many, strict=True))
    return name, f"{median(few):.0f}", f"{median(many):.0f}", f"{ratio:.2f}"


async def _restart(rig: Rig) -> None:
    rows = []
    for number in range(1, _RESTARTS + 1):
        began = time.perf_counter()
        rig.stop(kill=True)
        rig.launch()
        await rig.send(*next(workload.proposals(1, seed=10**6 + number)))
        seconds = await rig.decided() - began
        rows.append((number, f"{seconds:.1f}", f"{rig.cpu_seconds():.1f}"))
    title = f"From kill -9 to the next decision, with {rig.name} open cases in the local store"
    show(title, ("Kill", "Seconds", "CPU seconds"), rows)


def _store_of(rig: Rig) -> Path:
    return rig.folder / "state" / "partition-0.sqlite"


def _fill(path: Path, cases: OpenCases, count: int) -> None:
    changes = cases.changes(count)
    with closing(SqliteStore(path, durable=False)) as store:
        while part := list(islice(changes, 20_000)):
            store.write(part)


def _peak_megabytes(rig: Rig) -> float:
    """Resident memory. Only Linux keeps its peak; elsewhere it is the present size."""
    status = Path(f"/proc/{rig.processes[0].pid}/status")
    if not status.exists():
        return float(rig.processes[0].memory_info().rss / 1e6)
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
