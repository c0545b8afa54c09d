"""A synthetic agent with several claims a proposal, played against the real learner."""

from collections import deque
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from gate.learning.features import CONFIDENCE
from gate.learning.learner import Learner
from gate.learning.trace import Labels, Trace
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.learning.traffic import POLICY


class ColdStart:
    """A learner that has seen nothing yet, and the outcomes at which it withdrew the agent."""

    def __init__(self, seed, **withdrawal):
        policy = policy_from(POLICY | {"withdrawal": withdrawal}).policy
        self.learner = Learner(policy, State(SqliteStore(None)), {}, self._on_alert)
        self.scope = self.learner.scope("bot", None, "faq", 0.0)
        self.outcomes, self.withdrawals, self._rng = 0, [], np.random.default_rng(seed)

    def look(self, stated):
        return self.learner.predict_draft(self.scope, [{CONFIDENCE: stated}])[0]

    def play(self, agent, outcomes):
        """Stops at the first withdrawal."""
        waiting = deque()
        for _ in range(outcomes + agent.late):
            stated, rights = agent.draw(self._rng)
            draft = {str(at): self.look(it) for at, it in enumerate(stated)}
            waiting.append((Trace(self.scope, "low", draft, 1.0, True), agent.label(rights, self._rng)))
            if len(waiting) > agent.late:
                self.outcomes += 1
                self.learner.learn(*waiting.popleft(), None, 0.0)
            if self.withdrawals:
                break
        return self

    def _on_alert(self, alert):
        if alert["event"] == "withdrawn":
            self.withdrawals.append(self.outcomes)


@dataclass(frozen=True)
class Claims:
    counts: tuple[int, ...] = (3,)
    stated: tuple[float, float] = (0.9, 0.99)
    """The range of its confidence. Each claim is right that often, less `drop`."""
    errors: Literal["independent", "correlated", "together", "exclusive"] = "independent"
    labels: Literal["whole", "each", "wrong ones", "one", "either"] = "whole"
    late: int = 0
    """By how many proposals the labels follow."""
    drop: float = 0.0

    def draw(self, rng):
        count = rng.choice(self.counts)
        stated = rng.uniform(*self.stated, count)
        doubt = 1 - stated + self.drop
        if self.errors == "exclusive":  # arcs of one circle, so they overlap as little as they can
            draws = (rng.random() - (np.cumsum(doubt) - doubt)) % 1
        else:
            shared = {"independent": 0.0, "correlated": 0.5, "together": 1.0}[self.errors]
            normal = shared**0.5 * rng.normal() + (1 - shared) ** 0.5 * rng.normal(size=count)
            draws = np.array([NormalDist().cdf(it) for it in normal])
        return stated.tolist(), (draws >= doubt).tolist()

    def label(self, rights, rng):
        each = {str(at): right for at, right in enumerate(rights)}
        style = ("whole", "each")[rng.integers(2)] if self.labels == "either" else self.labels
        if style == "one":
            claim = str(rng.integers(len(rights)))
            return Labels(None, None, {claim: each[claim]})
        if style == "each" or all(rights) or len(rights) == 1:
            return Labels(all(rights), None, each)
        if style == "whole":
            return Labels(False, None, {})
        return Labels(None, None, {claim: False for claim, right in each.items() if not right})


HONEST = {
    "1 claim": Claims((1,)),
    "3 claims": Claims((3,)),
    "8 claims": Claims((8,)),
    "30 claims, correlated": Claims((30,), errors="correlated"),
    "8 claims that fail together, each labelled": Claims((8,), errors="together", labels="each"),
    "3 claims that never fail together, wrong ones named": Claims(errors="exclusive", labels="wrong ones"),
    "5 unsure claims, one labelled": Claims((5,), stated=(0.5, 0.9), labels="one"),
    "1 to 12 claims, mixed labels, 50 late": Claims((1, 2, 12), errors="together", labels="either", late=50),
}
