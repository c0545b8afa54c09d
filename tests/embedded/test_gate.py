import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gate import Gate, PolicyError, StoreError
from gate.controller import core, dispatch
from gate.controller.lifecycle import Phase
from gate.store.sqlite import SqliteStore


def reopen(desk):
    return Gate.open(desk.folder / "policy.json", desk.folder / "state")


def test_stopping_and_reopening_changes_no_decision(open_desk):
    def story(desk, between):
        for n in range(60):
            out = desk.propose(id=n, family="orders", confidence=(n * 37 % 100) / 100, thread=n % 7)
            between(desk)
            if out.decision["route"] in ("retrieve", "verify") and n % 5:
                desk.result(out.decision, text=f"Version {n % 2}.", confidence=0.9)
            elif out.decision["route"] == "human":
                desk.review(out.decision, "approve" if n % 2 else "reject")
            desk.outcome(n, n % 3 > 0, final_correct=n % 4 > 0)
            desk.wait(11)
        return desk.log

    steady = story(open_desk(audit_rate=0.5), lambda desk: None)
    assert story(open_desk(audit_rate=0.5), lambda desk: desk.restart()) == steady
    assert {"answer", "retrieve", "human", "declined", "audit"} <= {topic for topic, _ in steady}


def test_an_id_is_remembered_for_the_retention_and_no_longer(open_desk):
    desk = open_desk(retention="1h")
    desk.propose(id="p")
    desk.wait(3_599)
    assert desk.propose(id="p") == []
    desk.wait(1)
    assert desk.propose(id="p", text="Something new.").one("answer")


def test_time_never_runs_backwards(desk):
    latest = desk.propose().receipt["time"]
    desk.restart()
    desk.now -= 500
    assert desk.propose().receipt["time"] == latest


def test_two_gates_cannot_share_a_state(desk):
    with pytest.raises(StoreError, match="another gate has it open"):
        reopen(desk)


def test_a_state_from_a_later_release_is_refused_and_left_whole(desk):
    desk.close()
    file = desk.folder / "state" / "gate.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(StoreError, match="format 99"):
        reopen(desk)
    assert file.read_bytes() == before


def test_a_file_that_is_no_state_is_refused(desk):
    desk.close()
    (desk.folder / "state" / "gate.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="cannot open"):
        reopen(desk)


def test_a_missing_policy_is_named(tmp_path):
    with pytest.raises(PolicyError, match=r"absent\.yaml"):
        Gate.open(tmp_path / "absent.yaml")


def test_when_the_state_cannot_be_written_nothing_is_released_and_the_message_can_be_sent_again(
    desk, monkeypatch
):
    def full_disk(*_):
        raise StoreError("disk full")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(SqliteStore, "write", full_disk)
        desk.credit(5, id="p", key="k")
    assert desk.credit(5, id="p", key="k").one("answer")


def test_when_the_receipt_cannot_be_written_there_is_no_decision(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "write_receipt", lambda *arguments: 1 / 0)
        assert "ZeroDivisionError" in desk.credit(5, id="p", key="k").error
    assert desk.credit(5, id="p", key="k").one("answer")


def test_threads_that_send_the_same_proposals_release_each_once(desk):
    values = [
        json.dumps({"id": n, "agent": "bot", "family": "chat", "text": "Hi.", "confidence": 1})
        for n in range(50)
    ]
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda value: desk.gate.handle("proposals", value, desk.now), values * 4)
    keys = [record.key for batch in batches for record in batch if record.topic == "answer"]
    assert sorted(map(int, keys)) == list(range(50))


@pytest.mark.parametrize("now", [float("nan"), 1.8e12, -1])
def test_a_time_that_is_not_unix_seconds_is_the_callers_error(desk, now):
    with pytest.raises(ValueError, match="Unix seconds"):
        desk.gate.tick(now)


def test_a_timer_that_fails_declines_its_case_and_holds_up_nothing_else(desk, monkeypatch):
    desk.credit(500)
    monkeypatch.setitem(core._ON_TIMEOUT, Phase.REVIEWING, lambda *arguments: 1 / 0)
    desk.now += 3_600
    assert [it["reason"] for it in desk.propose().decisions] == ["unprocessable", "low_risk"]


def test_the_last_representable_time_works_as_no_deadline(desk):
    assert desk.propose(deadline="9999-12-31T23:59:59.999999-05:00").one("answer")
