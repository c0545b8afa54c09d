"""The simulated traffic of `gate traffic`."""

import json

from gate.demo.cast import WATCHED, Cast
from gate.demo.traffic import AGENT
from gate.embedded import Gate
from tests.support.kafka import ROOT

POLICY = ROOT / "gate/demo/policy.yaml"


def test_the_cast_takes_every_route_ends_every_proposal_and_is_never_refused():
    cast, topics = Cast("run", seed=1), set()
    with Gate.open(POLICY) as gate:
        for number in range(600):
            pending = [cast.propose()]
            while pending:
                sent = pending.pop(0)
                for record in gate.handle(sent.topic, sent.value, now=1_800_000_000.0 + number):
                    topics.add(record.topic)
                    pending += cast.react(record.topic, json.loads(record.value))
    assert topics - {"alerts"} == {*WATCHED, "receipts"}
    assert cast.open == 0


def test_it_reviews_nothing_but_its_own_proposals():
    cast = Cast("run", seed=1)
    proposal = json.loads(cast.propose().value)
    request = {
        "proposal_id": proposal["id"],
        "agent": AGENT,
        "decision_id": "d",
        "digest": "x",
        "proposal": proposal,
    }
    assert [record.topic for record in cast.react("human", request)] == ["reviews", "outcomes"]
    for other in ({"agent": "real-bot"}, {"proposal_id": "p-1"}, {"proposal_id": "simulated-other-1"}):
        assert cast.react("human", request | other) == []


def test_on_kafka_it_sends_rate_times_seconds_and_says_if_nothing_ends(kafka):
    flags = ["traffic", "--rate", 40, "--seconds", 2, "--seed", 1]
    unanswered = kafka.create_topics(2).gate(*flags, "--wait-seconds", 0)
    assert unanswered.returncode == 1 and "80 proposals have not ended" in unanswered.stderr
    kafka.worker(POLICY)
    done = kafka.gate(*flags)
    assert done.returncode == 0 and done.stdout.startswith("80 proposed, 0 open"), done.stderr
    assert len(kafka.read("proposals")) == 160
    assert kafka.read("results") and kafka.read("outcomes") and not kafka.read("dead-letter")
