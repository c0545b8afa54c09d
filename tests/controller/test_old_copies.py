import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import public_key_of, sign

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEYED = {"keys": public_key_of(KEY)}
ROSTERS = {"agents": {"bot": KEYED}, "reviewers": {"first": KEYED, "second": KEYED}, "retention": "2d"}
PROPOSAL = {"id": "p", "agent": "bot", "action": {"name": "erase", "resource": "user/7"}}


def signed(desk, topic, fields):
    value = json.dumps(fields).encode()
    return desk.raw(topic, value, [sign(KEY, topic, value)])


def test_a_dated_proposal_and_its_approvals_release_nothing_after_the_retention(open_desk):
    desk = open_desk(**ROSTERS)
    sent = [("proposals", PROPOSAL | {"sent_at": desk.now})]
    asked = signed(desk, *sent[0]).decision
    for name in ("first", "second"):
        review = {it: asked[it] for it in ("agent", "decision_id", "digest")}
        sent.append(
            ("reviews", review | {"id": name, "reviewer": name, "verdict": "approve", "sent_at": desk.now})
        )
        signed(desk, *sent[-1])
    desk.wait(3 * 86_400)
    assert all("old copy" in signed(desk, *it).error for it in sent)
    assert len(desk.log.on("answer")) == 1


def test_a_signed_message_needs_its_date(open_desk):
    assert "sent_at: is required" in signed(open_desk(**ROSTERS), "proposals", PROPOSAL).error


def test_a_policy_can_shorten_the_age(open_desk):
    desk = open_desk(**ROSTERS, max_message_age="5m")
    for off in (-301, 301):
        assert "the limit is 300 s" in signed(desk, "proposals", PROPOSAL | {"sent_at": desk.now + off}).error
    assert signed(desk, "proposals", PROPOSAL | {"sent_at": desk.now - 299}).one("human")


def test_a_retry_with_a_later_date_is_a_repeat(desk):
    desk.propose(id="p", sent_at=desk.now).one("answer")
    assert desk.propose(id="p", sent_at=desk.now + 5) == []


def test_an_age_that_outlasts_the_memory_of_ids_is_refused(open_desk):
    with pytest.raises(ValueError, match="max_message_age"):
        open_desk(retention="2d", max_message_age="25h")
