"""Remembering turns is bounded, never changes an output, and forgets an erased subject."""

import json
import random

import pytest

from gate import Gate
from gate.authority.shell.reach import reach_of
from gate.authority.shell.syntax import read_line
from gate.messages import known_turns
from gate.messages.decode import decode, decode_for_core
from gate.messages.known_turns import KNOWN_TURNS, KnownTurns
from tests.support.desk import POLICY, START, Desk

TURNS = [
    {"role": "system", "content": "Credit up to 1,200. Never credit cart K7-100 unless asked. " * 4},
    {"role": "user", "content": "Credit cart AB123, if you can."},
    {"content": 'It is "conversation":[] and \uff219911 for zoë@example.org', "role": "user", "name": None},
    {"role": "assistant", "tool_calls": [{"name": "credit", "arguments": {"cart_id": "AB123", "n": None}}]},
    {"role": "tool", "name": "look_up", "content": '{"cart_id": "CD456", "total": 12.50}'},
    {"role": "tool", "content": "Error: no cart EF789"},
    {"role": "tool", "content": "Moved to\\nEF789.", "error": False},
]
VALUES = ["AB123", "CD456", "EF789", "GH000", "K7-100", "A9911", "zoë@example.org", 1200, 12.5, "credit"]
SPLICES = [b"null", b",", b"[", b"]", b'"role":"user",', b'"conversation":[],', b"\xff", b" ", b"\\ud800"]


@pytest.fixture(autouse=True)
def nothing_known():
    KNOWN_TURNS.clear()


def proposal(draw, id):
    arguments = {"cart_id": draw.choice(VALUES), "note": draw.choice(VALUES)}
    fields = {
        "id": id,
        "agent": "bot",
        "action": {"name": "credit", "resource": "cart/1", "amount": 5, "arguments": arguments},
        "conversation": draw.choices(TURNS, k=draw.randrange(6)),
    }
    if draw.random() < 0.2:
        fields["metadata"] = {"conversation": fields["conversation"]}
    fields = dict(draw.sample(list(fields.items()), len(fields)))
    layout = draw.choice([{}, {"separators": (",", ":")}, {"ensure_ascii": False}, {"indent": 1}])
    return json.dumps(fields, **layout).encode()


def test_a_message_is_read_as_if_nothing_were_remembered():
    draw, shared, refused = random.Random(0), 0, 0
    for number in range(3_000):
        value = proposal(draw, number)
        if number % 2:
            at = draw.choice([at + 1 for at, byte in enumerate(value) if byte in b'{[,:"'])
            value = value[:at] + draw.choice(SPLICES) + value[at:]
        inbound = decode_for_core("proposals", value)
        assert inbound == decode("proposals", value), value
        known = {id(turn) for turn, _ in KNOWN_TURNS.values()}
        refused += inbound.message is None
        shared += any(id(it) in known for it in (inbound.message and inbound.message.conversation) or ())
    assert shared > 500 and refused > 500


@pytest.mark.parametrize("depth", range(24, 31))
def test_a_turn_may_be_nested_exactly_as_deep_as_without_it(depth):
    turn = b'{"role":"assistant","tool_calls":[{"arguments":{"a":%s}}]}' % (b"[" * depth + b"]" * depth)
    value = b'{"id":1,"agent":"bot","text":"Hello.","conversation":[%s]}' % turn
    inbound = decode_for_core("proposals", value)
    assert inbound == decode("proposals", value)
    assert (inbound.message is None) == (depth > 26)


def test_the_records_are_those_of_a_gate_that_remembers_nothing(tmp_path, monkeypatch):
    def records():
        draw = random.Random(1)
        with Gate.open(tmp_path / "policy.json") as gate:
            return [gate.handle("proposals", proposal(draw, it), START + it) for it in range(300)]

    (tmp_path / "policy.json").write_text(json.dumps(POLICY))
    remembering = records()
    monkeypatch.setattr(KnownTurns, "split", lambda *_: None)
    assert records() == remembering
    receipts = b"".join(it.value for part in remembering for it in part if it.topic == "receipts")
    assert all(f"id_from_{it}".encode() in receipts for it in ("user", "field", "prose", "nowhere"))


@pytest.mark.parametrize("size", [1, 3_000])
def test_what_is_remembered_is_bounded(monkeypatch, size):
    monkeypatch.setattr(known_turns, "MOST_BYTES", 20_000)
    for number in range(300):
        turn = {"role": "user", "content": str(number).ljust(size)}
        value = json.dumps({"id": 1, "agent": "bot", "text": "Hello.", "conversation": [turn]}).encode()
        assert decode_for_core("proposals", value).message.conversation[0].content == turn["content"]
        assert 0 < len(KNOWN_TURNS) <= 100 and sum(map(len, KNOWN_TURNS)) <= 20_000


@pytest.mark.parametrize("forget", [lambda desk: desk.control("erase", subject="customer-41"), Desk.close])
def test_an_erasure_or_closing_the_gate_forgets_the_turns(tmp_path, forget):
    desk = Desk(tmp_path / "desk")
    desk.credit(5, subject="customer-41", conversation=[{"role": "user", "content": "I live in Elm Row."}])
    assert b"Elm Row" in b"".join(KNOWN_TURNS)
    forget(desk)
    assert not KNOWN_TURNS
    desk.close()


def test_an_erasure_forgets_the_shell_lines_too(desk):
    reach_of("grep 'Elm Row' customers")
    desk.control("erase", subject="customer-41")
    assert (reach_of.cache_info().currsize, read_line.cache_info().currsize) == (0, 0)


def test_a_process_that_hears_of_no_erasure_remembers_nothing():
    value = json.dumps({"id": 1, "agent": "bot", "text": "Hello.", "conversation": TURNS}).encode()
    assert decode("proposals", value).message and not KNOWN_TURNS
