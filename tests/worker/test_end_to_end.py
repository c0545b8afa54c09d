"""Whole streams through the real broker, with workers, reviewers and auditors played around it."""

import csv
import gzip
import json
import random
import time
from collections import Counter, defaultdict
from statistics import mean

from gate import Gate
from gate.kafka.manifest import CHANGELOG, INPUTS, TOPICS
from gate.worker.feed import event_of
from tests.support.kafka import wait_until
from tests.support.play import AGENTS, BOT, ENDINGS, ROUTES, ids, payment, policy, review

COUNT = 2_000
OUTPUTS = [topic.name for topic in TOPICS if topic.role == "output"]
RULES = policy(
    consequences={"low": 1, "high": 6},
    routes={
        "retrieve": {"cost": 0.15, "timeout": "1h"},
        "verify": {"cost": 0.3, "timeout": "1h"},
        "human": {"cost": 0.9},
    },
    audit_rate=0.3,
)


class Cast:
    """Answers every request on the gate's topics, with any key or none and on any partition."""

    def __init__(self, kafka, ignores=lambda decision: False):
        self.kafka, self.ignores = kafka, ignores
        self.truths, self.seen, self.random = {}, Counter(), random.Random(7)

    def somewhere(self, topic, message):
        placements = [
            {},
            {"key": message["agent"].encode()},
            {"partition": self.random.randrange(self.kafka.partitions)},
        ]
        return topic, message, self.random.choice(placements)

    def propose(self, cases):
        """Send (proposal, is it correct) pairs, and play until all have ended and been audited."""
        self.truths |= {proposal["id"]: is_correct for proposal, is_correct in cases}
        self.kafka.send_all([self.somewhere("proposals", proposal) for proposal, _ in cases])
        wait_until(self._play_round, "every proposal to end")

    def _play_round(self):
        has_ended = len(self.kafka.read(*ENDINGS)) >= len(self.truths)
        replies = []
        for topic in ("retrieve", "verify", "human", "audit"):
            records = self.kafka.records(topic)
            requests = [json.loads(record.value) for record in records[self.seen[topic] :]]
            self.seen[topic] = len(records)
            replies += [self._reply(topic, request) for request in requests if not self.ignores(request)]
        self.kafka.send_all([self.somewhere(*reply) for reply in replies])
        return has_ended and not replies

    def _reply(self, topic, request):
        name, agent = request["proposal_id"], request["agent"]
        if topic == "audit":
            label = {"proposal_id": name, "source": "audit", "correct": self.truths[name]}
            return "outcomes", {"id": f"label-{name}", "agent": agent, **label}
        if topic == "human":
            return "reviews", review(request, "approve" if self.truths[name] else "reject")
        result = {"id": request["decision_id"], "agent": agent, "decision_id": request["decision_id"]}
        if self.random.random() < 0.1:
            return "results", result | {"status": "failed"}
        return "results", result | {"status": "done", "confidence": 0.99 if self.truths[name] else 0.4}


def cases_of(answers):
    """From (text, stated confidence, is it correct) triples."""
    return [
        (
            {
                "id": f"p{n:04}",
                "agent": AGENTS[n % 2],
                "family": "chat" if n % 4 < 2 else "grave",
                "text": text,
                "confidence": said,
            },
            is_correct,
        )
        for n, (text, said, is_correct) in enumerate(answers)
    ]


def overconfident_answers(count):
    draw = random.Random(3)
    stated = [draw.choice([0.7, 0.8, 0.9, 0.95, 0.99]) for _ in range(count)]
    return [
        (f"The answer is option {draw.choice('ABCD')}.", said, draw.random() < said - 0.25) for said in stated
    ]


def check_whole_loop(kafka, answers):
    # Which proposals a lower rate picks depends on the order of arrival, and the calibration with it.
    worker = kafka.create_topics(3).worker(RULES | {"audit_rate": 1.0})
    cases, cast = cases_of(answers), Cast(kafka)
    for start in range(0, COUNT, 250):
        cast.propose(cases[start : start + 250])

    assert ids(kafka.read(*ENDINGS)) == sorted(cast.truths) and len(cast.truths) == COUNT
    assert kafka.read("dead-letter") == []
    assert 0 < len(kafka.records("forwarded")) < sum(len(kafka.records(topic)) for topic in INPUTS)
    decisions = kafka.read(*ROUTES)
    receipts = [it for it in kafka.read("receipts") if it["kind"] == "decision"]
    assert sorted((it["decision_id"], it["route"]) for it in receipts) == sorted(
        (it["decision_id"], it["route"]) for it in decisions
    )
    routes = {it["route"] for it in decisions}
    assert {"answer", "human", "declined"} <= routes and routes & {"retrieve", "verify"}
    audits = kafka.read("audit")
    assert ids(kafka.wait_for("receipts", len(audits), kind="outcome")) == ids(audits)
    wait_until(lambda: worker.metric("gate_decisions_total") == len(decisions), "the decisions to be counted")

    # The later half, as the worker judged it and as a gate that has had no outcomes does.
    later = cases[COUNT // 2 :]
    with Gate.open(kafka.folder / "policy-0.yaml") as untaught:
        records = [it for proposal, _ in later for it in untaught.handle("proposals", json.dumps(proposal))]
    before = errors(later, [json.loads(it.value) for it in records if it.topic == "receipts"])
    after = errors(later, receipts)
    assert abs(mean(after)) < abs(mean(before)) / 2
    assert mean(error**2 for error in after) < mean(error**2 for error in before)


def errors(cases, receipts):
    predict_draft = {it["proposal_id"]: it["p_correct"] for it in receipts if it["round"] == 0}
    return [predict_draft[proposal["id"]] - is_correct for proposal, is_correct in cases]


def test_real_proposals_end_once_with_receipts_and_move_the_calibration(shared_data, kafka):
    with gzip.open(shared_data / "stated-confidence-11-models" / "answers.csv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if "8B" in row["model"] and row["task"] != "halueval"]
    sample = random.Random(5).sample(rows, COUNT)
    answers = [
        (f"The answer is {row['answer']}.", float(row["stated_confidence"]), row["correct"] == "1")
        for row in sample
    ]
    check_whole_loop(kafka, answers)


def test_generated_proposals_end_once_with_receipts_and_move_the_calibration(kafka):
    check_whole_loop(kafka, overconfident_answers(COUNT))


def comparable(topic, key, value):
    """Only a worker knows a dead letter's offset, and only the embedded gate needs its bytes."""
    if topic == "dead-letter":
        return {
            name: it
            for name, it in json.loads(value).items()
            if name not in ("partition", "offset", "value_base64")
        }
    return key or b"", value


def assert_emitted(kafka, expected):
    for topic in OUTPUTS:
        found = [comparable(topic, it.key, it.value) for it in kafka.records(topic)]
        for ours, theirs in zip(found, expected[topic], strict=True):
            assert ours == theirs, f"{ours}\n{theirs}"


def test_the_embedded_gate_and_the_worker_emit_the_same_records_whatever_the_batch_size(kafka):
    rules = RULES | {"routes": RULES["routes"] | {"human": {"cost": 0.9, "timeout": "2s"}}}
    punctual = ("tests.support.faulty_worker", "punctual")
    worker = kafka.create_topics(1).worker(rules, launcher=punctual)
    cast = Cast(kafka, ignores=lambda request: request["proposal_id"] == "forgotten")
    cases = cases_of(overconfident_answers(60))
    cast.propose([*cases[:30], (payment("forgotten"), True)])
    kafka.send_all([("proposals", cases[0][0]), ("proposals", b"{"), ("results", {"id": 1, "agent": BOT})])
    kafka.wait_for("dead-letter", 2)
    kafka.send("control", {"id": "c", "operator": "on-call", "command": "withdraw", "agent": BOT})
    cast.propose(cases[30:])
    kafka.wait_for(
        "receipts", len(kafka.read("audit")) - ("forgotten" in ids(kafka.read("audit"))), kind="outcome"
    )
    assert worker.stop() == 0
    assert "expired" in [it["reason"] for it in kafka.read("declined")]

    events = sorted(
        event_of(topic, it.partition, it, it.timestamp / 1000)
        for topic in INPUTS
        for it in kafka.records(topic)
    )
    expected = defaultdict(list)
    with Gate.open(kafka.folder / "policy-0.yaml") as gate:
        records = [record for event in events for record in gate.handle(event.topic, event.value, event.time)]
        for record in [*records, *gate.tick(time.time())]:
            expected[record.topic].append(comparable(*record[:3]))
    assert_emitted(kafka, expected)

    for size in (1, 7):
        kafka.recreate(CHANGELOG, *OUTPUTS)
        worker = kafka.worker(
            rules, "--batch-size", size, "--group", f"{kafka.prefix}{size}", launcher=punctual
        )
        kafka.wait_for(OUTPUTS, sum(map(len, expected.values())))
        assert worker.stop() == 0
        assert_emitted(kafka, expected)
