"""Records and timers that stop a whole worker, and a worker whose disk is full."""

import signal

import pytest

from tests.support.kafka import wait_until
from tests.support.play import QUICK_TAKEOVER, faulty, harmless, payment, policy, released, review, settle

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def start(kafka, state="state", review_timeout="1h", flags=()):
    rules = policy(review_timeout)
    return kafka.worker(rules, *QUICK_TAKEOVER, *flags, state=state, launcher=faulty("stalling"), wait=False)


def reasons(kafka, count):
    return {it["proposal_id"]: it["reason"] for it in kafka.wait_for("declined", count)}


@pytest.mark.parametrize("harm", ["spins", "hogs"])
def test_two_workers_get_past_a_record_that_outlasts_their_sessions(kafka, harm):
    kafka.create_topics(1)
    workers = [start(kafka, state) for state in ("a", "b")]
    kafka.send("proposals", payment("victim"))
    [asked] = kafka.wait_for("human")
    for worker in workers:
        worker.wait_ready()
    kafka.send("proposals", harmless("before"))
    kafka.send("reviews", review(asked) | {"id": harm})
    kafka.send("proposals", harmless("after"))
    assert reasons(kafka, 1) == {"victim": "unprocessable"}
    settle(kafka)
    assert released(kafka) == ["after", "before"]
    assert [(it["topic"], it["offset"]) for it in kafka.read("dead-letter")] == [("reviews", 0)]
    assert all(worker.process.poll() is None for worker in workers)


def test_a_timer_that_never_ends_costs_only_its_own_case(kafka):
    kafka.create_topics(1)
    kafka.send_all([("proposals", payment(name)) for name in ("before", "timer-spins", "then")])
    start(kafka, review_timeout="1s")
    assert reasons(kafka, 3) == {"before": "expired", "timer-spins": "unprocessable", "then": "expired"}


@pytest.mark.parametrize("culprit", [harmless("crashes"), payment("timer-crashes")], ids=["record", "timer"])
def test_what_kills_each_worker_is_set_aside_by_one_that_has_no_memory_of_it(kafka, culprit):
    kafka.create_topics(1)
    kafka.send_all([("proposals", it) for it in (harmless("a"), harmless("b"), culprit, harmless("c"))])
    for life in range(7):
        # A group for each, or every restart would wait out the dead member's session.
        worker = start(kafka, f"disk-{life}", "1s", ("--group", f"{kafka.prefix}{life}"))
        wait_until(lambda it=worker: it.process.poll() or kafka.read("dead-letter", "declined"), "an end")
        if worker.process.poll() is None:
            break
    assert life > 1 and worker.process.poll() is None
    settle(kafka)
    assert released(kafka) == ["a", "b", "c"]
    [ending] = kafka.read("dead-letter", "declined")
    assert ending.get("id", ending.get("proposal_id")) == culprit["id"]


def test_a_worker_that_cannot_write_its_store_leaves_and_comes_back_when_it_can(kafka):
    sick = kafka.create_topics(2).worker(policy(), launcher=faulty("limitable"))
    healthy = kafka.worker(policy(), state="healthy")

    def shares():
        return [len(it.status()["partitions"]) for it in (sick, healthy)]

    wait_until(lambda: shares() == [1, 1], "a share each")
    sick.process.send_signal(signal.SIGUSR1)
    names = []
    for round_ in range(3):
        settle(kafka, f"full-{round_}")
        names += [f"p{round_}"]
        kafka.send("proposals", harmless(names[-1]))
    wait_until(lambda: shares() == [0, 2], "the partition to move")
    code, text = sick.get("/readyz")
    assert code == 503 and "state folder" in text
    sick.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: shares() == [1, 1], "the worker to come back")
    settle(kafka)
    assert released(kafka) == names
    assert kafka.read("dead-letter") == []
