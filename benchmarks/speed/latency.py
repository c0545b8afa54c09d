"""From producing a proposal to a `read_committed` reader having its decision, at a steady rate."""

from statistics import median, quantiles

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, in_turn, ratio_of, show
from benchmarks.speed.rig import Contender, host, rigs_for, workers_of_both_versions

RATE = 500
_ROUND_SECONDS = 4
_INTERVALS = (0.05, 0.1, 0.25, 0.5, 1.0)
_SLACK_SECONDS = 0.1


async def run(plan: Plan) -> None:
    count = plan.sized(RATE * _ROUND_SECONDS)
    peers = [await _tuned(plan, *it, count) for it in (("Quix Streams", "quix"), ("Faust", "faust_agent"))]
    async with rigs_for(
        plan, *workers_of_both_versions(), *peers, Contender("Bare aiokafka", host("bare"))
    ) as rigs:
        waits: dict[str, list[list[float]]] = {rig.name: [] for rig in rigs}
        for rig in rigs:
            await rig.drive(list(workload.proposals(RATE)))
        for number in range(1, plan.rounds + 1):
            messages = list(workload.proposals(count, seed=number))
            for rig in in_turn(rigs, number):
                waits[rig.name].append(await rig.pace(messages, RATE))
    tails = {name: [_p99(it) for it in rounds] for name, rounds in waits.items()}
    old, *_ = waits
    pooled = {name: [wait for it in rounds for wait in it] for name, rounds in waits.items()}
    rows = []
    for name, rounds in waits.items():
        _, spread = ratio_of(tails[name], tails[old])
        times = (f"{measure(pooled[name]) * 1000:,.0f}" for measure in (median, _p99))
        rows.append((name, f"{sum(map(_keeps_up, rounds))} of {len(rounds)}", *times, spread))
    header = ("", "Kept up", "p50 ms", "p99 ms", "A round's p99 ÷ the release's")
    show(f"Latency at {RATE} proposals/s: {plan.rounds} rounds of {count / RATE:g} s", header, rows)


async def _tuned(plan: Plan, name: str, module: str, count: int) -> Contender:
    """With the shortest commit interval at which it keeps up, or else the longest."""
    for seconds in _INTERVALS:
        variables = {"BENCH_COMMIT_SECONDS": seconds, "BENCH_POLL_SECONDS": 0.01, "BENCH_LINGER_MS": 5}
        variables["BENCH_COMMIT_EVERY"] = int(RATE * seconds) if module == "faust_agent" else 0
        contender = Contender(f"{name}, every {seconds * 1000:.0f} ms", host(module), variables)
        async with rigs_for(plan, contender) as [rig]:
            await rig.drive(list(workload.proposals(RATE // 2)))
            if _keeps_up(await rig.pace(list(workload.proposals(count, seed=1)), RATE)):
                break
    return contender


def _keeps_up(waits: list[float]) -> bool:
    """A backlog shows as waits that grow through the round."""
    quarter = len(waits) // 4
    return median(waits[-quarter:]) - median(waits[:quarter]) < _SLACK_SECONDS


def _p99(waits: list[float]) -> float:
    return quantiles(waits, n=100, method="inclusive")[98]
