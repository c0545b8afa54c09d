"""The simulated agent, workers, reviewer and auditor as replies to what a gate emits, in any order."""

import re
from collections import Counter
from random import Random
from typing import Any

from gate.demo.traffic import AGENT, Task, draw_task, repair
from gate.messages.jsontext import encode
from gate.messages.record import Record

WATCHED = ("retrieve", "verify", "human", "audit", "answer", "declined")


class Cast:
    """A task is drawn again from its id whenever it is needed, so memory does not grow with the run."""

    def __init__(self, run: str, seed: int, swap_at: int | None = None) -> None:
        self._run, self._seed, self._swap_at = run, seed, swap_at
        self._own_id = re.compile(rf"simulated-{re.escape(run)}-([0-9]{{1,12}})")
        self.proposed = 0
        self.seen: Counter[str] = Counter()

    @property
    def open(self) -> int:
        return self.proposed - self.seen["answer"] - self.seen["declined"]

    def propose(self) -> Record:
        self.proposed += 1
        return _record("proposals", self._task(self.proposed).proposal)

    def react(self, topic: str, value: dict[str, Any]) -> list[Record]:
        """Only to this run's own proposals: it must never approve or label anyone's real work."""
        match = self._own_id.fullmatch(str(value.get("proposal_id")))
        if match is None or value.get("agent") != AGENT or topic not in WATCHED:
            return []
        self.seen[topic] += 1
        task, decision = self._task(int(match[1])), value["decision_id"]
        reply = {"id": decision, "decision_id": decision}
        label = {"id": f"{topic}-{decision}", "proposal_id": value["proposal_id"], "correct": task.is_right}
        if topic in ("retrieve", "verify"):
            revision, _ = repair(Random(f"{self._seed}/{match[1]}/{value['round']}"), task, topic)
            return [_record("results", {**reply, "status": "done", **revision})]
        if topic not in ("human", "audit"):
            return []
        is_right = value["proposal"].get("text") == task.right_text
        if topic == "audit":
            final = {"final_correct": is_right} if value.get("draft") else {}
            return [_record("outcomes", {**label, "source": "audit", **final})]
        verdict = {"verdict": "approve"} if is_right else {"verdict": "edit", "text": task.right_text}
        review = {**reply, "digest": value["digest"], "reviewer": "desk", **verdict}
        return [_record("reviews", review), _record("outcomes", {**label, "source": "review"})]

    def _task(self, number: int) -> Task:
        is_swapped = self._swap_at is not None and number >= self._swap_at
        task = draw_task(Random(f"{self._seed}/{number}"), number, is_swapped=is_swapped)
        task.proposal["id"] = f"simulated-{self._run}-{number}"
        return task


def _record(topic: str, fields: dict[str, Any]) -> Record:
    return Record(topic, AGENT.encode(), encode({"agent": AGENT, **fields}))
