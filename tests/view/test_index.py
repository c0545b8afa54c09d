import json
import random
import sqlite3
import time
import zlib
from contextlib import closing

import pytest

from gate.messages.ids import ref_of
from gate.messages.jsontext import subject_digest
from gate.messages.record import Record
from gate.store.sqlite import StoreError
from gate.view import cases, index, packing, retention, work
from gate.view.index import Index
from gate.view.queue import Queue
from gate.view.retention import Keeping


def records_of(log):
    return [Record(topic, b"", json.dumps(value).encode()) for topic, value in log]


def copies(pattern, number):
    """Of the records of the proposal m1, under another id and subject."""
    names = {
        '"m1"': number,
        ref_of("bot", "m1"): ref_of("bot", number),
        subject_digest("ann"): subject_digest(number),
    }
    for old, new in names.items():
        pattern = [it._replace(value=it.value.replace(old.encode(), str(new).encode())) for it in pattern]
    return pattern


@pytest.mark.parametrize("seed", range(10))
def test_the_order_in_which_topics_are_read_changes_nothing(open_desk, seed):
    desk, rng = open_desk(audit_rate=1), random.Random(seed)
    desk.now = time.time()
    approved, edited, waiting, rejected = (desk.credit(500).decision for _ in range(4))
    desk.review(approved)
    desk.outcome(approved["proposal_id"], True)
    audit = desk.review(rejected, "reject").one("audit")
    again = desk.review(edited, "edit", text="Reworded.").decision
    records = records_of(desk.log)
    logs = {topic: [it for it in records if it.topic == topic] for topic in index.TOPICS}
    with closing(Index(None)) as known:
        while topics := [topic for topic, log in logs.items() if log]:
            log, count = logs[rng.choice(topics)], rng.randint(1, 12)
            known.add(log[:count])
            del log[:count]
        queued = {it.receipt["decision_id"] for it in Queue(known, desk.now).page()}
        assert queued == {waiting["decision_id"], again["decision_id"]}
        assert [row[2] for row in work.audits(known)] == [audit["decision_id"]]


def test_old_receipts_are_dropped_but_no_open_case_is(desk, monkeypatch):
    monkeypatch.setattr(retention, "MESSAGE_RECEIPTS", 3)
    desk.control("withdraw", agent="other-bot")
    waiting = desk.credit(500).decision
    for _ in range(5):
        desk.propose()
    with closing(Index(None)) as known:
        known.add(records_of(desk.log))
        known.prune(Keeping(most_cases=2))
        assert [it["proposal_id"] for it in cases.latest_receipts(known)] == ["m7", "m6", "m2"]
        assert Queue(known, desk.now).case(waiting["decision_id"]).decision == waiting


def test_records_that_are_not_the_gate_s_are_skipped(desk):
    desk.credit(500)
    junk = [Record(topic, b"", value) for topic in index.TOPICS for value in (b"", b"[]", b"{}", b"\xff")]
    with closing(Index(None)) as known:
        known.add(junk + records_of(desk.log))
        assert len(Queue(known, desk.now).page()) == 1


def test_a_file_in_use_or_of_another_kind_is_refused(tmp_path):
    with closing(Index(tmp_path / "index")), pytest.raises(StoreError, match="has it open"):
        Index(tmp_path / "index")
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE orders (id)")
    with pytest.raises(StoreError, match="some other database"):
        Index(tmp_path / "other")


def test_an_index_that_outlived_its_state_takes_the_new_state_s_cases(open_desk):
    old, new = open_desk(), open_desk()
    new.now += 86_400
    assert old.credit(500).decision["decision_id"] == new.credit(500).decision["decision_id"]
    with closing(Index(None)) as known:
        known.add(records_of(old.log))
        known.reconcile(records_of(new.log))
        [queued] = Queue(known, new.now).page()
        assert queued.receipt["time"] == new.now


@pytest.mark.parametrize("has_its_ending", [True, False])
def test_a_case_that_ended_unseen_is_not_taken_for_one_in_shadow_mode(desk, has_its_ending):
    asked = desk.credit(500, id="p").decision
    with closing(Index(None)) as known:
        known.add(records_of(desk.log))
        declined = desk.review(asked, "reject").one("declined")
        known.add(records_of([("declined", declined)] * has_its_ending))
        known.reconcile([])
        progress = cases.progress(known, "bot", "p")
    assert (progress.has_ended, progress.is_shadow, progress.is_released) == (True, False, False)
    assert (progress.decision and json.loads(progress.decision)) == (declined if has_its_ending else None)


def test_a_page_costs_about_as_many_steps_with_2_000_open_cases_as_with_100(desk):
    desk.credit(500)
    pattern, steps = records_of(desk.log), {}
    with closing(Index(None)) as known:
        for start, size in ((0, 100), (100, 2_000)):
            for number in range(start, size):
                known.add(copies(pattern, number))
            steps[size] = ticks = []
            known._db.set_progress_handler(lambda ticks=ticks: ticks.append(1), 100)
            queue = Queue(known, desk.now, "first")
            assert (len(queue.page()), queue.count(), queue.facets()["agent"]) == (50, size, {"bot": size})
            assert len(queue.after(queue.place_of(queue.page()[7].receipt["decision_id"]))) == 27
            known._db.set_progress_handler(None, 0)
    assert len(steps[2_000]) < 1.2 * len(steps[100])


def test_content_goes_at_its_retention_but_not_an_open_cases(desk):
    desk.now = time.time() - 600
    waiting, ended = desk.credit(500).decision, desk.propose().decision
    with closing(Index(None)) as known:
        known.add(records_of(desk.log))
        known.prune(Keeping(content_seconds=60))
        known.add(records_of(desk.log[-2:-1]))  # a copy that comes late
        assert [len(cases.versions(known, "bot", it["proposal_id"])) for it in (waiting, ended)] == [1, 0]


def test_no_record_on_proposals_stops_the_index():
    values = [
        b'{"id":"x","agent":99999999999999999999}',
        b'{"id":"x","agent":"\\ud800"}',
        b"[]",
        b"{}",
        b"\xff",
    ]
    with closing(Index(None)) as it:
        it.add([Record("proposals", b"", value) for value in values], ("proposals", 0, 5))
        assert it.rows("SELECT * FROM cases") == [] and len(it.rows("SELECT * FROM positions")) == 1


def test_a_server_keeps_an_untaken_action_past_the_retention_of_content(desk):
    desk.now = time.time() - 100
    untaken, taken = desk.credit(1).decision, desk.credit(1).decision
    desk.result(taken)
    desk.propose()
    for seconds, kept in ((1_000, [untaken["decision_id"]]), (50, [])):
        with closing(Index(None)) as it:
            it.add(records_of(desk.log))
            it.prune(Keeping(10, seconds, None))
            assert [
                row[0] for row in it.rows("SELECT decision FROM versions JOIN cases USING (case_seq)")
            ] == kept


def test_expired_releases_leave_the_queue(desk):
    desk.now = time.time() - 100
    desk.credit(1, deadline=desk.now + 5)
    desk.propose(deadline=desk.now + 5)
    due = desk.credit(1, deadline=desk.now + 1_000).decision
    with closing(Index(None)) as it:
        it.add(records_of(desk.log))
        it.prune(Keeping())
        assert it.rows("SELECT decision FROM work JOIN cases USING (case_seq)") == [(due["decision_id"],)]


def test_held_content_goes_once_the_executor_has_reported(desk):
    desk.now = time.time() - 100
    released = desk.credit(1).decision
    with closing(Index(None)) as it:
        for emitted, kept in ((list(desk.log), 1), (desk.result(released), 0)):
            it.add(records_of(emitted))
            it.prune(Keeping(10, 1_000, None))
            assert len(cases.versions(it, "bot", "m1")) == kept


def test_polling_erasing_and_pruning_cost_no_more_steps_after_1_000_expired_or_untaken_releases(desk):
    desk.now = time.time() - 100
    desk.credit(1, subject="ann", deadline=desk.now + 12_345)
    due, keeping, steps = records_of(desk.log), Keeping(10, 1_000, None), {}
    expired = [
        it._replace(value=json.dumps(json.loads(it.value) | {"deadline": 1, "expires_at": 1}).encode())
        for it in due
    ]
    with closing(Index(None)) as it:
        for start, size in ((0, 50), (50, 1_000)):
            it.add([record for at in range(start, size) for record in copies(expired, 2 * at)])
            it.add([record for at in range(start, size) for record in copies(due, 2 * at + 1)])
            for _ in range(2):
                it.prune(keeping)
            steps[size] = ticks = []
            it._db.set_progress_handler(lambda ticks=ticks: ticks.append(1), 10)
            assert len(work.free(it, "answer", "backend", 10, time.time())) == 10
            it.erase({"subject": subject_digest(2 * size - 1), "time": time.time()})
            it.prune(keeping)
            it._db.set_progress_handler(None, 0)
            assert cases.progress(it, "bot", 2 * size - 1).is_forgotten
    assert len(steps[1_000]) < 1.2 * len(steps[50])


def test_an_erasure_wipes_the_packed_content_from_the_file(desk, tmp_path):
    for name in ("ann", "bob"):
        desk.credit(1, subject=name, text=f"Dear {name}.")
    with closing(Index(tmp_path / "index")) as it:
        it.add(records_of(desk.log))
        it.sync()
        stored = [value for (value,) in it.rows("SELECT value FROM versions ORDER BY case_seq")]
        it.add(records_of(desk.control("erase", subject="ann")))
        files = b"".join(path.read_bytes() for path in tmp_path.glob("index*"))
    assert [value[20:60] in files for value in stored] == [False, True]


def test_the_words_that_records_are_packed_against_never_change():
    assert zlib.adler32(packing._COMMON) == 1740866817
