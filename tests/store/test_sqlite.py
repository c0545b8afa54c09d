import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from math import inf

import pytest

from gate.state import FORMAT, Change
from gate.store.sqlite import SqliteStore, StoreError


@pytest.fixture(params=["file", "memory"])
def store(request, tmp_path):
    path = tmp_path / "state.sqlite" if request.param == "file" else None
    with closing(SqliteStore(path, durable=False)) as opened:
        yield opened


def test_it_answers_as_a_dict_would_however_writes_and_reads_are_mixed(store):
    draw, model = random.Random(1), {}

    def some_key():
        return f"{draw.choice(['a', 'ab', 'b', '😀'])}\x1f{draw.randrange(400)}"

    for step in range(1_500):
        changes = [
            Change(some_key(), draw.choice([None, b"", draw.randbytes(9)]), draw.choice([None, step % 7.0]))
            for _ in range(draw.randrange(8))
        ]
        store.write(iter(changes))
        model |= {change.key: change for change in changes}
        key = some_key()
        assert store.read(key) == (model[key].value if key in model else None)
        live = [change for change in model.values() if change.value is not None]
        if step % 500 == 3:
            assert list(store.keys("a\x1f")) == sorted(it.key for it in live if it.key.startswith("a\x1f"))
        if step % 500 == 9:
            timers = sorted((it.due, it.key) for it in live if it.due is not None)
            assert store.timers((2.0, "b"), 5.0, 40) == [it for it in timers if (2.0, "b") < it < (5.0,)][:40]


def test_the_last_change_to_a_key_wins(store):
    store.write([Change("a", b"1", 1.0), Change("a", None, None), Change("b", None, None)])
    store.write([Change("b", b"2", 2.0), Change("b", None, None), Change("b", b"3", None)])
    assert (store.read("a"), store.read("b")) == (None, b"3")
    assert store.timers((-inf, ""), inf, 9) == []


def test_a_write_that_fails_half_way_changes_nothing(tmp_path):
    with closing(SqliteStore(tmp_path / "state.sqlite")) as store:
        store.write([Change("kept", b"1", None)])
        with pytest.raises(StoreError, match="cannot write"):
            store.write(
                [Change("kept", None, None), Change("new", b"2", None), Change("bad", b"3", None)],
                lambda: store._db.execute("no such statement"),
            )
        assert list(store.keys("")) == ["kept"]


@pytest.mark.parametrize("durable", [True, False])
def test_a_write_survives_kill_9(tmp_path, durable):
    program = (
        "import os, pathlib, sys; from gate.state import Change; from gate.store.sqlite import SqliteStore\n"
        f"store = SqliteStore(pathlib.Path(sys.argv[1]), durable={durable})\n"
        "store.write([Change('a', b'1', 5.0)]); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "state.sqlite"]).returncode == -9
    with closing(SqliteStore(tmp_path / "state.sqlite")) as store:
        assert (store.read("a"), store.timers((-inf, ""), inf, 9)) == (b"1", [(5.0, "a")])


def test_a_file_has_one_user_at_a_time(tmp_path):
    with closing(SqliteStore(tmp_path / "state.sqlite")), pytest.raises(StoreError, match="another gate"):
        SqliteStore(tmp_path / "state.sqlite")
    SqliteStore(tmp_path / "state.sqlite").close()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("PRAGMA application_id = 7", "not a gate's state"), (f"PRAGMA user_version = {FORMAT + 1}", "upgrade")],
)
def test_a_database_that_it_cannot_read_is_refused_and_left_alone(tmp_path, statement, cause):
    path = tmp_path / "state.sqlite"
    SqliteStore(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute(statement)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=cause):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_no_query_scans_or_sorts_the_table(store):
    statements = []
    store._db.set_trace_callback(statements.append)
    store.read("a"), list(store.keys("a")), store.timers((1.0, "a"), 9.0, 5)
    store._db.set_trace_callback(None)
    plans = [row[3] for it in statements for row in store._db.execute(f"EXPLAIN QUERY PLAN {it}")]
    on_the_table = [plan for plan in plans if "entries" in plan or "TEMP" in plan]
    assert len(on_the_table) >= 3 and all(plan.startswith("SEARCH") for plan in on_the_table), plans
