"""Agents, workers, reviewers, monitors, auditors and operators, behind a network that mishandles messages."""

import heapq
import itertools
import json
import math
import random
from datetime import UTC, datetime
from typing import NamedTuple

from tests.simulation.policies import (
    AGENTS,
    RETENTION_SECONDS,
    REVIEWERS,
    START,
    draw_policy,
    draw_records_policy,
    draw_scarce_policy,
)

TEXTS = ("Delivery takes two days.", "Returns are free.", "The shop opens at nine.", "Gift wrap is extra.")
SUM = {"text": "2 + 3 = 5", "kind": "calculation"}
OPERATORS = ("on-call", "on-call", "owner")
RESOURCES = (
    *["cart/1", "cart/2", "cart/3"] * 5,
    "cart/held-1",
    "cart/1/../held-1",
    "cart/1/x",
    "till/1",
    None,
)
AMOUNTS = (*[0.1, 25, 60.1, 70.1, 100] * 3, 100.01, 500, 1_000, None)
LINES = ("ls -l", "ls; pwd", "ls -l", "pwd && id", "ls | rm x", "ls $(rm x)")
GARBAGE = (b"", b"[]", b"{", b"\xff", b'{"id": "g", "agent": "bot", "txet": "Hello."}')


class Faults(NamedTuple):
    """The chance of each, for one message."""

    lost: float = 0.05
    doubled: float = 0.1
    late: float = 0.08
    interrupted: float = 0.07
    """By a new policy, a withdrawal or an outage."""


class World:
    draw_policy = staticmethod(draw_policy)
    UNSERVED = (None, None, None, None, "answer", "retrieve", "verify", "human")
    """The topics that nobody may be reading."""
    SUMS = 0.1

    def __init__(self, seed, faults, proposals):
        self.rng, self.faults, self.now = random.Random(seed), faults, START
        self.policy = self.draw_policy(self.rng)
        self._queue, self._serial, self._revisions = [], itertools.count(), itertools.count(1)
        self._outages = []
        self._unserved = self.rng.choice(self.UNSERVED)
        self._served_from = START + self.rng.choice([300, math.inf])
        for number in range(proposals):
            self.now += self.rng.choice([0, 0, 1, 3, 8, 20])
            self._propose(number)
            if self.chance(faults.interrupted):
                self._operate()
            if self.chance(faults.interrupted / 4):
                self._outages.append((self.now, self.now + self.rng.choice([15, 50, 200])))

    def wall(self, now):
        """When the gate gets to what was written at `now`, if it was down then."""
        return max((end for start, end in self._outages if start <= now < end), default=None)

    def deliveries(self):
        """`(topic, bytes, time)`. A host's clock may step back."""
        while self._queue:
            self.now, _, topic, value = heapq.heappop(self._queue)
            yield topic, value, self.now - 2 * self.chance(0.02)

    def chance(self, probability):
        return self.rng.random() < probability

    def send(self, topic, fields, after=0):
        fields = {"id": f"m{next(self._serial)}", **fields}
        for copy in range(0 if self.chance(self.faults.lost) else 1 + self.chance(self.faults.doubled)):
            # Some delays equal a time-out, to land on its very instant.
            delays = [20, 30, 45, 60, 200, 600, 900] if self.chance(self.faults.late) else [0, 0.5, 2, 7]
            delay = RETENTION_SECONDS + 300 if copy and self.chance(0.1) else self.rng.choice(delays)
            value = json.dumps(fields, sort_keys=bool(copy)).encode()
            heapq.heappush(self._queue, (self.now + after + delay, next(self._serial), topic, value))

    def _confidence(self):
        return self.rng.choice([0.05, 0.3, 0.6, 0.8, 0.95, 0.99, 0.999, 0.999, 0.999])

    def _action(self):
        name = self.rng.choice(
            [
                *["credit"] * 6,
                "pay",
                "pay",
                "erase",
                "erase",
                "lookup",
                "launch",
                *["lookup", "close", "close", "run"] * 2,
            ]
        )
        line = {"line": self.rng.choice(LINES)} if name == "run" else {}
        return {
            "name": name,
            "resource": self.rng.choice(RESOURCES),
            "amount": self.rng.choice(AMOUNTS) if name in ("credit", "pay") else None,
            "purpose": "support" if self.chance(0.9) else None,
            "arguments": {"currency": "EUR" if self.chance(0.93) else "XAU", **line},
            "idempotency_key": f"key-{self.rng.randrange(8)}" if self.chance(0.3) else None,
        }

    def _content(self):
        if self.chance(0.6):
            return {"text": self.rng.choice(TEXTS), "confidence": self._confidence()}
        count = self.rng.choice([2, 2, 3, 4])
        return {
            "claims": [{"text": it, "confidence": self._confidence()} for it in self.rng.sample(TEXTS, count)]
        }

    def _propose(self, number):
        work = {"action": self._action(), "confidence": self._confidence()}
        if self.chance(self.SUMS):
            work["claims"] = [SUM | {"confidence": self.rng.choice([0.05, 0.3, 0.99])}]
        proposal = {
            "id": number if self.chance(0.2) else f"p{number}",
            "agent": self.rng.choice([*["bot"] * 24, *["helper"] * 5, f"made-up-agent-{number}"]),
            "model": self.rng.choice([*["small", "large"] * 6, f"made-up-model-{number}", None]),
            "family": self.rng.choice(
                [*["chat"] * 5, *["orders"] * 4, "legal", "legal", f"made-up-{number}"]
            ),
            "thread": f"t{self.rng.randrange(2)}" if self.chance(0.25) else None,
            "deadline": self.now + self.rng.choice([1, 7, 15, 40, 120]) if self.chance(0.2) else None,
            "consequence": "high" if self.chance(0.05) else None,
            **self.rng.choice([work, work, work | self._content(), self._content(), self._content()]),
        }
        if proposal.get("action", {}).get("name") in ("lookup", "close", "run") and self.chance(0.85):
            proposal |= {
                "thread": f"s{self.rng.randrange(2)}",
                "subject": self.rng.choice(["anna", "anna", 7, None]),
            }
            proposal["conversation"] = [{"role": "user", "content": "Go on."}]
        self.send("proposals", proposal)
        if self.chance(0.05):
            self.send("proposals", proposal | {"action": self._action()}, after=3)
        if self.chance(0.08):
            cancellation = {"agent": proposal["agent"], "cancels": proposal["id"]}
            self.send("proposals", cancellation, after=self.rng.choice([0, 2, 10, 40]))
        if self.chance(0.08):
            self._judge(proposal["agent"], proposal["id"], self.rng.choice(["review", "complaint"]))
        if self.chance(0.15):
            self._grade(proposal)
        if self.chance(0.03):
            topic = self.rng.choice(["proposals", "results", "reviews", "outcomes", "control"])
            heapq.heappush(self._queue, (self.now, next(self._serial), topic, self.rng.choice(GARBAGE)))

    def _operate(self):
        order = {"operator": self.rng.choice(OPERATORS)}
        if self.chance(0.5):
            policy = self.draw_policy(self.rng, next(self._revisions))
            self.send("control", order | {"command": "set_policy", "policy": policy})
            return
        order["agent"] = self.rng.choice([*AGENTS, "bot", None])
        scopes = [{}, {}, {"model": "small"}, {"family": "chat"}, {"route": "retrieve"}, {"route": "verify"}]
        for scope in self.rng.sample(scopes, self.rng.choice([1, 2, 2])):
            own = order | scope | {"operator": self.rng.choice(OPERATORS)}
            self.send("control", own | {"command": "withdraw"})
            self.send("control", own | {"command": "reinstate"}, after=self.rng.choice([15, 30, 60]))

    def _answer_page(self, alert):
        order = {"operator": self.rng.choice(OPERATORS), "command": "reinstate"}
        self.send("control", order | {"agent": alert["agent"], "hold": alert["hold"]}, after=5)

    def _grade(self, proposal):
        about = {"thread": proposal["thread"]} if proposal["thread"] else {"proposal_id": proposal["id"]}
        grade = {"score": self.rng.random()} if self.chance(0.5) else {"correct": self.chance(0.7)}
        outcome = {"agent": proposal["agent"], "source": "judge", "reporter": "grader"}
        self.send("outcomes", outcome | about | grade, after=1)

    def _judge(self, agent, proposal_id, source):
        outcome = {
            "id": f"o{next(self._serial)}",
            "agent": agent,
            "proposal_id": proposal_id,
            "source": source,
        }
        self.send("outcomes", outcome | {"correct": self.chance(0.85), "final_correct": self.chance(0.9)})
        if self.chance(0.2):
            correction = {"id": f"o{next(self._serial)}", "supersedes": outcome["id"], "correct": False}
            self.send("outcomes", outcome | correction, after=1)

    def _revision(self, proposal):
        if "action" in proposal and self.chance(0.6):
            action = proposal["action"] | {"amount": self.rng.choice([10, 100, 400, 5_000])}
            return {"action": action if self.chance(0.7) else self._action(), "confidence": 0.999}
        return self._content()

    def react(self, topic, value):
        if topic == self._unserved and self.now < self._served_from:
            return
        if topic == "alerts":
            if value["event"] == "withdrawn" and self.chance(0.5):
                self._answer_page(value)
        elif topic == "audit":
            self._judge(value["agent"], value["proposal_id"], "audit")
        elif topic == "monitor-requests":
            (self._look_up if "lookup" in value else self._score)(value)
        elif topic == "human":
            self._review(value)
        elif topic in ("retrieve", "verify") or (topic == "answer" and "action" in value["proposal"]):
            for _ in range(1 + self.chance(0.1)):
                self._work(value)

    def _look_up(self, request):
        fact = {"status": self.rng.choice(["idle", "idle", "busy"]), "debt": 5 * self.chance(0.15)}
        reply = {name: request[name] for name in ("agent", "request_id", "monitor")}
        self.send(
            "monitor-replies",
            reply | ({"status": "done", "fact": fact} if self.chance(0.9) else {"status": "failed"}),
        )

    def _score(self, request):
        scores = {f"{request['monitor']}.score": self.rng.choice([0.1, 0.8, 0.99, 0.99])}
        signals = {claim["id"]: scores for claim in request["claims"] if self.chance(0.95)}
        reply = {name: request[name] for name in ("agent", "request_id", "monitor")}
        self.send(
            "monitor-replies",
            reply | {"status": "done" if self.chance(0.85) else "failed", "signals": signals},
        )

    def _work(self, decision):
        result = {"agent": decision["agent"], "decision_id": decision["decision_id"]}
        is_effect = decision["operation"] in ("release", "partial", "readback")
        result["status"] = self.rng.choice(["done", "failed", "unknown", *["done"] * (0 if is_effect else 7)])
        is_check = decision["route"] == "verify" and not is_effect
        if result["status"] == "done" and self.chance(0.05 if is_effect else 0.4 if is_check else 0.75):
            result |= self._revision(decision["proposal"])
            result |= {"correct": True} if is_check and self.chance(0.5) else {}
        elif decision["route"] == "verify" and self.chance(0.7):
            result["correct"] = self.chance(0.55)
        if self.chance(0.4):
            result |= {"cost": self.rng.choice([0.05, 0.3, 0.6]), "seconds": self.rng.choice([1, 9])}
        self.send("results", result)

    def _review(self, decision):
        link = {name: decision[name] for name in ("agent", "decision_id", "digest")}
        for turn in range(self.rng.choice([1, 3, 4, 5])):
            review = link | {
                "reviewer": self.rng.choice([*REVIEWERS * 5, decision["agent"], "passer-by"]),
                "verdict": self.rng.choice([*["approve"] * 14, "reject", "edit", "edit", "Not safe."]),
            }
            if review["verdict"] == "edit":
                review |= self._revision(decision["proposal"])
            if self.chance(0.05):
                review["digest"] = "sha256:" + "0" * 64
            self.send("reviews", review, after=turn * self.rng.choice([1, 10, 45]))


class ScarceWorld(World):
    """Doubtful work that authority allows, and help that is busy, absent or of no use."""

    draw_policy = staticmethod(draw_scarce_policy)
    UNSERVED = (None, "answer", "retrieve", "retrieve", "verify", "human")
    SUMS = 0.4

    def _confidence(self):
        return self.rng.choice([0.01, 0.05, 0.3, 0.6, 0.7, 0.95, 0.999])

    def _action(self):
        return {"name": self.rng.choice(["credit", "pay"]), "resource": "cart/1", "amount": 25}

    def _work(self, decision):
        if decision["route"] == "answer" or decision["reason"] == "verification_required" or self.chance(0.6):
            super()._work(decision)
        else:
            link = {name: decision[name] for name in ("agent", "decision_id")}
            self.send("results", link | {"status": "done", "confidence": self.rng.choice([0.5, 0.01])})

    def _operate(self):
        order = {"operator": "owner", "agent": "bot", "route": self.rng.choice(["retrieve", "verify"])}
        if self.chance(0.5):
            super()._operate()
        else:
            self.send("control", order | {"command": "withdraw"})
            self.send("control", order | {"command": "reinstate"}, after=90)

    def _review(self, decision):
        if self.chance(0.4):
            super()._review(decision)


class RecordsWorld(World):
    """Refunds, on records that may be missing, failed, outdated or in the model's own words."""

    draw_policy = staticmethod(draw_records_policy)
    UNSERVED = (None,)

    def _action(self):
        arguments = {
            "order": self.rng.choice(["A", "A", "B"]),
            "customer": self.rng.choice([*["anna"] * 5, "boris"]),
            "sum": self.rng.choice([5, 30, 50, 50, 100, 101]),
            "on": self.now - self.rng.choice([0, 0, 0, 9_000]),
        }
        return {"name": "refund", "arguments": arguments}

    def _revision(self, _proposal):
        return {"action": self._action(), "confidence": 0.999}

    def _exchange(self):
        placed = datetime.fromtimestamp(self.now - self.rng.choice([60, 60, 3_590, 4_000]), UTC)
        order = {
            "customer": "anna",
            "total": 50,
            "prices": [10, 20],
            "placed": f"{placed:%Y-%m-%dT%H:%M:%SZ}",
        }
        read = {"name": "get_order", "arguments": {"order": self.rng.choice(["A", "A", "B"])}}
        call = read if self.chance(0.8) else self._action()
        role = self.rng.choice([*["tool"] * 8, "assistant", "user"])
        reply = {"role": role, "name": call["name"], "content": json.dumps(order), "error": self.chance(0.15)}
        return [{"role": "assistant", "tool_calls": [call]}, reply, {"role": "user", "content": "Go on."}]

    def _propose(self, number):
        proposal = {"id": f"p{number}", "agent": "bot", "family": "chat", "confidence": 0.999}
        conversation = [turn for _ in range(self.rng.randrange(4)) for turn in self._exchange()]
        thread = f"t{number // 3}" if self.chance(0.7) else None
        self.send(
            "proposals", proposal | {"action": self._action(), "thread": thread, "conversation": conversation}
        )
