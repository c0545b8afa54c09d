"""A real Prometheus, with the shipped rules, scrapes a real worker on a real Kafka."""

import json
import random
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from tests.server.served import Served
from tests.support.kafka import free_port, wait_until
from tests.support.monitoring import PANEL_QUERIES, ROOT, RULES_FILE, program

pytestmark = pytest.mark.prometheus

POLICY = {
    "version": 1,
    "consequences": {"low": 1},
    # Every other route costs more than a wrong answer, so only a withdrawal keeps work from `answer`.
    "routes": {"human": {"cost": 2}, "retrieve": {"cost": 5}, "declined": {"cost": 5}},
    "agents": {"drifting": {}, "steady": {}, "unchecked": {}, "tried": {"shadow": True}},
    "audit_rate": 1,
    "withdrawal": {"reinstatement": "manual", "silence": {"audits": 5, "wait": "1s", "withdraw": False}},
}
# This test has no failing monitor, repair, answered review, judge or cap.
EMPTY_PANELS = {"Monitor failures", "Aborted transactions", "Time until work is back", "Judges", "Error caps"}


class Prometheus:
    def __init__(self, folder):
        self.port, self.worker_port = free_port(), free_port()
        target = {"targets": [f"127.0.0.1:{self.worker_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES_FILE)],
            "scrape_configs": [{"job_name": "gate", "static_configs": [target]}],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = ["--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{self.port}"]
        flags += ["--storage.tsdb.path=prometheus-data", f"--web.user-assets={ROOT / 'docs'}"]
        flags.append(f"--web.external-url=http://127.0.0.1:{self.port}")
        self.process = subprocess.Popen([program("prometheus"), *flags], cwd=folder)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path, **parameters):
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with self._opener.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def is_ready(self):
        assert self.process.poll() is None
        try:
            return bool(self.get("query", query="1"))
        except OSError:
            return False

    def query(self, expression):
        return [it["metric"] for it in self.get("query", query=expression)["result"]]

    def wait_for(self, expression):
        return wait_until(lambda: self.query(expression), expression)

    def firing(self, alert):
        return self.wait_for(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')

    def runbook_of(self, alert):
        """What opens at the link of a firing alert."""
        alerts = [it for it in self.get("alerts")["alerts"] if it["labels"]["alertname"] == alert]
        with self._opener.open(alerts[0]["annotations"]["runbook"], timeout=30) as response:
            return response.read().decode()

    def ever(self, alerts):
        """The alerts that have been pending or firing at any time."""
        return self.query(f'count_over_time(ALERTS{{alertname=~"{alerts}"}}[1h])')


@pytest.fixture
def prometheus(tmp_path):
    server = Prometheus(tmp_path)
    try:
        wait_until(server.is_ready, "Prometheus to start")
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def start_worker(kafka, prometheus, state, policy=POLICY):
    """On the port that Prometheus scrapes."""
    worker = kafka.worker(policy, "--port", prometheus.worker_port, state=state, wait=False)
    worker.url = f"http://127.0.0.1:{prometheus.worker_port}"
    return worker.wait_ready()


def proposal(agent, id, confidence=0.99):
    return "proposals", {"id": id, "agent": agent, "model": "m", "text": "Yes.", "confidence": confidence}


def labelled(agent, ids, chance_of_right):
    """Each outcome goes first and waits for its proposal, so no audit is unanswered on a slow machine."""
    draws, messages = random.Random(ids.start), []
    for id in ids:
        confidence = draws.uniform(0.7, 0.99)
        correct = draws.random() < chance_of_right(confidence)
        outcome = {"id": id, "agent": agent, "proposal_id": id, "source": "audit", "correct": correct}
        messages += [("outcomes", outcome), proposal(agent, id, confidence)]
    return sorted(messages, key=lambda it: it[0] == "proposals")


def feed(kafka, worker, agent, ids, chance_of_right):
    messages = labelled(agent, ids, chance_of_right)
    kafka.send_all(messages[: len(ids)])
    wait_until(
        lambda: worker.metric("gate_early_outcomes", agent=agent) == len(ids), "the outcomes to be read"
    )
    kafka.send_all(messages[len(ids) :])
    wait_until(lambda: worker.metric("gate_proposals_total", agent=agent) == ids.stop, "the decisions")


def route_of(kafka, agent, id):
    kafka.send(*proposal(agent, id))
    return kafka.wait_for(["answer", "human", "declined"], agent=agent, proposal_id=id)[0]["route"]


def test_drift_fires_the_alert_and_the_withdrawal_outlasts_the_worker(kafka, prometheus):
    kafka.create_topics(2)
    worker = start_worker(kafka, prometheus, "first")
    for agent in ("drifting", "steady"):
        feed(kafka, worker, agent, range(400), lambda confidence: confidence)
    prometheus.wait_for("sum(gate_labels_total) == 800")
    assert prometheus.query("sum(gate_withdrawals) == 0")
    assert not prometheus.ever("GateAgentWithdrawn|GateOutcomesStopped")

    feed(kafka, worker, "drifting", range(400, 600), lambda confidence: 0.3)
    alerts = prometheus.firing("GateAgentWithdrawn")
    assert {(it["agent"], it["model"], it["severity"]) for it in alerts} == {("drifting", "m", "critical")}
    assert {it["cause"] for it in alerts} <= {"miscalibration", "dead_signal"}

    worker.kill()
    prometheus.wait_for("up == 0")
    assert not prometheus.query("gate_withdrawals")
    start_worker(kafka, prometheus, "second")  # an empty folder, so the standing can only come from Kafka
    assert [it["agent"] for it in prometheus.wait_for("gate_withdrawals > 0")] == ["drifting"]
    assert prometheus.firing("GateAgentWithdrawn")
    assert route_of(kafka, "drifting", "after") == "human"
    assert route_of(kafka, "steady", "after") == "answer"


def test_a_judge_and_few_audits_withdraw_an_agent_that_states_no_confidence(kafka, prometheus):
    kafka.create_topics(1)
    policy = POLICY | {"agents": {"bot": {}}, "audit_rate": 0.02, "withdrawal": {"reinstatement": "manual"}}
    worker, draws, truth, answered = (
        start_worker(kafka, prometheus, "state", policy),
        random.Random(0),
        {},
        set(),
    )

    def play(count, accuracy):
        ids = range(len(truth), len(truth) + count)
        truth.update({id: draws.random() < accuracy for id in ids})
        kafka.send_all([("proposals", {"id": id, "agent": "bot", "text": "Yes."}) for id in ids])
        wait_until(lambda: worker.metric("gate_proposals_total") == len(truth), "the decisions")
        audits = {it["proposal_id"] for it in kafka.read("audit")} - answered
        answered.update(audits)
        labels = [(id, "judge", draws.random() < (0.93 if truth[id] else 0.25)) for id in ids]
        labels += [(id, "audit", truth[id]) for id in sorted(audits)]
        outcomes = [
            {"id": f"{source}-{id}", "agent": "bot", "proposal_id": id, "source": source, "correct": word}
            for id, source, word in labels
        ]
        kafka.send_all([("outcomes", it) for it in outcomes])
        wait_until(lambda: worker.metric("gate_outcomes_total") == len(truth) + len(answered), "the outcomes")

    for count in (200, 500, 500):
        play(count, 0.88)
    prometheus.wait_for("gate_judge_useful == 1 and gate_judge_agreement_ratio > 0.8")
    assert not prometheus.ever("GateAgentWithdrawn")
    for _ in range(2):
        play(150, 0.58)
    assert [it["agent"] for it in prometheus.firing("GateAgentWithdrawn")] == ["bot"]
    assert route_of(kafka, "bot", "after") == "human"


def test_stopped_outcomes_alert_drained_topics_do_not_and_the_dashboard_has_data(kafka, prometheus):
    kafka.create_topics(2)
    worker = start_worker(kafka, prometheus, "state")
    for agent in ("steady", "unchecked", "tried"):
        feed(kafka, worker, agent, range(40), lambda confidence: confidence)
    kafka.send_all([proposal("unchecked", id) for id in range(40, 50)])
    assert [it["agent"] for it in prometheus.firing("GateOutcomesStopped")] == ["unchecked"]

    kafka.send("proposals", b"not JSON")
    assert [it["topic"] for it in prometheus.firing("GateDeadLetters")] == ["proposals"]
    assert "### GateDeadLetters" in prometheus.runbook_of("GateDeadLetters")

    command = {"id": 1, "operator": "on-call", "command": "withdraw", "agent": "steady"}
    kafka.send("control", command, key=b"steady")  # the next proposal could overtake a forwarded command
    assert route_of(kafka, "steady", "held") == "human"
    prometheus.wait_for("sum(gate_review_queue_depth) > 0")
    assert [it["severity"] for it in prometheus.firing("GateWithdrawnByOperator")] == ["info"]
    assert not prometheus.ever("GateAgentWithdrawn")

    # The forwarded topic is written in transactions, so it ends in a commit marker.
    assert kafka.records("forwarded")
    prometheus.wait_for(
        'max(gate_consumer_lag_records) == 0 and count(gate_consumer_lag_records{topic="forwarded"}) == 2'
    )
    wait_until(
        lambda: not prometheus.query('ALERTS{alertname=~"GateConsumerLag|GatePartitionStalled"}'),
        "no lag alert",
    )

    def empty_panels():
        filled = {title for title, query in PANEL_QUERIES if prometheus.query(query)}
        return {title for title, _ in PANEL_QUERIES} - filled - EMPTY_PANELS

    wait_until(lambda: not empty_panels(), lambda: f"data in {empty_panels()}")
    rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def test_a_silent_swap_without_a_judge_pages_until_an_operator_accepts_it(kafka, prometheus):
    """The worse model is as honest about itself as the old one, so nothing withdraws it."""
    kafka.create_topics(1)
    policy = POLICY | {"agents": {"bot": {}}, "audit_rate": 0.2, "withdrawal": {}}
    worker, draws = start_worker(kafka, prometheus, "first", policy), random.Random(0)
    truth, answered = {}, set()

    def play(count, *confidences):
        stated = {len(truth) + at: draws.choice(confidences) for at in range(count)}
        truth.update({id: draws.random() < it for id, it in stated.items()})
        kafka.send_all([proposal("bot", id, it) for id, it in stated.items()])
        wait_until(lambda: worker.metric("gate_proposals_total") == len(truth), "the decisions")
        kafka.wait_for("answer", proposal_id=len(truth) - 1)
        audits = sorted({it["proposal_id"] for it in kafka.read("audit")} - answered)
        answered.update(audits)
        label = {"agent": "bot", "source": "audit"}
        kafka.send_all(
            [("outcomes", label | {"id": id, "proposal_id": id, "correct": truth[id]}) for id in audits]
        )
        wait_until(lambda: worker.metric("gate_labels_total") == len(answered), "the labels")

    for _ in range(3):
        play(500, 0.85, 0.95, 0.99)
    prometheus.wait_for(f"gate_labels_total == {len(answered)}")
    assert not prometheus.ever("GateAccuracyFell")

    for count in (100, 300, 300, 300):
        play(count, 0.6, 0.8, 0.95)
    [page] = prometheus.firing("GateAccuracyFell")
    assert (page["agent"], page["model"], page["severity"]) == ("bot", "m", "critical")
    [warning] = kafka.wait_for("alerts", event="warning", cause="accuracy_fell")
    found = [warning["evidence"][it] for it in ("accuracy_before", "accuracy")]
    assert (found, warning["hold"]) == (pytest.approx([0.93, 0.78], abs=0.08), page["hold"])

    # The passing warning ends, and the gate learns the new level. The rule remembers a page for two
    # minutes, so it is the series under it that must last.
    for _ in range(2):
        play(1_200, 0.6, 0.8, 0.95)
    assert worker.status()["partitions"]["0"]["agents"]["bot"]["learning"]["models"]["m"]["warning"] is None
    worker.stop()
    prometheus.wait_for("up == 0")
    worker = start_worker(kafka, prometheus, "second", policy)
    assert [it["hold"] for it in prometheus.wait_for("gate_accuracy_fell == 1")] == [page["hold"]]
    assert prometheus.firing("GateAccuracyFell") == [page]
    assert {it["event"] for it in kafka.read("alerts")} == {"warning"}

    with Served(kafka.folder / "server", kafka=kafka) as server:  # so the command goes through the API
        accepted = server.gate("on-call", "reinstate", "--agent", "bot", "--hold", page["hold"])
    assert accepted.returncode == 0, accepted.stderr
    assert kafka.wait_for("alerts", event="resolved", hold=page["hold"])[0]["cause"] == "operator"
    prometheus.wait_for("absent(gate_accuracy_fell) and on () gate_partition_owned")
