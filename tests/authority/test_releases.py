"""How a thread's earlier releases are stored."""

import random
from hashlib import blake2b

import msgspec
import pytest

from gate.state import Change
from tests.authority.table import NOW, Table, grant

ACTIONS = {"refund": {}, "look_up": {}}
LOOKS = grant(id="looks", action="look_up")
AFTER_A_LOOK = grant(after={"action": "look_up", "same": ["order"]})
THREAD = {"thread": "t"}


def look_up(table, order):
    """The bytes of state that it writes."""
    assert table.release(by=THREAD, name="look_up", arguments={"order": order, "fields": "all"})
    table.store.write(changes := table.state.drain())
    return sum(len(it.key) + len(it.value or b"") for it in changes)


def is_granted(table, order):
    return table.rule(by=THREAD, arguments={"order": order}).verdict == "allow"


@pytest.mark.parametrize("grants", [[LOOKS], [LOOKS, AFTER_A_LOOK]])
def test_no_turn_of_a_long_thread_writes_much(grants):
    table = Table(actions=ACTIONS, grants=grants)
    assert max(look_up(table, it) for it in range(450)) < 400


def test_it_remembers_the_latest_different_calls_for_a_later_rule():
    table, draw, latest = Table(actions=ACTIONS, grants=[LOOKS]), random.Random(0), []
    for order in (draw.randrange(300) for _ in range(900)):
        look_up(table, order)
        latest = [*(it for it in latest if it != order), order][-200:]
    table.change(actions=ACTIONS, grants=[AFTER_A_LOOK])
    assert [it for it in range(300) if is_granted(table, it)] == sorted(latest)


def test_a_thread_in_one_entry_is_read_and_goes_on():
    table = Table(actions=ACTIONS, grants=[LOOKS, AFTER_A_LOOK])
    digests = [blake2b(b'["order",%d]' % it, digest_size=12).digest() for it in range(200)]
    stored = msgspec.msgpack.encode([[["look_up", it, it, True] for it in digests], []])
    table.store.write([Change("released\x1fbot\x1ft", stored, NOW + 60)])
    assert [is_granted(table, it) for it in (0, 1, 199, 200)] == [True, True, True, False]
    look_up(table, 200)
    assert [is_granted(table, it) for it in (0, 1, 199, 200)] == [False, True, True, True]
    assert look_up(table, 201) < 400


def test_the_calls_are_deleted_with_their_thread():
    table = Table(actions=ACTIONS, grants=[LOOKS])
    for order in range(3):
        look_up(table, order)
    assert len([*table.store.keys("released")]) == 4
    due, key = table.state.pop_due(NOW + table.policy.retention)
    table.state.fire(key, due)
    table.store.write(table.state.drain())
    assert [*table.store.keys("released")] == []
