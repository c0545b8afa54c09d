"""Delays and false alarms of the gate's drift detector, beside River's ADWIN and Page-Hinkley.

    python -m benchmarks.drift [--runs 60] [--calm 250000] [--seed 0] [--only PART] [--data FOLDER]

It drives the real learner, with its default settings, on synthetic streams in which every proposal is
labelled at once. ADWIN watches the errors and Page-Hinkley the residuals of the gate's own predictions.
The part `claims` starts agents with several claims a proposal from cold, and has no rivals.
The part `real` starts agents from cold on the unchanged, recorded work of real models in the data folder.
Exits 1 if the gate misses a target. Needs `pip install river`.
"""

import argparse
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from river import drift

from gate.learning.features import CONFIDENCE, Signal
from gate.learning.learner import Learner
from gate.learning.trace import Labels, Trace
from gate.policy.load import policy_from
from gate.state import Change, State
from gate.store.sqlite import SqliteStore
from tests.learning.claims import HONEST, ColdStart
from tests.learning.recorded import Replay, read_answers, read_writes

FAMILIES = ("routine", "mixed", "novel")
DIFFICULTY = np.array([(8, 2), (4, 3), (2, 5)])  # of each family: the beta distribution of its accuracy
POLICY = policy_from(
    {
        "version": 1,
        "consequences": {"low": 1},
        "routes": {},
        "families": {name: {} for name in FAMILIES},
        "agents": {"agent": {}},
        "audit_rate": 1,
    }
).policy
DETECTORS = ("metagate", "ADWIN", "Page-Hinkley")
SHORT_UPTIME, LONG_UPTIME = 2_000, 50_000
RUNS_PER_START = 5
COLD_OUTCOMES, COLD_RUNS_PER_CHANGE = 300, 4
REAL_PROPOSALS, REAL_WRITES = 1_500, 500  # nearly every write gets a label

Case = tuple[str, float, bool]


@dataclass(frozen=True)
class Traffic:
    mix: tuple[float, ...] = (0.5, 0.3, 0.2)
    drop: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The accuracy that each family loses, unknown to its confidence."""
    inflation: float = 0.0
    """Added to the log-odds of the stated confidence."""
    dead: bool = False
    """Whether the confidence is that of some other case of the family."""

    def draw(self, n: int, rng: np.random.Generator) -> Iterator[Case]:
        family = rng.choice(len(FAMILIES), n, p=self.mix)
        p = rng.beta(*DIFFICULTY[family].T)
        seen = rng.beta(*DIFFICULTY[family].T) if self.dead else p
        logit = 0.5 * (np.log(seen / (1 - seen)) + rng.normal(0, 0.55, n)) + 1.5 + self.inflation
        right = rng.random(n) < p - np.array(self.drop)[family]
        stated = 1 / (1 + np.exp(-logit))
        return zip([FAMILIES[it] for it in family], stated.tolist(), right.tolist(), strict=True)


CALM = Traffic()
HARMLESS, LATE = "harder mix", "worse by 20, late"
CHANGES = {  # and for how many outcomes each is followed
    HARMLESS: (Traffic(mix=(0.2, 0.3, 0.5)), 1_000),
    "worse by 10": (Traffic(drop=(0.1, 0.1, 0.1)), 1_200),
    "worse by 20": (Traffic(drop=(0.2, 0.2, 0.2)), 800),
    "one family worse by 30": (Traffic(drop=(0.0, 0.3, 0.0)), 1_000),
    "inflated": (Traffic(inflation=0.5), 1_000),
    "dead signal": (Traffic(dead=True), 1_200),
}


class Bench:
    """The three detectors on one stream."""

    def __init__(self) -> None:
        self.seen = 0
        self.alarms: dict[str, list[int]] = {name: [] for name in DETECTORS}
        self.withdrawn: list[str | None] = []
        self._rivals = drift.ADWIN(), drift.PageHinkley(mode="up", threshold=20, delta=0.05)
        self._saved: dict[str, Change] = {}
        self._store = SqliteStore(None)
        self._state = State(self._store)
        self._learner = Learner(POLICY, self._state, {CONFIDENCE: Signal(1, "probability")}, self._on_alert)

    def fork(self) -> "Bench":
        """A copy that has learned the same, with its counts at zero."""
        self._store.write(changes := self._state.drain())
        self._saved = self._saved | {change.key: change for change in changes}
        twin = Bench()
        twin._store.write(list(self._saved.values()))
        twin._rivals = copy.deepcopy(self._rivals)
        return twin

    def play(self, cases: Iterator[Case]) -> "Bench":
        learner = self._learner
        for family, confidence, right in cases:
            self.seen += 1
            scope = learner.scope("agent", None, family, 0.0)
            look = learner.predict_draft(scope, [{CONFIDENCE: confidence}])[0]
            trace = Trace(scope, "low", {"1": look}, 1.0, audited=True)
            learner.learn(trace, Labels(right, None, {"1": right}), None, 0.0)
            for name, rival, value in zip(
                DETECTORS[1:], self._rivals, (1 - right, look.p - right), strict=True
            ):
                rival.update(value)
                if rival.drift_detected:
                    self.alarms[name].append(self.seen)
        return self

    def _on_alert(self, alert: dict[str, Any]) -> None:
        if alert["event"] == "withdrawn":
            self.alarms["metagate"].append(self.seen)
            self.withdrawn.append(alert["family"])


def delay(runs: list[Bench], detector: str) -> float:
    return median(min(run.alarms[detector], default=inf) for run in runs)


def share(runs: list[Bench], holds: Callable[[Bench], object]) -> float:
    return sum(bool(holds(run)) for run in runs) / len(runs)


def measure(runs: int, calm: int, rng: np.random.Generator) -> tuple[list[Bench], dict[str, list[Bench]]]:
    changed: dict[str, list[Bench]] = defaultdict(list)
    for _ in range(max(1, runs // RUNS_PER_START)):
        start = Bench().play(CALM.draw(SHORT_UPTIME, rng))
        for name, (traffic, horizon) in CHANGES.items():
            changed[name] += [start.fork().play(traffic.draw(horizon, rng)) for _ in range(RUNS_PER_START)]
    calm_runs = [Bench().play(CALM.draw(LONG_UPTIME, rng)) for _ in range(max(1, calm // LONG_UPTIME))]
    traffic, horizon = CHANGES["worse by 20"]
    changed[LATE] = [
        calm_runs[at % len(calm_runs)].fork().play(traffic.draw(horizon, rng)) for at in range(runs)
    ]
    return calm_runs, changed


def report(calm: list[Bench], changed: dict[str, list[Bench]]) -> bool:
    outcomes = sum(run.seen for run in calm)
    false = {name: 1e6 * sum(len(run.alarms[name]) for run in calm) / outcomes for name in DETECTORS}
    rows = {f"false alarms per million ({outcomes:,} calm)": [f"{it:.0f}" for it in false.values()]}
    for name, runs in changed.items():
        if name == HARMLESS:
            shares = [share(runs, lambda run, it=it: run.alarms[it]) for it in DETECTORS]
            rows[f"runs with an alarm: {name}"] = [f"{it:.0%}" for it in shares]
        else:
            delays = [delay(runs, it) for it in DETECTORS]
            rows[f"median delay: {name}"] = ["too slow" if it == inf else f"{it:.0f}" for it in delays]
    for name, cells in {"": DETECTORS, **rows}.items():
        print(f"{name:46}" + "".join(f"{cell:>14}" for cell in cells))

    lasting = [run for name, runs in changed.items() if name != HARMLESS for run in runs]
    found = [run for run in lasting if run.withdrawn]
    once = share(found, lambda run: len(run.withdrawn) == 1)
    narrow = share(changed["one family worse by 30"], lambda run: run.withdrawn == ["mixed"])
    print(f"\nonly the family that got worse was withdrawn in {narrow:.0%} of its runs")
    print(f"{len(found)} of {len(lasting)} lasting changes were found in the time that they were followed")
    early, late = (delay(changed[name], "metagate") for name in ("worse by 20", LATE))
    targets = {
        "at most 2 false withdrawals per million": false["metagate"] <= 2,
        "alarms in at most 2% of harder mixes": share(changed[HARMLESS], lambda run: run.withdrawn) <= 0.02,
        "20 points worse: found within 130 outcomes": early <= 130,
        "dead signal: found within 650 outcomes": delay(changed["dead signal"], "metagate") <= 650,
        f"no more than a tenth slower after {LONG_UPTIME:,} calm outcomes": late <= 1.1 * early,
        f"exactly one withdrawal in 95% of the changes found ({once:.1%})": once >= 0.95,
    }
    for target, holds in targets.items():
        print(f"{'holds ' if holds else 'MISSED'}  {target}")
    return all(targets.values())


def report_claims(runs: int, seed: int) -> bool:
    """Some of the calm runs go on, with each claim 20 points less accurate."""
    print(f"{'':54}{f'withdrawn of {runs}':>18}{'median delay':>14}")
    false = outcomes = 0
    for row, (name, agent) in enumerate(HONEST.items()):
        starts = [ColdStart((seed, row, run)).play(agent, COLD_OUTCOMES) for run in range(runs)]
        calm = [it for it in starts if not it.withdrawals]
        false, outcomes = false + runs - len(calm), outcomes + sum(it.outcomes for it in starts)
        worse = [it.play(replace(agent, drop=0.2), COLD_OUTCOMES) for it in calm[::COLD_RUNS_PER_CHANGE]]
        found_after = median(min(it.withdrawals, default=inf) - COLD_OUTCOMES for it in worse)
        print(f"{name:54}{runs - len(calm):>18}{found_after:>14.0f}", flush=True)
    return within_budget(false, outcomes)


def within_budget(false: int, outcomes: int) -> bool:
    budget = outcomes / POLICY.withdrawal.outcomes_per_false_alarm
    verdict = "holds " if false <= budget else "MISSED"
    print(f"{verdict}  {false} false withdrawals in {outcomes:,} outcomes, with a budget of {budget:.1f}")
    return false <= budget


def report_real(folder: Path, runs: int, seed: int) -> bool:
    """Nothing changes, so every withdrawal is false."""
    print(f"{'':54}{f'withdrawn of {runs}':>18}{'outcomes':>14}")
    false = outcomes = 0
    for streams, length in ((read_answers(folder), REAL_PROPOSALS), (read_writes(folder), REAL_WRITES)):
        for name, episodes in streams.items():
            starts = (Replay(f"{seed} {name} {run}").play(episodes, length) for run in range(runs))
            withdrawn, labels = np.sum([(len(it.times("withdrawn")), it.outcomes) for it in starts], axis=0)
            false, outcomes = false + withdrawn, outcomes + labels
            print(f"{name:54}{withdrawn:>18}{labels:>14,}", flush=True)
    return within_budget(false, outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=60, help="runs of each change")
    parser.add_argument("--calm", type=int, default=250_000, help="outcomes without a change")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("changes", "claims", "real"))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    parts = {
        "changes": lambda: report(*measure(args.runs, args.calm, rng)),
        "claims": lambda: report_claims(args.runs, args.seed),
        "real": lambda: report_real(args.data, args.runs, args.seed),
    }
    results = [part() for name, part in parts.items() if args.only in (None, name)]
    raise SystemExit(not all(results))
