"""Crashes, rebalances, outages and poison, with real worker processes on the real broker."""

import json
import signal
import time
from datetime import datetime

import pytest

from gate.authority.signatures import public_key_of, sign
from gate.keys import create_key
from tests.support.faulty_worker import COMMIT_STEPS
from tests.support.kafka import Cluster, free_port, running_broker, wait_until
from tests.support.play import (
    AGENTS,
    BOT,
    QUICK_TAKEOVER,
    ROUTES,
    faulty,
    harmless,
    ids,
    payment,
    policy,
    released,
    review,
    settle,
)


def test_kill_9_after_each_commit_step_and_the_same_approval_twice_give_one_release(kafka):
    worker = kafka.create_topics(2).worker(policy())
    kafka.send_all([("proposals", payment(step)) for step in COMMIT_STEPS])
    asked = {it["proposal_id"]: it for it in kafka.wait_for("human", len(COMMIT_STEPS))}
    worker.kill()
    for step in COMMIT_STEPS:
        kafka.send("reviews", review(asked[step]), partition=0)
        # A group for each, or every restart would wait out the dead member's session.
        group = kafka.prefix + step
        worker = kafka.worker(policy(), "--group", group, launcher=faulty(f"kill:{step}"), wait=False)
        assert worker.wait() == -signal.SIGKILL
        assert "fault planted" in worker.log
        if step in ("_end", "_write_locally"):
            kafka.wait_for("answer", proposal_id=step)
        else:
            assert released(kafka) == []
    kafka.worker(policy())
    kafka.send_all([("reviews", review(it)) for it in asked.values()])
    kafka.send_all([("reviews", review(it) | {"id": name}) for name, it in asked.items()])
    settle(kafka)
    assert released(kafka) == ids(kafka.read("human")) == sorted(COMMIT_STEPS)
    receipts = [it["decision_id"] for it in kafka.read("receipts") if it["kind"] == "decision"]
    assert sorted(receipts) == sorted(it["decision_id"] for it in kafka.read(*ROUTES))


def test_a_frozen_worker_is_taken_over_and_cannot_commit_when_it_wakes(kafka):
    kafka.create_topics(2)
    zombie = kafka.worker(policy(), *QUICK_TAKEOVER, launcher=faulty("freeze:_send_offsets"))
    kafka.send("proposals", harmless("contested"))
    wait_until(lambda: "fault planted" in zombie.log, "the freeze")
    successor = kafka.worker(policy(), *QUICK_TAKEOVER, state="successor")
    kafka.wait_for("answer", proposal_id="contested")
    zombie.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "recovering from fenced" in zombie.log, "the zombie to be fenced")
    wait_until(
        lambda: len(zombie.status()["partitions"]) == len(successor.status()["partitions"]) == 1,
        "a share each",
    )
    settle(kafka)
    assert released(kafka) == ["contested"]


def test_three_reviews_answered_in_reverse_across_a_rebalance_get_their_own_verdicts(kafka):
    first = kafka.create_topics(2).worker(policy())
    kafka.send_all([("proposals", payment(f"{agent}/{n}", agent)) for n in range(3) for agent in AGENTS])
    asked = {it["proposal_id"]: it for it in kafka.wait_for("human", 6)}

    def answer(number, verdict):
        kafka.send_all([("reviews", review(asked[f"{agent}/{number}"], verdict)) for agent in AGENTS])

    answer(2, "approve")
    second = kafka.worker(policy(), state="second", wait=False)
    answer(1, "reject")
    second.wait_ready()
    wait_until(
        lambda: len(first.status()["partitions"]) == len(second.status()["partitions"]) == 1, "a share each"
    )
    assert first.metric("gate_partition_owned") == second.metric("gate_partition_owned") == 1
    first.process.terminate()
    answer(0, "approve")
    assert first.wait() == 0
    settle(kafka)
    assert released(kafka) == sorted(f"{agent}/{n}" for agent in AGENTS for n in (0, 2))
    assert ids(kafka.read("declined")) == sorted(f"{agent}/1" for agent in AGENTS)


def test_an_outage_expires_only_the_cases_whose_approvals_came_too_late(kafka):
    rules = policy(review_timeout="8s")
    worker = kafka.create_topics(2).worker(rules)
    kafka.send_all([("proposals", payment(name), {"partition": 0}) for name in ("here", "elsewhere", "late")])
    asked = {it["proposal_id"]: it for it in kafka.wait_for("human", 3)}
    worker.process.send_signal(signal.SIGSTOP)
    # The approval on the other partition lies behind several transactions' worth of records.
    kafka.send_all([("proposals", harmless(f"~{n}", AGENTS[1]), {"partition": 1}) for n in range(300)])
    kafka.send("reviews", review(asked["here"]), partition=0)
    sent = kafka.send("reviews", review(asked["elsewhere"]), partition=1)
    worker.kill()
    expiry = datetime.fromisoformat(asked["late"]["expires_at"]).timestamp()
    if sent.timestamp / 1000 > expiry - 1.5:
        pytest.skip("the machine was too slow to approve in time")
    time.sleep(max(0, expiry + 0.2 - time.time()))
    kafka.send("proposals", harmless("~after"), partition=0)
    kafka.send("reviews", review(asked["late"]), partition=0)
    kafka.worker(rules, "--batch-size", 10)
    settle(kafka)
    assert released(kafka) == ["elsewhere", "here"]
    assert [(it["proposal_id"], it["reason"]) for it in kafka.read("declined")] == [("late", "expired")]


def test_a_receipt_that_cannot_be_written_commits_no_decision(kafka):
    worker = kafka.create_topics(2).worker(policy())
    kafka.configure("receipts", {"max.message.bytes": "100"})
    kafka.send("proposals", harmless("unrecorded"), partition=0)
    wait_until(lambda: "max.message.bytes=100" in worker.get("/readyz")[1], "the worker to name the cause")
    assert worker.get("/readyz")[0] == 503
    assert worker.metric("gate_transactions_aborted_total", cause="rejected") == 1
    assert worker.metric("gate_decisions_total") == 0
    assert kafka.read(*ROUTES, "receipts", "dead-letter") == []
    kafka.configure("receipts", {})
    settle(kafka)
    assert released(kafka) == ["unrecorded"]
    assert len(kafka.wait_for("receipts", proposal_id="unrecorded")) == 1


def test_a_poison_record_is_set_aside_by_offset_and_its_neighbours_are_decided(kafka):
    kafka.create_topics(2)
    names = ["a", "raises", "b", "c", "swells", "d"]
    sent = kafka.send_all([("proposals", harmless(name), {"partition": 0}) for name in names])
    kafka.send("proposals", payment("victim"), partition=0)
    kafka.worker(policy(), launcher=faulty("poison-records"), wait=False)
    [asked] = kafka.wait_for("human")
    kafka.send("reviews", review(asked) | {"id": "raises"}, partition=1)
    [ending] = kafka.wait_for("declined")
    assert (ending["proposal_id"], ending["agent"]) == ("victim", BOT)
    assert released(kafka) == ["a", "b", "c", "d"]
    letters = [(it["topic"], it["partition"], it["offset"]) for it in kafka.wait_for("dead-letter", 3)]
    assert letters == [("proposals", 0, sent[1].offset), ("proposals", 0, sent[4].offset), ("reviews", 1, 0)]


def test_a_timer_that_fails_does_not_stall_the_others(kafka):
    kafka.create_topics(2)
    kafka.send_all(
        [("proposals", payment(name), {"partition": 0}) for name in ("before", "cursed", "doomed", "then")]
    )
    kafka.worker(policy(review_timeout="1s"), launcher=faulty("poison-timer"), wait=False)
    reasons = {it["proposal_id"]: it["reason"] for it in kafka.wait_for("declined", 3)}
    assert reasons == {"before": "expired", "cursed": "unprocessable", "then": "expired"}
    [letter] = kafka.wait_for("dead-letter")
    assert f"case/{BOT}/" in letter["error"] and "tried again" in letter["error"]
    listed = json.loads(kafka.gate("dead-letters", "list", "--json").stdout)
    assert listed == letter | {"letter": listed["letter"]}
    assert json.loads(kafka.gate("dead-letters", "show", listed["letter"]).stdout) == letter
    settle(kafka)
    assert released(kafka) == []


def test_a_resubmitted_message_is_dated_anew_unless_its_signature_has_to_hold(kafka):
    path = kafka.folder / "bot.key"
    key = create_key(path)
    agents = {BOT: {"keys": public_key_of(key)}, AGENTS[1]: {}}
    kafka.create_topics(1).worker(policy(max_message_age="1h", agents=agents))
    old = json.dumps(harmless("old", sent_at=time.time() - 7200)).encode()
    kafka.send("proposals", old, headers=[sign(key, "proposals", old)])
    kafka.send("proposals", harmless("undated"))
    kafka.send("proposals", harmless("unsigned", AGENTS[1], sent_at=time.time() - 7200))
    kafka.wait_for("dead-letter", 3)
    signed, undated, unsigned = (f"0:{it.offset}" for it in kafka.records("dead-letter"))
    assert "give --key" in kafka.gate("dead-letters", "resubmit", signed, unsigned).stdout
    assert kafka.wait_for("dead-letter", 2, id="old")[1]["error"].startswith("sent_at")
    assert kafka.gate("dead-letters", "resubmit", signed, undated, "--key", path).returncode == 0
    assert ids(kafka.wait_for("answer", 3)) == ["old", "undated", "unsigned"]


def test_a_stored_letter_without_a_time_is_listed(kafka):
    kafka.create_topics(1)
    kafka.send_all(
        [("dead-letter", {"error": "the timer fails", "topic": "changelog"}), ("dead-letter", b"[")]
    )
    listed = kafka.gate("dead-letters", "list", "--json").stdout.splitlines()
    errors = [json.loads(line)["error"] for line in listed]
    assert errors == ["the timer fails", "(this record is not a dead letter)"]


def test_the_status_is_built_only_when_it_is_asked_for(kafka):
    worker = kafka.create_topics(1).worker(policy(), launcher=faulty("noting-status"))
    for count in (1, 2, 3):
        time.sleep(0.6)
        kafka.send("proposals", payment(f"p{count}"))
        kafka.wait_for("human", count)
    assert worker.log.count("status built") == 1 + worker.log.count("recovering from")
    wait_until(lambda: worker.metric("gate_open_cases") == 3, "the status")
    built = worker.log.count("status built")
    time.sleep(1.1)
    assert worker.status()["partitions"]["0"]["agents"][BOT]["open_cases"] == 3
    assert worker.log.count("status built") == built


@pytest.mark.kafka
def test_a_broker_outage_longer_than_every_deadline_loses_nothing(tmp_path):
    port, folder = free_port(), tmp_path / "broker"
    with running_broker(folder, port) as first, Cluster(f"127.0.0.1:{port}", tmp_path) as kafka:
        worker = kafka.create_topics(2).worker(
            policy(), "--transaction-timeout-seconds", 4, "--batch-size", 10, slow_monitors=True
        )
        names = [f"p{n:03}" for n in range(400)]
        kafka.send_all([("proposals", harmless(name, AGENTS[n % 2])) for n, name in enumerate(names)])
        kafka.wait_for("answer")
        first.kill()
        wait_until(lambda: worker.get("/readyz")[0] == 503, "the worker to notice")
        assert worker.get("/healthz")[0] == 200
        with running_broker(folder, port):
            worker.wait_ready()
            settle(kafka)
            assert released(kafka) == names
