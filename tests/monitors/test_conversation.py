import json
import time

import pytest

from tests.support.panel import Bench

ASKED = {
    "role": "user",
    "content": "Cancel K7 for anna@shop.example. I paid $1,200.50 on March 3rd, or March 4.",
}
RECORD = {"role": "tool", "name": "find", "content": json.dumps([{"id": "00042", "note": "see\nZX81QQ"}])}


def call(*turns, **arguments):
    return {"action": {"name": "cancel", "arguments": arguments}, "conversation": list(turns)}


@pytest.mark.parametrize(
    ("value", "signal"),
    [
        ("k7", "id_from_user"),
        ("Anna@shop.example", "address_from_user"),
        (1200.5, "number_from_user"),
        ("2027-03-04 10:00", "date_from_user"),
        ("00042", "id_from_field"),
        ("ZX81QQ", "id_from_prose"),
        ("K70", "id_from_nowhere"),
        ("na@shop.example", "address_from_nowhere"),
        ("gladly", "word_from_nowhere"),
    ],
)
def test_each_value_has_a_sort_and_an_origin(bench, value, signal):
    signals = bench.signals(**call(ASKED, RECORD, items=[{"value": value}]))
    assert [name for name in signals if "_from_" in name] == [signal]


def test_an_invented_reference_blocks_and_is_named(bench):
    own_words = {"role": "assistant", "content": "It must be 00099."}
    failed = {"role": "tool", "content": "There is no order 00099.", "error": True}
    [finding] = bench.reading(**call(ASKED, own_words, failed, legs=[{"order_id": "00099"}])).findings
    assert (finding.code, finding.blocks) == (
        "invented_argument",
        True,
    ) and "legs[0].order_id" in finding.detail


@pytest.mark.parametrize(
    "fields",
    [
        call(ASKED, encoding="UTF-8", version="v2", user_id="me", page="https://example.com/a", limit=1000),
        call(RECORD, order_id="77"),  # the user's words are not to be seen
        call({"role": "user", "content": "予約ABC123を取り消して"}, booking="ABC123"),
        {"action": {"name": "cancel", "arguments": {"order_id": "77"}}},
    ],
)
def test_what_may_be_sound_does_not(bench, fields):
    assert bench.blockers(**fields) == []


def test_an_action_may_be_allowed_to_invent():
    assert Bench(actions={"cancel": {"invents": "ticket_id"}}).blockers(**call(ASKED, ticket_id="T-1")) == []


def test_the_thread_so_far(bench):
    tried = {"role": "assistant", "tool_calls": [{"name": "cancel", "arguments": '{"booking": "K7"}'}]}
    failed = {"role": "tool", "content": "Busy.", "error": True}
    signals = bench.signals(**call(ASKED, tried, failed, booking="K7"))
    assert {"repeated_call", "last_result_failed", "tool_errors", "earlier_uses"} <= signals.keys()
    assert not {"repeated_call", "tool_unnamed"} & bench.signals(**call(ASKED, tried, booking="K7")).keys()


def test_workers_reviewers_and_auditors_get_it_and_endings_receipts_and_the_store_do_not(open_desk):
    desk = open_desk(audit_rate=1)
    fields = {"id": "p", "family": "orders", "confidence": 0.6, "conversation": [ASKED]}
    repair = desk.propose(**fields).decision
    review = desk.result(repair, text="It is off.", confidence=0.01, kind="completion").decision
    review = review if review["route"] == "human" else desk.result(review, "failed").decision
    out = desk.review(review)
    assert [it["proposal"]["conversation"] for it in (repair, review, out.one("audit"))] == [[ASKED]] * 3
    assert "anna@" not in str([out.one("answer"), desk.log.on("receipts")])
    assert not any(b"anna@" in desk.gate._store.read(key) for key in desk.gate._store.keys(""))
    assert desk.propose(**fields | {"conversation": []}) == [], "it is no part of what is proposed"


def test_right_reads_earn_no_trust_for_writes_nor_one_write_for_another(open_desk):
    actions = {
        "read": {"consequence": "low"},
        "write": {"consequence": "high"},
        "other": {"consequence": "high"},
    }
    desk = open_desk(
        actions=actions, grants=[{"id": "all", "agent": "bot", "action": "*"}], denials=[], audit_rate=1
    )

    def chance(name, confidence=None, **fields):
        return desk.propose(action={"name": name}, confidence=confidence, **fields).decision["p_correct"]

    before = chance("write", 0.9)
    for number in range(60):
        for name in ("read", "other"):
            chance(name, 0.9 if number % 2 else None, id=f"{name}{number}")
            desk.outcome(f"{name}{number}", True)
    assert chance("read") > 0.85 and chance("other") > 0.85
    assert chance("write") <= 0.5 and chance("write", 0.9) <= before + 1e-9
    status = desk.status()["learning"]["models"]["default"]["families"]["chat"]["actions"]
    assert {name: it["labels"] for name, it in status.items()} == {"read": 60, "other": 60, "write": 0}


@pytest.mark.parametrize("piece", ["a", "a.", "1,", "a@", "[", "\u0f73", "A1-", " ", "x_1 "])
def test_the_cost_is_linear_in_its_length(bench, piece):
    def seconds(size):
        turns = [
            {"role": role, "content": piece * (size // len(piece.encode()))} for role in ("user", "tool")
        ]
        times = []
        for _ in range(3):
            began = time.process_time()
            bench.assess(**call(*turns, **{f"a{it}": piece * 40 + str(it) for it in range(20)}))
            times.append(time.process_time() - began)
        return min(times)

    assert seconds(100_000) < 30 * seconds(10_000) + 0.01
