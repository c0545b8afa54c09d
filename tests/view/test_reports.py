import json
import random
import time
from contextlib import closing

import pytest

from gate.evaluation.receipts import EvidenceError
from gate.evaluation.selection import Selection
from gate.messages.record import Record
from gate.report.statement import OTHERS
from gate.view import reports, tallies
from gate.view.index import Index
from gate.view.reports import Days, Wanted
from gate.view.retention import Keeping
from gate.view.tallies import Mark
from tests.support.desk import Desk
from tests.support.trading import DAY, TRADING, assert_same, reported, trade
from tests.view.test_index import copies, records_of

TODAY = int(time.time() // DAY)
WEEK = Days(TODAY - 7, TODAY + 1)


@pytest.fixture(scope="module")
def traded(tmp_path_factory):
    with closing(Desk(tmp_path_factory.mktemp("trade") / "desk", **TRADING)) as desk:
        desk.now = (TODAY - 4) * DAY + 60
        desk.wrong = trade(desk, 750, 3)
        first = next(it for it in desk.log.on("receipts") if it["kind"] == "outcome" and it["correct"])
        desk.outcome(first["proposal_id"], False, first["source"], supersedes=first["id"])
        desk.wrong.add(first["proposal_id"])
        desk.credit(500)
        yield desk


@pytest.fixture
def index():
    with closing(Index(None)) as it:
        yield it


def listed(index, wanted, days=WEEK):
    found, page = [], reports.cases(index, days, wanted)
    while len(page) > 50:
        found += page[:50]
        page = reports.cases(index, days, wanted, page[49].place)
    return found + page


def test_the_tallies_give_what_gate_report_gives_however_the_receipts_come(traded, index):
    rng, records = random.Random(0), records_of(traded.log)
    while records:
        batch, records = records[: (size := rng.choice([1, 1, 3, 40]))], records[size:]
        index.add(batch + [it for it in batch if rng.random() < 0.05])
        assert index.count(5)
    for days, agent in ((WEEK, None), (Days(TODAY - 3, TODAY - 3), "bot"), (WEEK, "other-bot")):
        expected = reported(traded.log, Selection(days.first * DAY, (days.last + 1) * DAY, agent))
        found = reports.statement(index, days, agent)
        found.costliest = [it.case for it in reports.costliest(index, days, agent)]
        assert_same(
            [(it.loss, it.time) for it in found.costliest], [(it.loss, it.time) for it in expected.costliest]
        )
        found.costliest = expected.costliest
        assert_same(found, expected)
    whole, totals = reports.statement(index, WEEK, None), reports.totals(index, WEEK)
    assert whole.saving and whole.shadow and whole.unit == "EUR" and len(whole.by["day"]) == 3
    assert_same(totals["bot"].saving, whole.saving)
    assert totals["other-bot"].shadow.proposals == whole.shadow.proposals


def test_reviews_of_the_doubtful_do_not_drag_the_accuracy_down(traded, index):
    index.add(records_of(traded.log))
    index.count(100)
    live = [it for it in traded.log.on("receipts") if it.get("agent") == "bot"]
    labels = [it["correct"] for it in live if it["kind"] == "outcome"]
    drafts = {it["proposal_id"] for it in live}
    shown = reports.totals(index, WEEK)["bot"].accuracy
    assert sum(labels) / len(labels) < shown.low <= len(drafts - traded.wrong) / len(drafts) <= shown.high


def test_each_count_is_as_long_as_its_list(traded, index, monkeypatch):
    monkeypatch.setattr(reports, "_SCANNED_AT_ONCE", 37)  # all of a day's cases have the same time
    index.add(records_of(traded.log))
    index.count(100)
    whole = reports.statement(index, WEEK, None)
    for dimension, parts in whole.by.items():
        for at, part in enumerate(parts):
            days, names = (
                (Days(*[TODAY - 4 + at] * 2), {}) if dimension == "day" else (WEEK, {dimension: part.name})
            )
            for marks, count in (
                (0, part.proposals),
                (Mark.AUTOMATIC, part.automatic),
                (Mark.REVIEWED, part.reviews),
            ):
                found = listed(index, Wanted(names, Mark(marks), False), days)
                assert len(found) == len({it.decision for it in found}) == count
    assert len(listed(index, Wanted({}, Mark(0), True))) == whole.shadow.proposals
    labelled = {it["proposal_id"] for it in traded.log.on("receipts") if it["kind"] == "outcome"}
    released = {it["proposal_id"] for it in traded.log.on("answer")}
    wrong = {it.case.proposal_id for it in listed(index, Wanted({}, Mark.WRONG, False))}
    shadow = {it.case.proposal_id for it in listed(index, Wanted({}, Mark.WRONG, True))}
    assert wrong | shadow == traded.wrong & labelled
    for mark, expected in ((Mark.WRONG_RELEASED, wrong & released), (Mark.WRONG_STOPPED, wrong - released)):
        assert {it.case.proposal_id for it in listed(index, Wanted({}, mark, False))} == expected != set()


def test_a_case_is_counted_before_it_is_dropped_and_stays_counted(desk, index, monkeypatch):
    monkeypatch.setattr(tallies, "_BATCH", 2)
    monkeypatch.setattr("gate.view.index._BATCHES_OF_UPKEEP", 1)
    desk.now = time.time() - 100
    for total in (9, 18):  # the second lot gets the numbers of the first lot's receipts
        index.add(records_of(it for _ in range(9) for it in desk.propose()))
        for _ in range(4):
            index.prune(Keeping(10, 10))
        assert index.rows("SELECT * FROM receipts") == listed(index, Wanted({}, Mark(0), None)) == []
        assert reports.statement(index, WEEK, "bot").proposals == total
    assert reports.kept_since(index) == desk.now


def test_names_and_days_are_bounded_and_a_late_change_finds_its_row(desk, index, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_NAMES", 2)
    desk.now = time.time() - 401 * DAY
    desk.propose()
    desk.gate.set_time(now := time.time())
    desk.now = now
    waiting = [desk.propose(action={"name": f"tool-{it}"}).decision for it in range(5)]
    for emitted in (list(desk.log), [it for case in waiting for it in desk.review(case, "reject")]):
        index.add(records_of(emitted))
        index.prune(Keeping())
    parts = reports.statement(index, Days(0, TODAY + 1), None).by["action"]
    assert {it.name: (it.proposals, it.endings["rejected"], it.endings["open"]) for it in parts} == {
        "tool-0": (1, 1, 0),
        "tool-1": (1, 1, 0),
        OTHERS: (3, 3, 0),
    }


def test_two_units_are_never_added_up(open_desk, index):
    desk = open_desk(unit="EUR")
    desk.now = time.time()
    desk.propose()
    desk.set_policy(unit="USD")
    desk.propose()
    index.add(records_of(desk.log))
    index.count(1)
    assert reports.totals(index, WEEK) == {"bot": None}
    with pytest.raises(EvidenceError, match="both EUR and USD"):
        reports.statement(index, WEEK, "bot")


def test_a_receipt_that_the_gate_did_not_write_stops_no_count(desk, index):
    desk.now = time.time()
    receipt = desk.propose().receipt
    for damage in ({"claims": 3}, {"operation": "partial", "terms": {}, "losses": {}}, {"time": -1}):
        index.add([Record("receipts", b"", json.dumps(receipt | damage).encode())])
    index.add(records_of(desk.log))
    assert index.count(1) and reports.statement(index, WEEK, None).proposals == 1


def test_a_report_and_a_list_cost_as_many_steps_with_1_000_cases_as_with_100(desk, index, monkeypatch):
    monkeypatch.setattr(reports, "_SCANNED_AT_ONCE", 60)
    desk.now = time.time()
    desk.review(desk.credit(500).decision)
    pattern, steps = records_of(desk.log), {}
    for start, size in ((0, 100), (100, 1_000)):
        for at in range(start, size):
            later = [
                it._replace(value=it.value.replace(b"%r" % desk.now, b"%r" % (desk.now + at / 1e3)))
                for it in pattern
            ]
            index.add(copies(later, at))
        index.count(100)
        steps[size] = ticks = []
        index._db.set_progress_handler(lambda ticks=ticks: ticks.append(1), 10)
        assert reports.statement(index, WEEK, "bot").reviews == size
        assert len(reports.costliest(index, WEEK, None)) == 10
        assert len(reports.cases(index, WEEK, Wanted({"agent": "bot"}, Mark.REVIEWED, False))) == 51
        index._db.set_progress_handler(None, 0)
    assert len(steps[1_000]) < 1.2 * len(steps[100])
