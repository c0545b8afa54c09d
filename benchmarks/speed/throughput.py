"""Proposals per CPU-second: the worker, the release's, and today's core in Quix Streams and in Faust."""

from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.speed import workload
from benchmarks.speed.measure import Plan, in_turn, ratio_of, show
from benchmarks.speed.rig import Contender, host, rigs_for, workers_of_both_versions

_PER_COMMIT = 2_000


async def run(plan: Plan) -> None:
    await _compare(plan, "tool calls", partial(workload.tool_calls, plan.data), commits_per_round=1)


async def run_templated(plan: Plan) -> None:
    await _compare(plan, "templated", lambda *it: list(workload.proposals(*it)), commits_per_round=3)


async def _compare(
    plan: Plan, name: str, load: Callable[[int, int], workload.Messages], commits_per_round: int
) -> None:
    # The peers commit seldom, which is their cheapest; the workers have their defaults.
    per_commit = plan.sized(_PER_COMMIT)
    peer = {"BENCH_COMMIT_EVERY": per_commit, "BENCH_COMMIT_SECONDS": 5}
    peers = (Contender("Quix Streams", host("quix"), peer), Contender("Faust", host("faust_agent"), peer))
    per_round = per_commit * commits_per_round
    async with rigs_for(plan, *workers_of_both_versions(), *peers) as rigs:
        costs: dict[str, list[float]] = {rig.name: [] for rig in rigs}
        for rig in rigs:
            await rig.drive(load(per_commit, 0))
        for number in range(1, plan.rounds + 1):
            messages = load(per_round, number)
            for rig in in_turn(rigs, number):
                costs[rig.name].append((await rig.drive(messages)).cpu)
        _, worker, *others = rigs
        if any(rig.routes != worker.routes for rig in others):
            raise RuntimeError(f"the hosts decided differently: {[(rig.name, rig.routes) for rig in rigs]}")
    rows = []
    for rig in rigs:
        cpu, (_, spread) = median(costs[rig.name]), ratio_of(costs[rig.name], costs[worker.name])
        routes = ", ".join(f"{route} {count:,}" for route, count in rig.routes.most_common())
        rows.append((rig.name, f"{cpu:,.0f}", f"{1e6 / cpu:,.0f}", "" if rig is worker else spread, routes))
    header = ("", "CPU µs", "Per CPU-second", "The worker's rate ÷ this", "Routes")
    show(f"Throughput, {name}: median of {plan.rounds} rounds of {per_round:,}", header, rows)
