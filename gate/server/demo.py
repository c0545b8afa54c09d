"""`gate demo --serve`: the console on simulated traffic, with reviews and audits left for the visitor."""

import itertools
import tempfile
import time
from collections import deque
from contextlib import suppress
from importlib import resources
from pathlib import Path
from random import Random

from gate.demo.traffic import AGENT, Task, draw_task, repair
from gate.embedded import Gate
from gate.messages.jsontext import encode, read_trusted
from gate.server.callers import REVIEWING, Role, add_person
from gate.server.in_process import serve
from gate.server.pages.access import Site
from gate.view.packing import Json

_CALM = 1_200  # proposals before the model is swapped, so that there is calibration to look at
_MOST_HISTORY = 4_000
_SECONDS_APART = 2.0
_LEFT_OPEN = {"human": 20, "audit": 5}  # beyond these, simulated colleagues take the oldest
_DISPUTE_EVERY = 70


def serve_demo(port: int, seed: int) -> None:
    """Serve until interrupted. Raises OSError if the port is taken."""
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        resources.as_file(resources.files("gate.demo") / "policy.yaml") as policy,
        Gate.open(policy) as gate,
    ):
        people = Path(folder, "people.yaml")
        token = add_person(people, "you", roles=[*REVIEWING, Role.OPERATOR])
        shop = _Shop(gate, seed)
        with serve(gate, people, lambda records: None, site=Site(port=port)) as url:
            length = _length_of_history(policy, seed)
            began = time.time() - length * _SECONDS_APART
            for number in range(length):
                shop.play_next(began + number * _SECONDS_APART)
            print("The traffic is simulated, and so are the workers and your colleagues. Ctrl-C stops it.")
            print("The agent's model has just been swapped for a worse one: see the page Agents.")
            print(f"Sign in at {url}/sign-in#{token}", flush=True)
            while True:
                time.sleep(_SECONDS_APART)
                shop.play_next(time.time())


def _length_of_history(policy: Path, seed: int) -> int:
    """A rehearsal finds out, so that the page opens just after the gate has withdrawn the agent."""
    with Gate.open(policy) as gate:
        shop, began = _Shop(gate, seed), time.time()
        for number in range(_MOST_HISTORY):
            shop.play_next(began + number * _SECONDS_APART)
            if shop.is_withdrawn:
                return number + _LEFT_OPEN["human"]
    return _MOST_HISTORY


class _Shop:
    def __init__(self, gate: Gate, seed: int) -> None:
        self._gate, self._rng = gate, Random(seed)
        self._numbers, self._ids = itertools.count(1), itertools.count(1)
        self._open: dict[str, deque[tuple[Json, Task, bool]]] = {topic: deque() for topic in _LEFT_OPEN}
        self._now, self.is_withdrawn = 0.0, False
        self._latest_dispute: Task | None = None

    def play_next(self, now: float) -> None:
        self._now, number = now, next(self._numbers)
        is_dispute = number % _DISPUTE_EVERY == 0
        task = (
            _dispute(self._rng, number)
            if is_dispute
            else draw_task(self._rng, number, is_swapped=number > _CALM)
        )
        self._latest_dispute = task if is_dispute else self._latest_dispute
        self._send("proposals", task.proposal, task, task.is_right)
        while len(reviews := self._open["human"]) > _LEFT_OPEN["human"]:
            if reviews[0][1] is self._latest_dispute:  # it shows the most, so it is left for the visitor
                reviews.rotate(-1)
            self._review(*reviews.popleft())
        while len(self._open["audit"]) > _LEFT_OPEN["audit"]:
            request, task, is_right = self._open["audit"].popleft()
            label = {"source": "audit", "correct": task.is_right, "final_correct": is_right}
            self._send("outcomes", {"proposal_id": request["proposal_id"], **label}, task, is_right)

    def _review(self, decision: Json, task: Task, is_right: bool) -> None:
        review = {name: decision[name] for name in ("decision_id", "digest")}
        review |= {"reviewer": "simulated-colleague", "verdict": "approve" if is_right else "reject"}
        if self._send("reviews", review, task, is_right):  # unless the visitor was first
            label = {"proposal_id": decision["proposal_id"], "source": "review", "correct": task.is_right}
            self._send("outcomes", label, task, is_right)

    def _send(self, topic: str, fields: Json, task: Task, is_right: bool) -> bool:
        """Whether the gate accepted it."""
        message = encode({"id": f"m-{next(self._ids)}", "agent": AGENT, **fields})
        records = self._gate.handle(topic, message, self._now)
        for record in records:
            value = read_trusted(record.value)
            self.is_withdrawn |= record.topic == "alerts" and value["event"] == "withdrawn"
            if value.get("proposal_id") != task.proposal["id"]:
                continue
            if record.topic in self._open:
                self._open[record.topic].append((value, task, is_right))
            elif record.topic in ("retrieve", "verify"):
                revision, is_mended = repair(self._rng, task, record.topic)
                result = {"decision_id": value["decision_id"], "status": "done", **revision}
                self._send("results", result, task, is_mended)
        return all(record.topic != "dead-letter" for record in records)


def _dispute(rng: Random, number: int) -> Task:
    """Sources that disagree and a voucher above the grant: a case that fills every part of its page."""
    item = rng.randrange(100, 1_000)
    bought, covered = f"Kettle {item} was bought 30 months ago.", "Kettles are covered for 3 years."
    text = f"{bought} {covered} I am sending a voucher for its full price."
    sources = [
        {"source": "leaflet/spring", "text": "Every kettle is covered for 3 years.", "stance": "supports"},
        {"source": "warranty/v3", "text": "Small appliances: 24 months.", "stance": "contradicts"},
    ]
    receipt = {"source": f"orders/{item}", "text": bought, "stance": "supports"}
    proposal = {
        "id": f"p-{number}",
        "model": "shop-model",
        "family": "warranty",
        "text": text,
        "thread": f"chat-{number}",
        "subject": f"customer-{item}",
        "conversation": [
            {
                "role": "user",
                "content": f"My kettle from order K{item}7 has stopped working. Is it still covered?",
            },
            {
                "role": "assistant",
                "tool_calls": [{"name": "find_order", "arguments": {"order": f"K{item}7"}}],
            },
            {
                "role": "tool",
                "name": "find_order",
                "content": '{"price": 64.95, "currency": "EUR", "months": 30}',
            },
        ],
        "confidence": 0.95,
        "claims": [
            {"id": "bought", "text": bought, "confidence": 0.99, "evidence": [receipt]},
            {"id": "cover", "text": covered, "confidence": 0.7, "evidence": sources},
        ],
        "action": {
            "name": "issue_voucher",
            "resource": f"customer/{item}",
            "amount": 64.95,
            "arguments": {"currency": "EUR", "order": f"K{item}7"},
        },
    }
    return Task(proposal, False, text, text)
