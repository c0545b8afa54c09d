"""Proposals through a real worker and a real slow monitor on Faust."""

import json

import pytest

from gate.authority.signatures import public_key_of
from gate.keys import create_key
from tests.scorers.service import MODEL, Service, require_extra, start_monitors
from tests.support.kafka import wait_until

ENDINGS = ["answer", "declined"]


@pytest.fixture
def service():
    running = Service()
    yield running
    running.close()


def policy(**slow):
    return {
        "version": 1,
        "consequences": {"low": 1},
        "routes": {},
        "agents": {"bot": {}},
        "audit_rate": 0,
        "monitors": {"slow": slow},
    }


def over_http(service, timeout, **settings):
    return {"scorer": "http", "url": service.url, "required": True, "timeout": timeout, **settings}


def propose(kafka, *ids, **fields):
    fields = {"agent": "bot", "text": "The refund window is 30 days.", "confidence": 0.9, **fields}
    kafka.send_all([("proposals", {"id": name, **fields}) for name in ids])


def endings(kafka, count):
    return sorted((it["proposal_id"], it["route"], it["reason"]) for it in kafka.wait_for(ENDINGS, count))


def signals_of(kafka, proposal_id):
    return kafka.wait_for("receipts", proposal_id=proposal_id)[0]["claims"][0]["signals"]


def test_a_monitor_killed_mid_request_loses_no_proposal_and_releases_none_unchecked(kafka, service):
    kafka.create_topics()
    key_file = kafka.folder / "judge.pem"
    judge = over_http(service, "10m", keys=public_key_of(create_key(key_file)))
    monitors = start_monitors(kafka, "--key", key_file)
    worker = kafka.worker(policy(judge=judge))
    propose(kafka, "before")
    kafka.wait_for("answer")
    assert signals_of(kafka, "before")["judge.score"] == 0.9
    [reply] = kafka.records("monitor-replies")
    assert json.loads(reply.value)["sent_at"] == pytest.approx(reply.timestamp / 1000, abs=30)

    # Another process takes over in time.
    service.open.clear()
    waiting = [f"waiting-{number}" for number in range(4)]
    propose(kafka, *waiting)
    wait_until(lambda: len(service.calls) == 5, "the requests to reach the service")
    monitors.kill()
    service.open.set()
    assert len(kafka.read(*ENDINGS)) == 1

    service.scores = {"score": 0.8}
    monitors = start_monitors(kafka, "--key", key_file)
    kafka.wait_for("answer", 5)
    assert [signals_of(kafka, name)["judge.score"] for name in waiting] == [0.8] * 4

    # Nobody takes over within the time-out.
    service.open.clear()
    hasty = policy(judge=judge | {"timeout": "5s"}) | {"revision": 1}
    kafka.send("control", {"id": 1, "operator": "o", "command": "set_policy", "policy": hasty})
    wait_until(
        lambda: {it["policy"]["revision"] for it in worker.status()["partitions"].values()} == {1},
        "the new policy",
    )
    propose(kafka, "orphan")
    wait_until(lambda: any(it["proposal_id"] == "orphan" for it in service.calls), "the last request")
    monitors.kill()
    service.open.set()
    assert endings(kafka, 6) == [
        ("before", "answer", "low_risk"),
        ("orphan", "declined", "monitor_failed"),
        *((name, "answer", "low_risk") for name in waiting),
    ]
    assert kafka.wait_for("receipts", proposal_id="orphan")[0]["failed_monitors"] == ["judge"]
    assert kafka.read("dead-letter") == []


def test_the_worker_runs_the_monitors_itself(kafka, service):
    kafka.create_topics()
    worker = kafka.worker(policy(judge=over_http(service, "10m")), slow_monitors=True)
    propose(kafka, "p")
    kafka.wait_for("answer")
    assert signals_of(kafka, "p")["judge.score"] == 0.9
    assert worker.stop() == 0


@pytest.mark.model
def test_the_entailment_model_stops_a_claim_that_its_evidence_contradicts(kafka):
    require_extra()
    kafka.create_topics()
    kafka.environment["OMP_NUM_THREADS"] = "1"
    grounding = {
        "scorer": "entailment",
        "model": MODEL,
        "required": True,
        "block_below": 0.5,
        "timeout": "10m",
    }
    path = kafka.folder / "policy.json"
    path.write_text(json.dumps(policy(grounding=grounding)))
    monitors = start_monitors(kafka, "--policy", path)
    kafka.worker(path)
    wait_until(lambda: "ready" in monitors.log or monitors.process.poll(), "the model to load", 240)
    assert "loaded the model" in monitors.log
    propose(kafka, "right", evidence=[{"text": "Refunds are accepted within 30 days of purchase."}])
    propose(kafka, "wrong", evidence=[{"text": "The refund window is 14 days."}])
    assert endings(kafka, 2) == [
        ("right", "answer", "low_risk"),
        ("wrong", "declined", "contradicted_by_evidence"),
    ]
    assert signals_of(kafka, "right")["grounding.entailment"] > 0.8
    assert monitors.stop() == 0
