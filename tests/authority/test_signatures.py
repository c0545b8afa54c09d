import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import HEADER, Signatures, public_key_of, sign
from gate.messages.decode import Refusal, decode
from gate.policy.load import PolicyError, policy_from, stored_fields
from tests.authority.shop import NOW, POLICY, REFUND, end_of, message, open_gate
from tests.support.desk import Desk

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([seed] * 32)) for seed in (1, 2))
KEYED = {"keys": public_key_of(KEY)}
SENDERS = {
    "proposals": {"text": "Hello."},
    "results": {"decision_id": "d", "status": "done", "worker": "w"},
    "reviews": {"decision_id": "d", "digest": "x", "reviewer": "r", "verdict": "approve"},
    "outcomes": {"proposal_id": "p", "source": "audit", "correct": True},
    "control": {"operator": "o", "command": "withdraw"},
    "monitor-replies": {"request_id": "d", "monitor": "m", "status": "failed"},
}
ROSTERS = {
    "agents": {"bot": KEYED},
    "workers": {"w": KEYED},
    "reviewers": {"r": KEYED},
    "outcome_sources": {"audit": KEYED},
    "operators": {"o": KEYED},
    "monitors": {"slow": {"m": {"scorer": "entailment", "model": "m", **KEYED}}},
}


def check(topic, key, rosters=ROSTERS, **changes):
    value = json.dumps({"id": 1, "agent": "bot", **SENDERS[topic], **changes}).encode()
    inbound = decode(topic, value, [sign(key, topic, value)] if key else [])
    assert inbound.error is None
    try:
        Signatures(policy_from(POLICY | rosters).policy).check(inbound, NOW)
    except Refusal as refusal:
        return str(refusal)
    return "accepted"


@pytest.mark.parametrize("topic", SENDERS)
def test_every_keyed_sender_must_sign(topic):
    assert check(topic, KEY) == check(topic, None, rosters={}) == "accepted"
    assert "needs one gate-signature header" in check(topic, None)
    assert "is not one by" in check(topic, OTHER)


@pytest.mark.parametrize(
    ("topic", "changes"),
    [
        ("results", {"worker": None}),
        ("results", {"worker": "W"}),
        ("reviews", {"reviewer": "r "}),
        ("outcomes", {"source": "review"}),
        ("outcomes", {"reporter": "someone"}),
        ("control", {"operator": "someone"}),
    ],
)
def test_a_roster_cannot_be_dodged_by_another_name_or_none(topic, changes):
    assert "write to " + topic in check(topic, KEY, **changes)


def test_a_roster_without_keys_checks_names_only():
    assert check("reviews", None, rosters={"reviewers": ["r"]}) == "accepted"
    assert "is not among" in check("reviews", None, rosters={"reviewers": []})


def test_the_signed_bytes_are_as_documented():
    _, signature = sign(KEY, "reviews", b"{}")
    KEY.public_key().verify(base64.b64decode(signature), b"metagate-v1\nreviews\n{}")


def test_forgeries_are_dead_letters_that_leave_the_id_free(tmp_path):
    value = message("p-1", sent_at=NOW)
    good = sign(KEY, "proposals", value)
    forgeries = [
        (value, []),
        (value, [sign(OTHER, "proposals", value)]),
        (value, [sign(KEY, "results", value)]),
        (value, [good, good]),
        *((value, [(HEADER, junk)]) for junk in (None, b"", b"\xff", b"AAAA", good[1][:-4], good[1] * 2)),
        (message("p-1", REFUND | {"amount": 99}), [good]),
    ]
    with open_gate(tmp_path, agents={"bot": KEYED}) as gate:
        for forged, headers in forgeries:
            (record,) = gate.handle("proposals", forged, NOW, headers)
            assert record.topic == "dead-letter"
            assert "signature" in json.loads(record.value)["error"]
        assert end_of(gate.handle("proposals", value, NOW, [good]))["route"] == "answer"
        assert gate.handle("proposals", value, NOW, [good]) == []


def test_a_forged_approval_releases_nothing_and_the_real_one_still_does(tmp_path):
    with open_gate(tmp_path, reviewers={"r": KEYED}) as gate:
        asked = end_of(gate.handle("proposals", message(1, REFUND | {"amount": 900}), NOW))
        fields = {"id": 1, "agent": "bot", "reviewer": "r", "verdict": "approve", "sent_at": NOW}
        review = json.dumps(fields | {name: asked[name] for name in ("decision_id", "digest")}).encode()
        routes = [
            end_of(gate.handle("reviews", review, NOW, [sign(key, "reviews", review)]))["route"]
            for key in (OTHER, KEY)
        ]
    assert routes == ["dead-letter", "answer"]


def test_keys_rotate_with_an_overlap(tmp_path):
    keys = [
        {"public": public_key_of(KEY), "expires": NOW + 20},
        {"public": public_key_of(OTHER), "starts": NOW + 10},
    ]
    accepted = []
    with open_gate(tmp_path, agents={"bot": {"keys": keys}}) as gate:
        for now in (NOW, NOW + 10, NOW + 20):
            for key in (KEY, OTHER):
                value = message(len(accepted), sent_at=now)
                end = end_of(gate.handle("proposals", value, now, [sign(key, "proposals", value)]))
                accepted.append(end["route"] == "answer")
                assert accepted[-1] or "expired or is not yet in force" in end["error"]
    assert accepted == [True, False, True, True, False, True]


@pytest.mark.parametrize("earlier", [{"w": KEYED}, {"w": None}, ["w"]])
def test_a_rollback_brings_back_no_revoked_key_and_drops_no_new_one(tmp_path, earlier):
    def rosters(keys, workers):
        monitors = {"slow": {"m": {"scorer": "http", "url": "http://127.0.0.1:1/", **keys}}}
        return {"agents": {"bot": keys}, "workers": workers, "monitors": monitors}

    def is_admitted(topic, key):
        value = json.dumps({"id": 1, "agent": "bot", "sent_at": desk.now, **SENDERS[topic]}).encode()
        letters = desk.raw(topic, value, [sign(key, topic, value)] if key else []).on("dead-letter")
        return all(it["code"] != "unauthorized" for it in letters)

    desk, rotated = Desk(tmp_path / "desk", **rosters(KEYED, earlier)), {"keys": public_key_of(OTHER)}
    desk.set_policy(**rosters(rotated, {"w": rotated}), shadow=True)
    desk.control("set_policy", rollback_to=0).one("receipts")
    assert not desk.gate.status()["policy"]["shadow"]
    for topic in ("proposals", "results", "monitor-replies"):
        assert [is_admitted(topic, it) for it in (KEY, None, OTHER)] == [False, False, True], topic
    desk.close()


@pytest.mark.parametrize("section", ["agents", "workers", "operators"])
def test_taking_the_last_key_away_does_not_open_a_name(section):
    fields = POLICY | {section: {"bot": {"keys": []}}}
    with pytest.raises(PolicyError, match="keys: is empty"):
        policy_from(fields)
    stored = policy_from(stored_fields(json.dumps(fields).encode())).policy
    assert getattr(stored, section)["bot"].keys == []
