"""Commands behind a backlog: what takes away passes it, and what gives back does not."""

import json
import time
from datetime import datetime

import pytest

from gate.kafka.manifest import partition_of
from gate.worker.feed import Event
from tests.support.kafka import wait_until
from tests.support.play import (
    AGENTS,
    BOT,
    QUICK_TAKEOVER,
    ROUTES,
    faulty,
    harmless,
    payment,
    policy,
    released,
    review,
    settle,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

DECLINING = {"withdrawal": {"fallback": "decline"}}
GRANT = {"id": "pays", "agent": AGENTS, "action": "pay"}
DENIAL = {"id": "never", "action": "pay"}


def command(name, kind, **fields):
    return {"id": name, "operator": "ann", "command": kind, **fields}


def commands_handled(kafka):
    return [it["id"] for it in kafka.read("receipts") if it["kind"] == "control"]


def pile_up(kafka, count, make=harmless, name="p", agent=BOT, partition=0):
    kafka.send_all([("proposals", make(f"{name}{n}", agent), {"partition": partition}) for n in range(count)])


def test_gate_withdraw_takes_hold_with_100_000_proposals_waiting(kafka):
    kafka.create_topics(1)
    pile_up(kafka, 100_000)
    worker = kafka.worker(policy(**DECLINING))
    kafka.wait_for("answer")
    assert kafka.gate("withdraw", "--agent", BOT, "--timeout", 100).returncode == 0
    kafka.wait_for("declined", reason="withdrawn")
    assert worker.metric("gate_consumer_lag_records") > 2_000
    assert worker.stop() == 0
    [sent] = kafka.records("control")
    late = sum(it.timestamp > sent.timestamp for it in kafka.records("answer"))
    print(f"{late} were released after the command was sent")
    assert late <= 3_000  # the batches under way
    receipts = kafka.folder / "receipts.jsonl"
    receipts.write_bytes(b"\n".join(it.value for it in kafka.records("receipts")))
    replayed = json.loads(kafka.gate("replay", receipts, "--json").stdout)
    assert replayed["decisions"] > 0 and replayed["differing"] == 0


def test_a_denial_passes_the_backlogs_of_every_partition_and_of_forwarded_work(kafka):
    kafka.create_topics(2)
    home = partition_of("", 2)
    other = AGENTS[1 - home]
    kafka.send_all([forwarded(payment(f"slow-f{n}", other), n, 1 - home) for n in range(12_000)])
    pile_up(kafka, 1_000, payment, "slow", AGENTS[home], home)
    new = policy(grants=[GRANT], denials=[DENIAL], revision=1)
    kafka.send("control", command("deny", "set_policy", policy=new), partition=home)
    worker = kafka.worker(policy(grants=[GRANT]), launcher=faulty("dawdling"))
    for agent in AGENTS:
        kafka.wait_for("declined", agent=agent, reason="denied")
    assert commands_handled(kafka) == ["deny"]
    assert worker.metric("gate_consumer_lag_records", topic="forwarded") > 10_000


@pytest.mark.parametrize(
    ("stricter", "reason"),
    [
        ({"actions": {"pay": {"consequence": "low", "verify": "required"}}}, "verification_required"),
        ({"agents": {BOT: {"max_error": 0.0001}, AGENTS[1]: {}, "new": {"shadow": True}}}, "max_error"),
        ({"families": {"chat": {"consequence": "low", "requires_evidence": True}}}, "no_evidence"),
    ],
    ids=["verify", "max_error", "requires_evidence"],
)
def test_whatever_is_not_known_to_loosen_passes_6_000_proposals(kafka, stricter, reason):
    kafka.create_topics(1)
    loose = policy(grants=[GRANT], routes={"human": {"cost": 2}, "verify": {"cost": 1}})
    pile_up(kafka, 6_000, payment if "actions" in stricter else harmless)
    later(kafka, "control", command("tighten", "set_policy", policy=loose | stricter | {"revision": 1}))
    kafka.worker(loose)
    kafka.wait_for(ROUTES, reason=reason)
    assert len(kafka.read("answer")) < 2_000  # at most a batch, before the worker has read `control`


def forwarded(proposal, offset, partition):
    record = Event(
        1.7e9, 0, "proposals", 0, "proposals", (0, offset), json.dumps(proposal).encode(), ()
    ).forwarded()
    return "forwarded", record.value, {"partition": partition, "headers": record.headers}


def test_a_reinstatement_and_a_new_grant_reach_only_later_work(kafka):
    kafka.create_topics(1)
    kafka.send("control", command("out", "withdraw", agent=BOT))
    pile_up(kafka, 2_500)
    kafka.send("proposals", payment("ungranted", AGENTS[1]))
    granting = policy(**DECLINING, grants=[GRANT], revision=1)
    later(kafka, "control", command("back", "reinstate", agent=BOT))
    later(kafka, "control", command("grant", "set_policy", policy=granting))
    later(kafka, "proposals", harmless("after"))
    later(kafka, "proposals", payment("granted", AGENTS[1]))
    kafka.worker(policy(**DECLINING))
    settle(kafka)
    assert released(kafka) == ["after", "granted"]


def later(kafka, topic, value):
    time.sleep(0.005)
    kafka.send(topic, value, partition=0)


def test_a_dated_rollback_to_a_denial_passes_a_backlog_that_is_older_than_a_message_may_be(kafka):
    kafka.create_topics(1)
    rules = {"grants": [GRANT], "max_message_age": "5s"}
    kafka.send("control", command("lift", "set_policy", policy=policy(**rules, revision=2)))
    time.sleep(0.01)
    pile_up(kafka, 2_500, payment)
    time.sleep(6)
    kafka.send("control", command("undo", "set_policy", rollback_to=1, sent_at=time.time()))
    kafka.worker(policy(**rules, denials=[DENIAL], revision=1), "--batch-size", 100)
    kafka.wait_for("declined", 2_000, reason="denied")
    assert commands_handled(kafka) == ["lift", "undo"]


def test_a_waiting_reinstatement_does_not_end_a_later_withdrawal_even_across_a_kill(kafka):
    kafka.create_topics(1)
    pile_up(kafka, 150, name="slow")
    later(kafka, "control", command("back", "reinstate", agent=BOT))
    later(kafka, "proposals", harmless("between"))
    later(kafka, "control", command("out", "withdraw", agent=BOT))
    later(kafka, "proposals", harmless("after"))
    worker = kafka.worker(policy(**DECLINING), *QUICK_TAKEOVER, launcher=faulty("dawdling"))
    kafka.wait_for("receipts", id="out")
    worker.kill()
    assert commands_handled(kafka) == ["out"]
    worker = kafka.worker(policy(**DECLINING), state="empty")
    settle(kafka)
    assert {"between", "after"} <= {it["proposal_id"] for it in kafka.read("declined")}
    assert [name.partition("-")[0] for name in commands_handled(kafka)] == ["out", "back", "again"]
    endings = [it["proposal_id"] for it in kafka.read(*ROUTES)]
    assert len(endings) == len(set(endings)) == 154
    assert worker.metric("gate_duplicates_total") == 0


def test_passing_expires_no_case_and_needs_an_operator_and_keeps_the_policies_in_order(kafka):
    rules = {"review_timeout": "10s", "operators": ["ann"]}
    worker = kafka.create_topics(1).worker(policy(**rules), *QUICK_TAKEOVER)
    kafka.send("proposals", payment("approved"))
    [asked] = kafka.wait_for("human")
    worker.kill()
    pile_up(kafka, 2_500)
    sent = kafka.send("reviews", review(asked))
    expiry = datetime.fromisoformat(asked["expires_at"]).timestamp()
    if sent.timestamp / 1000 >= expiry:
        pytest.skip("the machine was too slow to approve in time")
    wait_until(lambda: time.time() > expiry + 0.1, "the time-out to pass")
    later(kafka, "control", command("forged", "withdraw", agent=BOT) | {"operator": "eve"})
    later(kafka, "control", command("first", "set_policy", policy=policy(**rules, revision=1)))
    denying = policy(**rules, revision=2, denials=[{"id": "no", "action": "delete"}])
    later(kafka, "control", command("second", "set_policy", policy=denying))
    kafka.worker(policy(**rules))
    settle(kafka)
    assert len(released(kafka)) == 2_501
    assert [it.get("id") for it in kafka.read("receipts")[1:3]] == ["first", "second"]
    assert [it["id"] for it in kafka.read("dead-letter")] == ["forged"]


def test_an_outage_of_the_gate_is_not_held_against_a_route(kafka):
    kafka.create_topics(1)
    routes = {"human": {"cost": 5}, "retrieve": {"cost": 0.2, "timeout": "15s"}}
    rules = policy(routes=routes, families={"chat": {"consequence": "high"}})
    pile_up(kafka, 60, lambda name, agent: harmless(name, agent, confidence=0.7))
    time.sleep(16)
    started = time.time()
    worker = kafka.worker(rules, wait=False)
    asked = kafka.wait_for("retrieve", 60)
    assert all(datetime.fromisoformat(it["expires_at"]).timestamp() >= started + 15 for it in asked)
    link = ("agent", "decision_id")
    found = {"status": "done", "text": "Shipping is free today.", "confidence": 0.999}
    kafka.send_all(
        [("results", {"id": it["decision_id"], **{n: it[n] for n in link}, **found}) for it in asked]
    )
    wait_until(lambda: worker.metric("gate_route_finished_total", status="done") == 60, "the results")
    assert worker.metric("gate_route_finished_total", status="failed") == 0
    assert kafka.read("dead-letter") == []
    assert [it for it in kafka.read("alerts") if it["event"] == "suspended"] == []
