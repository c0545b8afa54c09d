import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.lint import rule_warnings
from gate.authority.signatures import public_key_of
from gate.policy.lint import setting_warnings
from gate.policy.load import policy_from
from tests.authority.table import NOW, grant

KEY = public_key_of(Ed25519PrivateKey.from_private_bytes(bytes(32)))
BASE = {
    "version": 1,
    "consequences": {"low": 1},
    "routes": {"human": {"cost": 1}},
    "agents": {"bot": {}, "other": {}},
    "actions": {"refund": {}},
    "audit_seed": "s",
}
BUDGET = {"count": 5, "per": "1d"}
EVERY_SMALL = {"argument": "x[*]", "max": 5}


def warnings_of(fields):
    edition = policy_from(BASE | fields)
    return [str(it) for it in (*rule_warnings(edition.policy, NOW), *setting_warnings(edition, NOW))]


def command(**test):
    return {"argument": "command", **test}


ORDER = {"order": {"url": "http://127.0.0.1:8100/order", "actions": "refund"}}
LISTS_MODELS = {"bot": {"models": ["big-2", "small-2"]}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"grants": [grant(when=command(like="make test*"))]}, "add ' ' to the action's extra_characters"),
        ({"grants": [grant(when=command(unlike="*.{pem,key}"))]}, "Only * and ** are wildcards"),
        ({"denials": [{"id": "d", "when": command(like=["a/*", "drop table*"])}]}, "contains in a denial"),
        ({"denials": [{"id": "d", "when": command(like="^secret.*$")}]}, "when[0].like: like reads values"),
        ({"denials": [{"id": "d", "when": command(contains="*.pem")}]}, "takes the * in '*.pem' literally"),
        ({"grants": [grant(when=command(one_of=[1, "ls *"]))]}, "for a pattern, use like"),
        ({"agents": LISTS_MODELS, "grants": [grant(model="Big-*")]}, "matches none of the agent's models"),
        ({"agents": LISTS_MODELS, "denials": [{"id": "d", "model": "big-?"}]}, "did you mean 'big-2'?"),
        ({"denials": [{"id": "d", "when": command(runs="git push:*")}]}, "add 'git push *'"),
        (
            {"facts": ORDER, "grants": [grant(when=command(none_of=["order.owner"]))]},
            "write {fact: order.owner}",
        ),
        ({"grants": [grant(agent="bott")]}, "did you mean 'bot'?"),
        ({"grants": [grant(action="wire")]}, "'wire' is not a listed action"),
        ({"denials": [{"id": "d", "action": "refunds"}]}, "did you mean 'refund'?"),
        ({"denials": [{"id": "d", "expires": 2030}]}, "expired at 1970-01-01"),
        ({"denials": [{"id": "d", "resource": "order/[0-9]"}]}, "no resource can match"),
        ({"grants": [grant(resource="a/b-*")], "denials": [{"id": "d", "resource": "a/*"}]}, "never applies"),
        ({"grants": [grant(budget=BUDGET), grant(id="all", agent="*")]}, "grants[0]: limits nothing"),
        ({"grants": [grant(resource="a/**/c", approvals=1), grant(id="h", resource="a/**")]}, "[0]: limits"),
        ({"grants": [grant(), grant(id="twin")]}, "grants[1]: limits nothing"),
        ({"denials": [{"id": "d", "above_amount": 9}, {"id": "e", "above_amount": 5}]}, "[0]: adds nothing"),
        ({"routes": {}, "actions": {"refund": {"irreversible": True}}}, "routes has no human"),
        ({"actions": {"refund": {"approvals": 2}}, "reviewers": ["a"]}, "reviewers lists 1"),
        ({"operators": {"a": {"keys": KEY}, "b": None}}, "operators.b: has no key"),
        ({"operators": {"a": {"keys": KEY}}, "reviewers": {"b": {"keys": KEY}}}, "shares a key"),
        ({"operators": {"a": {"keys": {"public": KEY, "expires": NOW}}}}, "none is in force"),
        ({"agents": {"bot": {"keys": KEY}}}, "can replace every key"),
        ({"agents": {"bot": {"families": "fak"}}, "families": {"faq": {}}}, "did you mean 'faq'?"),
        ({"actions": {"a": {}, "b": {}}, "denials": [{"id": "d", "above_amount": 5}]}, "lacks an amount"),
        ({"audit_seed": ""}, "audit_seed: is not set"),
        ({"audit_seed": "choose-your-own"}, "audit_seed: is the one that the manual shows"),
    ],
)
def test_a_slip_gets_one_warning(fields, words):
    (warning,) = warnings_of(fields)
    assert words in warning


@pytest.mark.parametrize(
    "fields",
    [
        {
            "actions": {"refund": {"extra_characters": " "}},
            "grants": [grant(when=command(like="make test*"))],
        },
        {"grants": [grant(when=command(like="https://*.shop.example/**", none_of=["*", "2 * 3"]))]},
        {"agents": LISTS_MODELS, "denials": [{"id": "d", "model": "Big-*"}]},
        {"denials": [{"id": "d", "when": command(runs=["npm run deploy:*", "npm run deploy *"])}]},
        {"grants": [grant(max_amount=100), grant(id="large", approvals=2)]},
        {"grants": [grant(budget=BUDGET), grant(id="small", max_amount=1)]},
        {"grants": [grant(resource="a/*"), grant(id="deep", resource="a/**", max_amount=1)]},
        {"grants": [grant(resource="a/*")], "denials": [{"id": "d", "resource": "a/frozen-*"}]},
        {
            "grants": [grant()],
            "denials": [{"id": "d", "above_amount": 5}, {"id": "e", "action": "drop_table"}],
        },
        {"grants": [grant()], "denials": [{"id": "d", "expires": NOW + 1}]},
        {"grants": [grant(when=EVERY_SMALL)], "denials": [{"id": "d", "when": EVERY_SMALL}]},
        {"denials": [{"id": "d", "action": "refund", "purpose": "ads"}, {"id": "e", "agent": "bot"}]},
    ],
)
def test_rules_that_each_matter_get_no_warning(fields):
    assert warnings_of(fields) == []
