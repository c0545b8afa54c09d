"""The synthetic laboratory: a world whose truth is known, routed by the gate's own choice.

The order of the random draws is part of the definition: seed 102 gives the published table.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from gate.controller import pricing
from gate.controller.pricing import Choice, ClaimAtStake, Prices, Reviewers, Situation, Version, Workers
from gate.evaluation.cases import Array
from gate.evaluation.rivals import Thresholds

SEED, CASES = 102, 10_000
LAB_ROUTES = ("answer", "retrieve", "human")


class LabTask(NamedTuple):
    name: str
    share: float
    skill: tuple[int, int]
    """The Beta distribution of the chance that a draft is right."""
    fix: float
    believed_fix: float
    distraction: float = 0.0


class Level(NamedTuple):
    stake: float
    share: float
    retrieval_cost: float
    review_cost: float


TASKS = (
    LabTask("routine", 0.5, (8, 2), fix=0.35, believed_fix=0.30, distraction=0.03),
    LabTask("mixed", 0.3, (4, 3), fix=0.50, believed_fix=0.45),
    LabTask("novel", 0.2, (2, 5), fix=0.62, believed_fix=0.55),
)
LEVELS = (Level(1, 0.5, 0.12, 0.9), Level(5, 0.35, 0.16, 1.2), Level(20, 0.15, 0.22, 1.6))
REVIEW_ERROR = 0.015
MONITOR_NOISE = 0.55
BEST_REPAIR = 0.995


class World(NamedTuple):
    task: Array
    level: Array
    p: Array
    """The true chance that each draft is right."""
    p_retrieved: Array
    monitor: Array


class LabResult(NamedTuple):
    policy: str
    loss: float
    routes: dict[str, float]


def draw_world(generator: np.random.Generator, cases: int) -> World:
    task = generator.choice(len(TASKS), cases, p=[it.share for it in TASKS])
    level = generator.choice(len(LEVELS), cases, p=[it.share for it in LEVELS])
    p = generator.beta(*np.array([it.skill for it in TASKS])[task].T)
    tempered = np.clip(p, 1e-4, 1 - 1e-4)
    odds = tempered / (1 - tempered) * np.exp(generator.normal(0, MONITOR_NOISE, cases))
    return World(task, level, p, _retrieved(task, p), odds / (1 + odds))


def _retrieved(task: Array | int, p: Array) -> Array:
    fix, distraction = np.array([(it.fix, it.distraction) for it in TASKS])[task].T
    return np.asarray(np.clip(p + fix * (1 - p) - distraction, 0, BEST_REPAIR))


def run_lab(seed: int = SEED, cases: int = CASES) -> list[LabResult]:
    generator = np.random.default_rng(seed)
    world = draw_world(generator, cases)
    typical, shuffled = world.monitor.copy(), world.monitor.copy()
    for task in sorted(range(len(TASKS)), key=lambda at: TASKS[at].name):
        for level in range(len(LEVELS)):
            if len(rows := np.flatnonzero((world.task == task) & (world.level == level))):
                typical[rows] = world.monitor[rows].mean()
                shuffled[rows] = generator.permutation(world.monitor[rows])
    repair, answer = Thresholds()
    policies = {
        "always answer": ["answer"] * cases,
        "fixed thresholds": [
            "answer" if it >= answer else "retrieve" if it >= repair else "human" for it in world.monitor
        ],
        "difficulty baseline": _routed(world, typical),
        "controller": _routed(world, world.monitor),
        "shuffled monitor": _routed(world, shuffled),
        "Bayes limit": _best_routes(world),
    }
    return [_scored(world, name, routes) for name, routes in policies.items()]


def _choice(level: Level, p: float, p_retrieved: float) -> Choice:
    costs = {"retrieve": level.retrieval_cost, "human": level.review_cost, "declined": inf}
    fix = (p_retrieved - p) / (1 - p) if p < 1 else 0.0
    retrieval = Workers(level.retrieval_cost, fix, 0.0, lambda _: [(1.0, p_retrieved)])
    situation = Situation(Reviewers(0, 1), {"retrieve": retrieval})
    return pricing.choose(Version([ClaimAtStake("", level.stake, p)]), Prices(costs, REVIEW_ERROR), situation)


def _loss(level: Level, p: float, p_retrieved: float, route: str) -> float:
    """Here a repair is the last step, so nothing caps the risk that it leaves."""
    cost, right = {
        "answer": (0.0, p),
        "retrieve": (level.retrieval_cost, p_retrieved),
        "human": (level.review_cost, 1 - REVIEW_ERROR),
    }[route]
    return cost + pricing.risk([(level.stake, right)])


def _routed(world: World, beliefs: Array) -> list[str]:
    routes = []
    for task, level, p in zip(world.task.tolist(), world.level.tolist(), beliefs.tolist(), strict=True):
        hoped = min(pricing.after_repair(p, TASKS[task].believed_fix, spoil=0.0), BEST_REPAIR)
        routes.append(_choice(LEVELS[level], p, hoped).route)
    return routes


def _best_routes(world: World) -> list[str]:
    """By the posterior means given task and monitor, integrated over a grid of log-odds."""
    grid = np.linspace(-12, 12, 961)
    truth, seen = 1 / (1 + np.exp(-grid)), np.log(world.monitor / (1 - world.monitor))
    likelihood = np.exp(-0.5 * ((grid[:, None] - grid) / MONITOR_NOISE) ** 2)
    means = np.empty((len(seen), 2))
    for at, task in enumerate(TASKS):
        rows = world.task == at
        # On the log-odds, a Beta density gains a factor p(1 - p).
        posterior = likelihood * truth ** task.skill[0] * (1 - truth) ** task.skill[1]
        for column, chance in enumerate((truth, _retrieved(at, truth))):
            means[rows, column] = np.interp(seen[rows], grid, posterior @ chance / posterior.sum(axis=1))
    cases = zip(world.level.tolist(), *means.T.tolist(), strict=True)
    return [_choice(LEVELS[level], p, retrieved).route for level, p, retrieved in cases]


def _scored(world: World, policy: str, routes: list[str]) -> LabResult:
    truths = zip(world.level.tolist(), world.p.tolist(), world.p_retrieved.tolist(), routes, strict=True)
    total = sum(_loss(LEVELS[level], p, retrieved, route) for level, p, retrieved, route in truths)
    return LabResult(policy, total / len(routes), {it: routes.count(it) / len(routes) for it in LAB_ROUTES})
