"""Plays everyone around the gate. Only the swap is scripted: the rest follows from what the gate emits."""

import itertools
from collections import Counter, deque
from dataclasses import dataclass, field
from math import log
from random import Random
from typing import Any

from gate.demo.traffic import AGENT, Task, draw_task, repair
from gate.embedded import Gate
from gate.messages.jsontext import encode, read_trusted
from gate.messages.record import Record
from gate.policy.model import Policy
from gate.policy.routes import at_level

PROPOSALS, SWAP_AT = 5_000, 3_000
_ROLLBACK_DELAY = 200  # proposals from the page to the old model's return
_LABEL_DELAY = 50
_JUDGE_PASSES_RIGHT, _JUDGE_PASSES_WRONG = 0.92, 0.3
_START, _SECONDS_APART = 1_800_000_000.0, 2.0


@dataclass(slots=True)
class Chapter:
    title: str
    proposals: int = 0
    first_routes: Counter[str] = field(default_factory=Counter)
    loss: float = 0.0
    ungated_loss: float = 0.0
    """Of answering with every first draft."""
    automatic: int = 0
    wrong: int = 0
    """Of the answers that no person saw."""


@dataclass(slots=True)
class StoryEvent:
    at: int
    what: str
    alert: dict[str, Any] | None = None


class DemoStory:
    def __init__(self, gate: Gate, policy: Policy, seed: int) -> None:
        self._gate, self._policy, self._rng = gate, policy, Random(seed)
        self._labels: deque[tuple[int, dict[str, Any]]] = deque()
        self._ids = itertools.count()
        self._at = 0
        self._is_swapped = False
        self._rollback_at: int | None = None
        self.chapters = [Chapter("learning")]
        self.events: list[StoryEvent] = []
        self.records: list[Record] = []
        self.examples: dict[tuple[str, str], tuple[dict[str, Any], dict[str, Any]]] = {}
        """The last proposal and receipt before the swap, for each route and reason."""

    def play_next(self) -> None:
        self._at += 1
        if self._at == SWAP_AT:
            self._is_swapped = True
            self.events.append(StoryEvent(self._at, "swapped"))
            self.chapters.append(Chapter("unnoticed"))
        if self._at == self._rollback_at:
            self._is_swapped, self._rollback_at = False, None
            self.events.append(StoryEvent(self._at, "restored"))
        while self._labels and self._labels[0][0] <= self._at:
            self._send("outcomes", self._labels.popleft()[1])
        task = draw_task(self._rng, self._at, is_swapped=self._is_swapped)
        # The agent states no confidence. All that the gate gets is what a model's API reports.
        task.proposal["logprobs"] = [round(log(task.proposal.pop("confidence")), 5)]
        self._play(task)
        passes = self._rng.random() < (_JUDGE_PASSES_RIGHT if task.is_right else _JUDGE_PASSES_WRONG)
        verdict = {"source": "judge", "reporter": "grader", "correct": passes}
        self._send("outcomes", {"proposal_id": task.proposal["id"], **verdict})

    def _play(self, task: Task) -> None:
        chapter, policy = self.chapters[-1], self._policy
        level = policy.families[task.proposal["family"]].consequence or policy.highest_level
        stake, is_right = policy.consequences[level], task.is_right
        pending = deque(self._send("proposals", task.proposal))
        receipt = next(value for topic, value in pending if topic == "receipts")
        if self._at < SWAP_AT:
            self.examples[receipt["route"], receipt["reason"]] = task.proposal, receipt
        chapter.proposals += 1
        chapter.first_routes[receipt["route"]] += 1
        chapter.ungated_loss += stake * (not is_right)
        seen: set[str] = set()
        while pending:
            topic, value = pending.popleft()
            seen.add(topic)
            if topic in ("retrieve", "verify") and (route := policy.routes.repair(topic)):
                chapter.loss += at_level(route.cost, level)
                revision, is_right = repair(self._rng, task, topic)
                result = {"decision_id": value["decision_id"], "status": "done", **revision}
                pending += self._send("results", result)
            elif topic == "human" and (human := policy.routes.human):
                # The reviewer puts a wrong draft right, and errs as often as the policy says.
                chapter.loss += at_level(human.cost, level) + human.error * stake
                verdict = {"verdict": "approve"}
                if value["proposal"]["text"] != task.right_text:
                    verdict = {"verdict": "edit", "text": task.right_text}
                review = {"decision_id": value["decision_id"], "digest": value["digest"], "reviewer": "desk"}
                pending += self._send("reviews", review | verdict)
            elif topic in ("answer", "declined") and "human" not in seen:
                chapter.loss += stake * (topic == "declined" or not is_right)
                chapter.automatic += topic == "answer"
                chapter.wrong += topic == "answer" and not is_right
        self._label(task, is_right, seen)

    def _label(self, task: Task, is_right_at_last: bool, seen: set[str]) -> None:
        if not seen & {"audit", "human"}:
            return
        source = "audit" if "audit" in seen else "review"
        outcome = {"proposal_id": task.proposal["id"], "source": source, "correct": task.is_right}
        if seen & {"retrieve", "verify"}:
            outcome["final_correct"] = is_right_at_last or "human" in seen
        self._labels.append((self._at + _LABEL_DELAY, outcome))

    def _send(self, topic: str, fields: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        message = encode({"id": f"m-{next(self._ids)}", "agent": AGENT, **fields})
        records = self._gate.handle(topic, message, _START + self._at * _SECONDS_APART)
        self.records += records
        emitted = [(record.topic, read_trusted(record.value)) for record in records]
        for name, value in emitted:
            if name == "dead-letter":
                raise RuntimeError(f"the gate refused a simulated message: {value['error']}")
            if name == "alerts":
                self._on_alert(value)
        return emitted

    def _on_alert(self, alert: dict[str, Any]) -> None:
        self.events.append(StoryEvent(self._at, alert["event"], alert))
        if alert["event"] == "withdrawn" and self._is_swapped and self._rollback_at is None:
            self._rollback_at = self._at + _ROLLBACK_DELAY
            self.chapters.append(Chapter("withdrawn"))
        elif alert["event"] == "reinstated" and self.chapters[-1].title == "withdrawn":
            holds = self._gate.status()["agents"][AGENT]["learning"]["holds"]
            if not any(hold["route"] is None for hold in holds):
                self.chapters.append(Chapter("reinstated"))
