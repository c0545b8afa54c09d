"""Drift with a judge on every case, 2% audits and no stated confidence.

    python -m benchmarks.judges FOLDER [--runs 10] [--calm 1000000]

FOLDER holds LLMDrift's answers.jsonl.gz. It drives the real learner with its default settings. Every judge is
simulated. Labels come 100 proposals late. Exits 1 above 2 false withdrawals in a million calm proposals.
"""

import argparse
import gzip
import json
from collections import deque
from math import inf
from pathlib import Path
from random import Random
from statistics import median

from gate.learning.detectors.judges import grade_of
from gate.learning.learner import Learner
from gate.learning.trace import Labels, Trace
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

FAMILIES = ("prime", "happy", "leetcode")
POLICY = policy_from(
    {
        "version": 1,
        "consequences": {"low": 1},
        "routes": {},
        "families": {name: {} for name in FAMILIES},
        "agents": {"agent": {}},
        "audit_rate": 0.02,
    }
).policy
BEFORE, AFTER, LABEL_DELAY, UPTIME = 3_000, 3_000, 100, 50_000
# The chances that it passes a right draft, and a wrong one.
GOOD, USELESS, LENIENT = (0.93, 0.25), (0.6, 0.6), (0.99, 0.8)


class Run:
    def __init__(self, seed):
        self.at, self.alerts, self._rng, self._labels = 0, [], Random(seed), deque()
        self._learner = Learner(POLICY, State(SqliteStore(None)), {}, self._on_alert)

    def _on_alert(self, alert):
        self.alerts.append((self.at, alert["event"], alert["cause"]))

    def play(self, proposals, pool, judge):
        learner, rng = self._learner, self._rng
        for _ in range(proposals):
            self.at += 1
            family, right = rng.choice(pool)
            scope = learner.scope("agent", None, family, 0.0)
            [look] = learner.predict_draft(scope, [{}])
            rate = learner.audits.rate_for(scope, look.sd)
            trace = learner.stamp(Trace(scope, "low", {"1": look}, rate, rng.random() < rate))
            learner.saw_proposal(trace, 0.0, rate)
            grade = judge and grade_of(rng.random() < judge[not right])
            if judge:
                learner.saw_verdict(trace, "judge", grade)
            if trace.audited:
                self._labels.append((self.at + LABEL_DELAY, trace, right, grade))
            while self._labels and self._labels[0][0] <= self.at:
                _, trace, right, grade = self._labels.popleft()
                if grade is not None:
                    learner.compare_verdict(trace, "judge", grade, right, 0.0)
                learner.learn(trace, Labels(right, None, {"1": right}), None, 0.0)
        return self

    def delay(self, what):
        return min((at - BEFORE for at, *names in self.alerts if what in names and at > BEFORE), default=inf)


def synthetic(accuracy):
    return [(family, at < 100 * accuracy) for family in FAMILIES for at in range(100)]


def main(folder, runs, calm):
    with gzip.open(Path(folder, "answers.jsonl.gz"), "rt") as file:
        rows = [it for it in map(json.loads, file) if it["model"] == "gpt-4"]
    march, june = (
        [(it["task"], bool(it["correct"])) for it in rows if it["version"] == v] for v in ("0314", "0613")
    )
    sound, worse = synthetic(0.85), synthetic(0.73)
    changes = {
        "85% to 73% right, no judge": (sound, None, worse, None),
        "The same, a good judge": (sound, GOOD, worse, GOOD),
        "The same, a lenient judge": (sound, LENIENT, worse, LENIENT),
        "The same, a useless judge": (sound, USELESS, worse, USELESS),
        "A good judge breaks, and the agent does not": (sound, GOOD, sound, USELESS),
        "GPT-4 from March to June 2023, no judge": (march, None, june, None),
        "The same change, a good judge": (march, GOOD, june, GOOD),
    }
    print(f"| Change | Withdrawn within {AFTER:,} | Median delay | Judge named |\n|---|--:|--:|--:|")
    for name, (before, judge, after, later_judge) in changes.items():
        played = [
            Run(seed).play(BEFORE, before, judge).play(AFTER, after, later_judge) for seed in range(runs)
        ]
        delays, named = ([it.delay(what) for it in played] for what in ("withdrawn", "judge_changed"))
        middle = "-" if median(delays) == inf else f"{median(delays):,.0f}"
        found, blamed = (sum(it < inf for it in each) for each in (delays, named))
        print(f"| {name} | {found} of {runs} | {middle} | {blamed} |", flush=True)
    judges, starts = (GOOD, LENIENT, USELESS, GOOD), max(calm // UPTIME, 1)
    alerts = [
        it for seed in range(starts) for it in Run(1_000 + seed).play(UPTIME, sound, judges[seed % 4]).alerts
    ]
    false, warnings = (sum(event == it for _, event, _ in alerts) for it in ("withdrawn", "warning"))
    print(f"\n{false} false withdrawals and {warnings} warnings in {starts * UPTIME:,} calm proposals")
    return false <= 2e-6 * starts * UPTIME


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--calm", type=int, default=1_000_000)
    raise SystemExit(not main(**vars(parser.parse_args())))
