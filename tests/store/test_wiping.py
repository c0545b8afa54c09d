"""What is deleted leaves every file. Each row's text repeats its name, so that any fragment gives it away."""

import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from gate.state import ERASURE_KIND, Change, key_of
from gate.store import pages, wiping
from gate.store.sqlite import SqliteStore
from gate.store.wiping import WipedDatabase, ask_for_wipe

ERASURE = Change(key_of(ERASURE_KIND, "someone"), b"x", None)


def text(number, size):
    return b"<%05d>" % number * (size // 7)


def on_disk(folder):
    return {int(it) for file in folder.iterdir() for it in re.findall(rb"<(\d{5})>", file.read_bytes())}


def churn(db, steps=30):
    """Rows come, grow, shrink and go, in a table and an index. Returns those that are left."""
    draw, rows = random.Random(1), {}
    db.execute("CREATE TABLE rows (number INTEGER PRIMARY KEY, name, value)")
    db.execute("CREATE INDEX by_name ON rows (name)")
    for _ in range(steps):
        with db:
            for number in draw.sample(range(3_000), 150):
                rows[number] = text(number, draw.choice([*[20, 90, 300, 900] * 9, 12_000]))
                db.execute("REPLACE INTO rows VALUES (?, ?, ?)", (number, text(number, 70), rows[number]))
            for number in draw.sample(sorted(rows), 10):
                db.execute("DELETE FROM rows WHERE number = ?", [number])
                del rows[number]
    return rows


def erase_half(db, rows):
    with db:
        db.execute("DELETE FROM rows WHERE number % 2")
        ask_for_wipe(db)
    return {number: value for number, value in rows.items() if number % 2 == 0}


def opened(path, *settings):
    db = WipedDatabase(path)
    db.executescript(";".join(settings))
    db.begin_wiping()
    db.execute("PRAGMA synchronous = OFF")
    return closing(db)


def assert_only(kept, db, folder):
    assert on_disk(folder) == kept.keys()
    assert dict(db.execute("SELECT number, value FROM rows")) == kept
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    "setting", ["PRAGMA page_size = 8192", "PRAGMA page_size = 65536", "PRAGMA auto_vacuum = FULL"]
)
def test_nothing_deleted_stays_after_splits_updates_and_overflows(tmp_path, setting):
    with opened(tmp_path / "db", setting) as db:
        kept = erase_half(db, churn(db))
        db.wipe()
        assert_only(kept, db, tmp_path)
        with db:  # pages that SQLite had in its cache must bring nothing back
            db.execute("UPDATE rows SET name = lower(name)")
        assert_only(kept, db, tmp_path)


@pytest.mark.parametrize("secure_delete", ["ON", "OFF"])
def test_a_file_that_others_wrote_is_swept_whole(tmp_path, monkeypatch, secure_delete):
    if secure_delete == "ON":
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript(f"PRAGMA secure_delete = {secure_delete}; PRAGMA synchronous = OFF")
        kept = erase_half(db, churn(db))
    assert on_disk(tmp_path) > kept.keys(), "SQLite alone leaves fragments"
    with opened(tmp_path / "db") as db:
        assert_only(kept, db, tmp_path)


@pytest.mark.parametrize("is_read_by_another_program", [False, True])
def test_a_crash_loses_neither_the_request_nor_the_pages_to_sweep(tmp_path, is_read_by_another_program):
    (tmp_path / "live").mkdir()
    with opened(tmp_path / "live" / "db") as db:
        kept = erase_half(db, churn(db))
        crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    if is_read_by_another_program:
        with closing(sqlite3.connect(crashed / "db")) as other:
            other.execute("SELECT * FROM swept").fetchall()
    with opened(crashed / "db") as db:
        db.wipe()
        assert_only(kept, db, crashed)


def test_a_wipe_and_a_start_read_as_many_pages_of_a_large_file_as_of_a_small_one(tmp_path, monkeypatch):
    def pages_read(rows):
        with closing(SqliteStore(tmp_path / str(rows), durable=False)) as store:
            store.write(Change(f"{it:05}", text(it, 900), None) for it in range(rows))
        numbers.clear()
        with closing(SqliteStore(tmp_path / str(rows), durable=False)) as store:
            store.write([Change("00007", None, None), ERASURE])
        return len(numbers)

    numbers, read = [], pages.Pages._read
    monkeypatch.setattr(pages.Pages, "_read", lambda self, it: numbers.append(it) or read(self, it))
    assert 0 < pages_read(10_000) <= 1.5 * pages_read(1_000) < 30


def test_a_restored_store_holds_nothing_that_its_changelog_deleted(tmp_path):
    numbers = random.Random(1).sample(range(4_000), 4_000)
    with closing(SqliteStore(tmp_path / "db", durable=False)) as store:
        with store.loading():
            for size in (50, 400):
                store.write(Change(f"{it}", text(it, size), None) for it in numbers)
            store.write([*(Change(f"{it}", None, None) for it in numbers if it % 3), ERASURE])
        assert on_disk(tmp_path) == {it for it in numbers if it % 3 == 0}


def test_a_wipe_that_fails_says_so_and_is_made_up_for(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(wiping, "_RETRY_SECONDS", 0)
    with opened(tmp_path / "db") as db:
        rows = churn(db)
        with monkeypatch.context() as patch:
            patch.setattr(pages.Pages, "_zero", full_disk)
            kept = erase_half(db, rows)
            db.wipe()
            assert "not yet wiped" in db.unwiped and "No space left" in db.unwiped
            with db:
                db.execute("INSERT INTO rows VALUES (5000, '', ?)", [kept.setdefault(5000, text(5000, 9))])
        db.wipe()
        assert db.unwiped is None
        assert_only(kept, db, tmp_path)


def test_a_wipe_needs_no_room_for_a_copy_of_the_file(tmp_path):
    with closing(SqliteStore(tmp_path / "db")) as store:
        store.write(Change(f"{it}", text(it, 900), None) for it in range(8_000))
    program = f"""
import pathlib, sys
from gate.state import Change
from gate.store.sqlite import SqliteStore
folder = pathlib.Path(sys.argv[1])
store = SqliteStore(folder / "db")
written = lambda: int(pathlib.Path("/proc/self/io").read_text().split()[3])
before = written()
store.write([Change("7", None, None), {ERASURE!r}])
print(written() - before, store.unwiped)
"""
    if sys.platform != "linux":
        pytest.skip("it counts the bytes written in /proc")
    written, unwiped = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert int(written) < 300_000 and unwiped == "None" and 7 not in on_disk(tmp_path)


def test_other_users_cannot_read_a_store_or_its_log(tmp_path):
    with closing(SqliteStore(tmp_path / "db")) as store:
        store.write([Change("key", b"content", None)])
        assert [it.stat().st_mode & 0o777 for it in tmp_path.iterdir()] == [0o600, 0o600]
    (tmp_path / "db").chmod(0o664)
    SqliteStore(tmp_path / "db").close()
    assert (tmp_path / "db").stat().st_mode & 0o777 == 0o660
