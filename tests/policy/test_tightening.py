"""Which policies may pass a backlog."""

import pytest

from gate.policy.load import policy_from
from gate.policy.model import Policy
from gate.policy.tightening import takes_away
from tests.support.play import AGENTS, BOT, policy

GRANT = {"id": "small", "agent": BOT, "action": "pay", "max_amount": 10}
ROUTES = {"human": {"cost": 2}, "verify": {"cost": 1}}
BASE = {"grants": [GRANT], "reviewers": ["ann", "bo"], "routes": ROUTES}
KEY = "ed25519:" + "A" * 43 + "="


def changed(changes):
    return policy_from(policy(**BASE | changes)).policy


@pytest.mark.parametrize(
    "stricter",
    [
        {"denials": [{"id": "no", "action": "pay"}]},
        {"grants": []},
        {"grants": [GRANT | {"max_amount": 5}]},
        {"grants": [GRANT | {"approvals": 1}]},
        {"actions": {"pay": {"consequence": "low", "irreversible": True}}},
        {"actions": {"pay": {"consequence": "high"}}},
        {"agents": {BOT: {}}},
        {"agents": {agent: {"models": ["good"]} for agent in AGENTS}},
        {"families": {"chat": {"consequence": "high"}}},
        {"consequences": {"low": 5, "high": 10}},
        {"reviewers": ["ann"]},
        {"actions": {"pay": {"consequence": "low", "verify": "required"}}},
        {"agents": {agent: {"max_error": 0.05} for agent in AGENTS}},
        {"families": {"chat": {"consequence": "low", "max_error": 0.05}}},
        {"families": {"chat": {"consequence": "low", "requires_evidence": True}}},
        {"families": {"chat": {"consequence": "low", "breaker": 1}}},
        {"families": {"chat": {"consequence": "low"}, "legal": {"requires_evidence": True}}},
        {"routes": ROUTES | {"human": {"cost": 2, "capacity": 1}}},
        {"limits": {"open_cases": 1}},
    ],
)
def test_a_restriction_is_urgent_and_lifting_it_is_not(stricter):
    loose, strict = changed({}), changed(stricter)
    assert takes_away(loose, strict)
    assert not takes_away(strict, loose)
    assert not takes_away(strict, strict)


@pytest.mark.parametrize(
    "changes",
    [
        {"monitors": {"signals": {"toxicity": {"required": True}}}},
        {"monitors": {"slow": {"judge": {"scorer": "http", "url": "https://j.invalid/", "required": True}}}},
        {"routes": ROUTES | {"human": {"cost": 0.1}}},
        {"routes": ROUTES | {"declined": {"cost": 0}}},
        {"repairs": {"uncertain": "review"}},
        {"actions": {"pay": {"consequence": "low", "amount_from": "total"}}},
        {"actions": {"pay": {"consequence": "low"}, "wire": {"verify": "required"}}},
        {"grants": [GRANT, GRANT | {"id": "large", "max_amount": 100, "approvals": 2}]},
        {"grants": [GRANT | {"budget": {"per": "1d", "count": 1}}]},
        {"consequences": {"low": 1, "high": 10, "grave": 1_000}},
        {"withdrawal": {"fallback": "decline"}},
        {"max_rounds": 0},
    ],
)
def test_what_is_not_known_to_loosen_is_urgent(changes):
    assert takes_away(changed({}), changed(changes))


def test_a_key_that_is_added_to_the_policy_one_day_is_urgent():
    class Later(Policy):
        curfew: int = 0

    assert takes_away(Later.model_validate(policy()), Later.model_validate(policy(curfew=1)))


@pytest.mark.parametrize(
    "changes",
    [
        {"revision": 2},
        {"grants": [GRANT, GRANT | {"id": "large", "max_amount": 100}]},
        {"actions": {"pay": {"consequence": "low"}, "look": {"consequence": "low"}}},
        {"workers": ["only"]},
        {"reviewers": {"ann": {"keys": KEY}, "bo": {}}},
        {"max_message_age": "1m"},
    ],
)
def test_what_loosens_waits_and_so_does_what_older_messages_could_not_have_met(changes):
    assert not takes_away(changed({}), changed(changes))
