"""The indexes that the releases wrote open whole: every row is compared with what the new queries give."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gate.store.sqlite import StoreError
from gate.view import cases, migration, work
from gate.view.index import Index
from gate.view.intake import START
from gate.view.queue import Queue

UPGRADE = Path(__file__).parents[1] / "upgrade"


class Old:
    def __init__(self, number, folder):
        fixture = UPGRADE / f"format-{number}"
        self.path = Path(shutil.copy(fixture / "state/console.sqlite", folder / "index"))
        self.facts = json.loads((fixture / "facts.json").read_text())
        self.db = sqlite3.connect(shutil.copy(self.path, folder / "copy"))

    def rows(self, query):
        found = self.db.execute(query).fetchall()
        assert found, f"the fixture cannot show this: {query}"
        return found

    def values(self, source):
        return [json.loads(it) for (it,) in self.rows(f"SELECT value FROM {source}")]


@pytest.fixture(params=[1, 2])
def old(request, tmp_path):
    with closing((it := Old(request.param, tmp_path)).db):
        yield it


def test_receipts_audits_alerts_reviews_and_positions_carry_over(old):
    Index(old.path).close()
    with closing(Index(old.path)) as index:
        for table in ("receipts", "audits", "alerts"):
            assert index.values(f"{table} ORDER BY seq") == old.values(f"{table} ORDER BY seq")
        for receipt in old.values("receipts"):
            assert receipt in cases.receipts(index, str(receipt.get("decision_id") or receipt["id"]))
        assert [it[:3] for it in work.audits(index)] == old.rows(
            "SELECT agent, proposal, decision FROM audits ORDER BY seq"
        )
        assert index.rows("SELECT * FROM positions") == old.rows("SELECT * FROM positions")
        queue = Queue(index, old.facts["time"])
        approvals = {it.receipt["proposal_id"]: it.approved_by for it in queue.page()}
        assert approvals == {
            it: ["first"] * (it == "reviewing") for (it,) in old.rows("SELECT proposal FROM waiting")
        }
        assert (
            queue.count()
            == len(approvals)
            == len(work.free(index, "human", "second", 100, old.facts["time"]))
        )
        link = old.facts["links"]["reviewing"]
        assert queue.case(link["decision_id"]).decision["digest"] == link["digest"]
        assert index.rows("SELECT name FROM sqlite_schema WHERE name LIKE 'old%'") == []


@pytest.mark.parametrize("old", [2], indirect=True)
def test_so_do_cases_content_work_and_erasures(old):
    names = (
        "agent, proposal, thread, subject, action, began, time, p, is_right, decision, is_open, is_forgotten"
    )
    with closing(Index(old.path)) as index:
        assert set(index.rows(f"SELECT {names} FROM cases WHERE version IS NOT NULL")) == set(
            old.rows(f"SELECT {names} FROM cases")
        )
        for it in old.values("versions"):
            assert cases.versions(index, it["agent"], it["proposal_id"])[it["decision_id"]] == it
        for it in old.values("versions WHERE decision IN (SELECT ending FROM cases)"):
            progress = cases.progress(index, it["agent"], it["proposal_id"])
            assert (json.loads(progress.decision), progress.is_released) == (it, it["route"] == "answer")
        open_work = index.rows("SELECT decision, route FROM work JOIN cases USING (case_seq)")
        assert set(open_work) == set(old.rows("SELECT decision, route FROM work"))
        assert index.rows("SELECT * FROM erasures") == old.rows("SELECT * FROM erasures")
        assert work.lease(index, START) is None


@pytest.mark.parametrize("old", [2], indirect=True)
def test_executors_that_were_at_work_keep_their_leases_and_are_not_asked_where_to_start(old):
    key = f"{old.facts['links']['released']['decision_id']} 0"
    with closing(sqlite3.connect(old.path)) as db, db:
        db.execute("INSERT INTO leases VALUES (?, 'backend', 9e9)", [key])
    with closing(Index(old.path)) as index:
        assert work.lease(index, START).holder == "0"
        assert key not in work.free(index, "answer", "other", 100, 0) and key in work.free(
            index, "answer", "other", 100, 9e9
        )


def test_a_step_up_that_fails_leaves_the_old_index(old, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="cannot open the index"):
        for name in ("_from_1", "_from_2"):
            patch.setattr(migration, name, lambda db: db.execute("SELECT no_such_function()"))
        Index(old.path)
    with closing(Index(old.path)) as index:
        assert index.values("receipts ORDER BY seq") == old.values("receipts ORDER BY seq")
