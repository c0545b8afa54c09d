"""A cold restore: each version's worker loses its store, and reads the changelog that it wrote itself."""

import asyncio
import shutil
import time
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, in_turn, ratio_of, show
from benchmarks.speed.rig import Rig, rigs_for, workers_of_both_versions

_CASES = 50_000
_BEGUN = "reading the whole changelog"


async def run(plan: Plan) -> None:
    messages = list(workload.proposals(plan.sized(_CASES)))
    async with rigs_for(plan, *workers_of_both_versions()) as rigs:
        await asyncio.gather(*(rig.drive(messages) for rig in rigs))
        times: dict[str, list[float]] = {rig.name: [] for rig in rigs}
        for rig in rigs:
            rig.stop()
        for number in range(1, plan.rounds + 1):
            for rig in in_turn(rigs, number):
                times[rig.name].append(await _restore(rig, messages[number], number))
    notes = ["", ratio_of(*times.values())[1]]
    rows = [
        (name, f"{median(own):.2f}", f"{len(messages) / median(own):,.0f}", note)
        for (name, own), note in zip(times.items(), notes, strict=True)
    ]
    header = ("", "Seconds", "Cases a second", "Speed ÷ the release's")
    show(f"A cold restore of {len(messages):,} cases: median of {plan.rounds} rounds", header, rows)


async def _restore(rig: Rig, known: tuple[str, bytes], seed: int) -> float:
    """Seconds from the start of the reading to the next decision."""
    shutil.rmtree(rig.folder / "state")
    expected, earlier = rig.routes.total() + 1, rig.log.count(_BEGUN)
    await rig.producer.send(rig.settings.topic("proposals"), known[1], known[0].encode())
    await rig.send(*next(workload.proposals(1, seed)))
    rig.launch()
    async with asyncio.timeout(300):
        while rig.log.count(_BEGUN) == earlier:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    began = time.perf_counter()
    seconds = await rig.decided() - began
    await rig.settle()
    rig.stop()
    if rig.routes.total() != expected:
        raise RuntimeError(f"{rig.name} decided again on a proposal that its changelog holds")
    return seconds
