"""Proposals per CPU-second: the limit, the worker, and the same core in Quix Streams and in Faust."""

from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import show, verdict
from benchmarks.speed.rig import WORKER, Contender, Site, Usage, host, rigs_for

_PER_ROUND = 2_000
_LIMIT_MULTIPLE = 10  # one round of the limit would be within a tick of the CPU clock
_TARGETS = {"Quix Streams": 1.3, "Faust": 3}


async def run(site: Site, rounds: int) -> None:
    await _compare(site, rounds, "real", "Throughput")


async def run_hosts(site: Site, rounds: int) -> None:
    await _compare(site, rounds, "recorded", "The hosts alone, around a recording of the core")


async def _compare(site: Site, rounds: int, core: str, title: str) -> None:
    # The peers commit once for each round, which is their cheapest; the worker has its defaults.
    peer = {"BENCH_CORE": core, "BENCH_COMMIT_EVERY": _PER_ROUND, "BENCH_COMMIT_SECONDS": 5}
    contenders = (
        Contender("Bare aiokafka", host("bare")),
        Contender(
            "gate worker", WORKER if core == "real" else host("worker", "worker"), {"BENCH_CORE": core}
        ),
        Contender("Quix Streams", host("quix"), peer),
        Contender("Faust", host("faust_agent"), peer),
    )
    usages: dict[str, list[Usage]] = {contender.name: [] for contender in contenders}
    async with rigs_for(site, *contenders) as rigs:
        limit, worker, *peers = rigs
        for number in range(rounds + 1):
            messages = list(workload.proposals(_PER_ROUND, seed=number))
            for rig in rigs[number % len(rigs) :] + rigs[: number % len(rigs)]:
                usage = await rig.drive(messages * _LIMIT_MULTIPLE if rig is limit else messages)
                if number:  # the first round holds the start-up
                    usages[rig.name].append(usage)
        if core == "real" and any(rig.routes != worker.routes for rig in peers):
            raise RuntimeError(f"the hosts decided differently: {[(rig.name, rig.routes) for rig in rigs]}")
    rows = []
    for name, own in usages.items():
        ratios = sorted(it.cpu / ours.cpu for it, ours in zip(own, usages[worker.name], strict=True))
        ratio, cpu, target = median(ratios), median(it.cpu for it in own), _TARGETS.get(name)
        note = verdict(ratio >= target, f"at least {target}") if target and core == "real" else ""
        spread = f"{ratio:.3g} ({ratios[0]:.3g} to {ratios[-1]:.3g})"
        rows.append((name, f"{cpu:.0f}", f"{1e6 / cpu:,.0f}", spread, note))
    header = ("", "CPU µs", "Per CPU-second", "The worker's rate ÷ this", "Target")
    show(f"{title}: median of {rounds} rounds of {_PER_ROUND:,}", header, rows)
