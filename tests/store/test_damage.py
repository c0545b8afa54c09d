"""A changed byte never changes what the store answers: it is harmless, or it is named."""

import json
import random
from contextlib import closing
from math import inf

import pytest

from gate import Gate, StoreError
from gate.state import Change
from gate.store import sqlite
from gate.store.sqlite import SqliteStore
from tests.server.served import RULES, credit

ENTRIES = [Change(f"entry-{it:04}", b"value-%04d" % it, 1e9 + it / 7) for it in range(0, 1_200, 2)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "db"
    with closing(SqliteStore(path)) as store:
        store.write(ENTRIES)
    return path.read_bytes()


def is_noticed(path, whole, at, bit):
    """Fails on a wrong answer."""
    path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
    try:
        with closing(SqliteStore(path, durable=False)) as store:
            assert [store.read(it.key) for it in ENTRIES] == [it.value for it in ENTRIES], at
            assert list(store.keys("entry")) == [it.key for it in ENTRIES], at
            assert store.timers((-inf, ""), inf, -1) == [(it.due, it.key) for it in ENTRIES], at
    except StoreError:
        return True
    return False


def test_any_byte_of_a_small_file_is_noticed_or_harmless(tmp_path, whole):
    draw, used = random.Random(1), [at for at, byte in enumerate(whole) if byte]
    headers = [page + at for page in range(8192, len(whole), 8192) for at in (0, 4, 9, 11)]
    places = draw.sample(used, 100) + headers
    assert sum(is_noticed(tmp_path / f"{it}", whole, it, draw.randrange(8)) for it in places) > 100


@pytest.mark.parametrize("copy", range(3))
def test_in_a_large_file_a_changed_key_is_noticed_by_the_read_that_it_misleads(
    tmp_path, whole, monkeypatch, copy
):
    """The table and both of its indexes have a copy of the key."""
    monkeypatch.setattr(sqlite, "_MOST_CHECKED_AT_OPENING", 0)
    noticed = 0
    for entry in ENTRIES[::60]:
        at = -1
        for _ in range(copy + 1):
            at = whole.index(entry.key.encode(), at + 1)
        noticed += is_noticed(tmp_path / entry.key, whole, at + 7, 2)
    assert noticed


@pytest.mark.parametrize("most_checked", [0, 2**30])
@pytest.mark.parametrize("text", [b"cart/damaged", b"idempotency\x1fbot"])
def test_an_embedded_gate_decides_nothing_on_a_damaged_state(tmp_path, monkeypatch, text, most_checked):
    monkeypatch.setattr(sqlite, "_MOST_CHECKED_AT_OPENING", most_checked)
    (policy := tmp_path / "policy.json").write_text(json.dumps(RULES))
    action = {"name": "credit", "resource": "cart/damaged", "amount": 5, "idempotency_key": "once"}
    first, second = (json.dumps(credit(5, id=id, agent="bot") | {"action": action}) for id in "ab")
    with Gate.open(policy, tmp_path) as gate:
        assert gate.handle("proposals", first)[0].topic == "answer"
    file = tmp_path / "gate.sqlite"
    file.write_bytes(file.read_bytes().replace(text, text[:-1] + b"X"))
    with pytest.raises(StoreError, match=r"damaged.*Restore the folder"), Gate.open(policy, tmp_path) as gate:
        try:
            gate.pending()
            gate.handle("proposals", second)
        finally:
            with pytest.raises(StoreError, match="damaged"):
                gate.handle("proposals", json.dumps(credit(5, id="other", agent="bot")))
