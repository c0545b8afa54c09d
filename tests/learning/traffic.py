"""Sends streams of labelled proposals through a real embedded gate."""

import json
import random

from gate import Gate

START, DAY = 1_800_000_000.0, 86_400.0
POLICY = {
    "version": 1,
    "consequences": {"low": 1, "high": 20},
    "routes": {"human": {"cost": 0.95}},
    "families": {"faq": {"consequence": "low"}, "billing": {"consequence": "low"}},
    "agents": {"bot": {}, "peer": {}},
    "audit_rate": 1.0,
}
WITH_VERIFY = {"verify": {"cost": 0.05}, "human": {"cost": 30}}
ROUTES = ("answer", "verify", "human", "declined")


def honest(rng):
    """A stated confidence, and the true chance of being right."""
    confidence = rng.choice((0.7, 0.9, 0.97))
    return confidence, confidence


def broken(rng):
    return honest(rng)[0], 0.4


class Traffic:
    def __init__(self, folder, seed=0, durable=False, **changes):
        folder.mkdir()
        self._folder, self._state = folder, folder / "state" if durable else None
        self.policy, self.rng = POLICY | changes, random.Random(seed)
        self.now, self.sent, self.alerts, self.audits = START, 0, [], 0
        self.gate = self._open()

    def _open(self):
        (self._folder / "policy.json").write_text(json.dumps(self.policy))
        return Gate.open(self._folder / "policy.json", self._state)

    def restart(self):
        self.gate.close()
        self.gate = self._open()

    def _read(self, records):
        emitted = {record.topic: json.loads(record.value) for record in records}
        self.alerts += [json.loads(record.value) for record in records if record.topic == "alerts"]
        self.audits += "audit" in emitted
        return emitted

    def attempt(self, topic, **fields):
        self.sent += 1
        value = json.dumps({"id": f"m{self.sent}", "agent": "bot", **fields})
        return self._read(self.gate.handle(topic, value, self.now))

    def send(self, topic, **fields):
        emitted = self.attempt(topic, **fields)
        assert "dead-letter" not in emitted, emitted["dead-letter"]
        return emitted

    def wait(self, seconds):
        self.now += seconds
        self._read(self.gate.tick(self.now))

    def propose(self, **fields):
        return decision(
            self.send("proposals", **{"family": "faq", "text": "A", "confidence": 0.97, **fields})
        )

    def route(self, **fields):
        return self.propose(**fields)["route"]

    def outcome(self, proposal_id, correct, source="audit", **fields):
        return self.send("outcomes", proposal_id=proposal_id, correct=correct, source=source, **fields)

    def control(self, command, **fields):
        return self.send("control", command=command, operator="ana", **fields)

    def set_policy(self, **changes):
        self.policy |= {"revision": self.policy.get("revision", 0) + 1, **changes}
        self.control("set_policy", agent=None, policy=self.policy)

    def case(self, agent=honest, worker=None, **fields):
        """One proposal from start to end, labelled if the gate asks. `worker` gives (result, ends right)."""
        confidence, chance = agent(self.rng)
        right, audits, final = self.rng.random() < chance, self.audits, {}
        first = step = self.propose(confidence=confidence, **fields)
        was_reviewed = False
        while step["route"] in ("verify", "human"):
            link = {"agent": step["agent"], "decision_id": step["decision_id"]}
            if step["route"] == "verify":
                result, final["final_correct"] = worker(self.rng, right)
                step = decision(self.send("results", **link, **result))
            else:
                was_reviewed = True
                step = decision(
                    self.send("reviews", **link, digest=step["digest"], reviewer="cy", verdict="approve")
                )
        if was_reviewed or self.audits > audits:
            self.outcome(first["proposal_id"], right, agent=first["agent"], **final)
        return first

    def run(self, count, agent=honest, families=("faq",), **fields):
        return [self.case(agent, family=self.rng.choice(families), **fields) for _ in range(count)]

    def run_until(self, event, most, agent=honest, **fields):
        """How many proposals it took."""
        known = len(self.events(event))
        for count in range(1, most + 1):
            self.run(1, agent, **fields)
            if len(self.events(event)) > known:
                return count
        raise AssertionError(f"no {event} in {most} proposals: {self.alerts}")

    def events(self, event):
        return [alert for alert in self.alerts if alert["event"] == event]

    def status(self):
        return self.gate.status()["agents"]["bot"]["learning"]

    def family(self, name="faq", model="default"):
        return self.status()["models"][model]["families"][name]


def decision(emitted):
    [value] = [value for topic, value in emitted.items() if topic in ROUTES]
    return value
