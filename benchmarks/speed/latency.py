"""From producing a proposal to a `read_committed` reader having its decision, at a steady rate."""

import asyncio
import json
import time
from statistics import quantiles

from benchmarks.speed import workload
from benchmarks.speed.measure import show, verdict
from benchmarks.speed.rig import WORKER, Contender, Messages, Rig, Site, host, rigs_for

RATE = 500
TARGET = 2
_ROUND_SECONDS = 3

_PEER = {"BENCH_COMMIT_SECONDS": 0.01, "BENCH_POLL_SECONDS": 0.005, "BENCH_LINGER_MS": 1}
_RECORDED = Contender("gate worker, recorded core", host("worker", "worker"), {"BENCH_CORE": "recorded"})
_CONTENDERS = (
    Contender("Bare aiokafka", host("bare")),
    Contender("gate worker", WORKER),
    _RECORDED,
    Contender("Quix Streams", host("quix"), _PEER),
    Contender("Faust (no transactions)", host("faust_agent"), _PEER | {"BENCH_COMMIT_EVERY": 5}),
)


async def run(site: Site, rounds: int) -> None:
    waits: dict[str, list[float]] = {contender.name: [] for contender in _CONTENDERS}
    async with rigs_for(site, *_CONTENDERS) as rigs:
        for rig in rigs:
            await _paced(rig, list(workload.proposals(RATE)))
        for number in range(1, rounds + 1):
            messages = list(workload.proposals(RATE * _ROUND_SECONDS, seed=number))
            for rig in rigs[number % len(rigs) :] + rigs[: number % len(rigs)]:
                waits[rig.name] += await _paced(rig, messages)
    cuts = {name: quantiles(own, n=100) for name, own in waits.items()}
    rows = []
    for name, cut in cuts.items():
        ratio = cut[98] / cuts[rigs[0].name][98]
        note = verdict(ratio <= TARGET, f"at most {TARGET}") if name == rigs[1].name else ""
        rows.append((name, f"{cut[49] * 1000:.0f}", f"{cut[98] * 1000:.0f}", f"{ratio:.2f}", note))
    header = ("", "p50 ms", "p99 ms", "p99 ÷ the limit's", "Target")
    show(f"Latency at {RATE} proposals/s: {rounds} rounds of {_ROUND_SECONDS} s", header, rows)


async def _paced(rig: Rig, messages: Messages) -> list[float]:
    """Sends on schedule whether or not the contender keeps up, so that a stall counts in full."""
    ids = [json.loads(value)["id"] for _, value in messages]
    rig.arrivals, sent_at, began = [], {}, time.perf_counter()
    for number, (agent, value) in enumerate(messages):
        await asyncio.sleep(max(0.0, began + number / RATE - time.perf_counter()))
        sent_at[ids[number]] = time.perf_counter()
        await rig.send(agent, value)
    await rig.decided()
    if rig.name == _RECORDED.name:  # its decisions repeat old ids, so they are matched by their order
        return [at - sent for (at, _), sent in zip(rig.arrivals, sent_at.values(), strict=True)]
    decisions = [(at, json.loads(value)) for at, value in rig.arrivals]
    return [at - sent_at[decision.get("proposal_id") or decision["id"]] for at, decision in decisions]
