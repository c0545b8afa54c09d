"""Real models' recorded work, played against the real learner."""

import csv
import gzip
import json
import random
from collections import defaultdict, deque
from typing import NamedTuple

from gate.learning.detectors.bursts import mark_of
from gate.learning.features import CONFIDENCE
from gate.learning.learner import Learner
from gate.learning.reporting import Reporter
from gate.learning.trace import Labels, Trace
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

ANSWERS = "stated-confidence-11-models/answers.csv.gz"
EPISODES = "workbench-office-agents/episodes.jsonl.gz"
TASKS = ("boolq", "sciq", "sat_en", "lsat_ar")
POLICY = {
    "version": 1,
    "consequences": {"low": 1},
    "routes": {},
    "families": {task: {} for task in TASKS},
    "agents": {"agent": {}},
}
REVIEWED_BELOW = 0.5


class Step(NamedTuple):
    """An episode is a list of these."""

    family: str
    signals: dict
    is_right: bool
    action: str | None = None


def read_answers(folder):
    """Michael and colleagues' runs, with the stated confidence, and again with the token's probability."""
    streams = defaultdict(list)
    with gzip.open(folder / ANSWERS, "rt") as file:
        for row in csv.DictReader(file):
            for column, name in (("stated_confidence", ""), ("token_prob", ", token probability")):
                if row[column] and row["task"] in TASKS:
                    step = Step(
                        row["task"], {CONFIDENCE: min(float(row[column]), 1.0)}, row["correct"] == "1"
                    )
                    streams[row["model"] + name].append([step])
    return dict(streams)


def read_writes(folder):
    """WorkBench's conversations, whose writes often go wrong together."""
    streams = defaultdict(list)
    with gzip.open(folder / EPISODES, "rt") as file:
        for episode in map(json.loads, file):
            calls = [call for message in episode["messages"] for call in message.get("tool_calls", ())]
            if steps := [Step("default", {}, it["correct"], it["name"]) for it in calls if "correct" in it]:
                streams[episode["model"] + ", office work"].append(steps)
    return dict(streams)


class Replay:
    """A learner from its first proposal. It draws the audits, and a person reviews the likely wrong."""

    def __init__(self, seed, late=200, **changes):
        policy = policy_from(POLICY | changes).policy
        self.learner = Learner(policy, State(SqliteStore(None)), {}, self._on_alert)
        self.proposals, self.outcomes, self.alerts = 0, 0, []
        self._rng, self._late, self._waiting = random.Random(seed), late, deque()

    def play(self, episodes, proposals, model=None):
        """Draws whole episodes, with replacement."""
        end = self.proposals + proposals
        while self.proposals < end:
            self.thread(self._rng.choice(episodes), model)
        return self

    def thread(self, steps, model=None):
        thread = mark_of(str(self.proposals)) if len(steps) > 1 else 0
        for family, signals, is_right, action in steps:
            self.proposals += 1
            now, learner = float(self.proposals), self.learner
            scope = learner.scope("agent", model, family, now)
            [look] = learner.predict_draft(scope, [signals], action)
            review = "withdrawn" if learner.holds.standing(scope).withdrawn else None
            review = review or ("chosen" if look.p < REVIEWED_BELOW else None)
            rate = learner.audits.rate_for(scope, 0.0 if review else look.sd)
            draw = rate if self._rng.random() < rate else None
            drawn = {"audit_probability": rate, "audited": bool(draw), "draw": draw, "review": review}
            trace = learner.stamp(Trace(scope, "low", {"1": look}, action=action, thread=thread, **drawn))
            learner.saw_proposal(trace, now, rate)
            if draw or review:
                self._waiting.append((now + self._late, trace, Labels(is_right, None, {"1": is_right})))
            while self._waiting and self._waiting[0][0] <= now:
                self.outcomes += 1
                learner.learn(*self._waiting.popleft()[1:], None, now)
        return self

    def status(self):
        return Reporter(self.learner).agent("agent")

    def times(self, event):
        """The proposals at which an alert had this event or cause."""
        return [at for at, alert in self.alerts if event in (alert["event"], alert["cause"])]

    def _on_alert(self, alert):
        self.alerts.append((self.proposals, alert))
