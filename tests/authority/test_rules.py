import subprocess
import sys

import pytest

from gate.authority.matching import DenialMatcher, GrantMatcher
from tests.authority.table import NOW, Table, grant, proposal


def test_nothing_is_allowed_by_default():
    table = Table()
    assert table.rule()[:2] == ("approval", "no_grant")
    assert table.rule(name="wire")[:2] == ("approval", "unlisted_action")
    assert table.rule(by={"agent": "stranger"})[:2] == ("deny", "unlisted_agent")


def test_a_grant_holds_for_its_agent_and_listed_actions_only():
    table = Table(grants=[grant(action="*")])
    assert table.rule()[:3] == ("allow", "granted", ("g",))
    assert table.reason(by={"agent": "other"}) == "no_grant"
    assert table.reason(name="wire") == "unlisted_action"


@pytest.mark.parametrize("agent", ["*", "b*", ["other", "bot"], "BOT", "bot."])
def test_a_denial_beats_a_grant(agent):
    table = Table(grants=[grant()], denials=[{"id": "d", "agent": agent}])
    assert table.rule()[:3] == ("deny", "denied", ("d",))


@pytest.mark.parametrize(
    ("by", "reason"),
    [
        ({"family": "faq", "model": "m"}, "granted"),
        ({"family": "legal", "model": "m"}, "family_not_allowed"),
        ({"model": "m"}, "family_not_allowed"),
        ({"family": "faq", "model": "M"}, "model_not_allowed"),
        ({"family": "faq"}, "model_not_allowed"),
    ],
)
def test_an_agent_must_name_one_of_its_families_and_models(by, reason):
    table = Table(agents={"bot": {"families": "faq", "models": "m"}}, grants=[grant()])
    assert table.reason(by=by) == reason


def test_a_window_includes_its_start_and_not_its_end():
    window = {"starts": NOW, "expires": NOW + 10}
    granting = Table(grants=[grant(**window)])
    denying = Table(grants=[grant()], denials=[{"id": "d", **window}])
    times = [NOW - 1, NOW, NOW + 9.9, NOW + 10]
    assert [granting.reason(now=now) for now in times] == ["no_grant", "granted", "granted", "no_grant"]
    assert [denying.reason(now=now) for now in times] == ["granted", "denied", "denied", "granted"]


@pytest.mark.parametrize(
    "name", ["re\u200bfund", "r\u0435fund", "refund ", "Refund", "re-fund", "refund/", "%72"]
)
def test_another_spelling_of_an_action_is_denied(name):
    assert Table().rule(name=name)[:2] == ("deny", "not_canonical")


@pytest.mark.parametrize("name", ["drop_table", "DROP_TABLE", "dropTable", "drop-table", "Delete_user"])
def test_a_denial_of_an_unlisted_action_holds_in_any_spelling(name):
    table = Table(denials=[{"id": "d", "action": ["drop_table", "delete_*"]}])
    assert table.reason(name=name) == "denied"
    assert table.reason(name="create_table") == "unlisted_action"


@pytest.mark.parametrize("purpose", ["ads", "ADS", " ads", "a d s", "\u0430ds", "ads\u00a0", None])
def test_a_denied_purpose_cannot_be_respelt_or_left_out(purpose):
    table = Table(grants=[grant()], denials=[{"id": "d", "purpose": "ads"}])
    assert table.rule(purpose=purpose).verdict == "deny"
    assert table.reason(purpose="customer care") == "granted"


def test_a_purpose_that_the_policy_spells_may_be_in_any_script():
    table = Table(grants=[grant(purpose="Rückgabe")], denials=[{"id": "d", "purpose": "ads"}])
    assert table.reason(purpose="Rückgabe") == "granted"


def test_rules_can_name_models_and_families():
    table = Table(grants=[grant(model="big-*")], denials=[{"id": "d", "family": "legal"}])
    assert table.reason(by={"model": "big-2", "family": "faq"}) == "granted"
    assert table.reason(by={"model": "small", "family": "faq"}) == "no_grant"
    assert table.reason(by={"model": "big-2", "family": "leg\u0430l"}) == "denied"


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ({"amount": 100}, "granted"),
        ({"amount": 100.00000000000001}, "no_grant"),
        ({"arguments": {"amount": 100}}, "granted"),
        ({"arguments": {"AMOUNT": 101}}, "no_grant"),
        ({"arguments": {"amount": 1001}}, "denied"),
        ({"arguments": {"amount": "5"}}, "denied"),
        ({"arguments": {"amount": -5}}, "denied"),
        ({"arguments": {"amount": True}}, "denied"),
        ({"arguments": {"amount": 5, "Amount": 5000}}, "conflicting_fields"),
        ({}, "denied"),
    ],
)
def test_an_amount_counts_wherever_it_stands(action, reason):
    table = Table(grants=[grant(max_amount=100)], denials=[{"id": "d", "above_amount": 1000}])
    assert table.reason(**action) == reason


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"resource": "order/1"}, "granted"),
        ({"Resource": "order/frozen"}, "denied"),
        ({"resource": "order/1/../frozen"}, "not_canonical"),
        ({"resource": ["order/frozen"]}, "not_canonical"),
        ({"resource": "order/1", "RESOURCE": "order/frozen"}, "conflicting_fields"),
    ],
)
def test_a_resource_counts_wherever_it_stands(arguments, reason):
    table = Table(grants=[grant()], denials=[{"id": "d", "resource": "order/frozen"}])
    assert table.reason(arguments=arguments) == reason


def test_the_policy_can_say_which_arguments_hold_amount_and_resource():
    actions = {"refund": {"amount_from": "lines[*].sum", "resource_from": "order.id"}}
    table = Table(actions=actions, grants=[grant(max_amount=0.3, resource="17")])
    arguments = {"lines": [{"sum": 0.1}, {"sum": 0.2}], "order": {"id": 17}}
    assert table.reason(arguments=arguments) == "granted"
    assert table.reason(arguments=arguments, amount=0.1) == "conflicting_fields"
    assert table.reason(arguments=arguments, resource="18") == "conflicting_fields"
    assert table.reason(arguments=arguments | {"lines": [{"sum": 9}, {"sum": -9}]}) == "no_grant"
    assert table.reason(arguments=arguments | {"lines": [{"sum": 0.1}, {}]}) == "no_grant"


def test_spoiling_a_field_never_lowers_the_approvals():
    tiers = [
        grant(id="large", purpose="care", approvals=3),
        grant(id="medium", max_amount=1000, approvals=1),
        grant(id="small", max_amount=100),
    ]
    table = Table(grants=tiers)
    assert table.rule(amount=100, purpose="care")[:4] == ("allow", "granted", ("small",), 1)
    assert table.rule(amount=500, purpose="care")[:4] == ("approval", "approval_required", ("medium",), 1)
    assert table.rule(amount=5000, purpose="care")[:4] == ("approval", "approval_required", ("large",), 3)
    assert table.rule(amount=5000)[:4] == ("approval", "no_grant", (), 3)


def test_no_grant_releases_an_irreversible_action_or_lowers_its_approvals():
    actions = {"refund": {"irreversible": True, "approvals": 2}}
    for grants in ([], [grant()], [grant(approvals=1)]):
        ruling = Table(actions=actions, grants=grants).rule()
        assert (ruling.verdict, ruling.reason, ruling.approvals) == ("approval", "irreversible", 2)


def test_an_idempotency_key_is_held_freed_and_spent():
    table = Table(grants=[grant(require_idempotency_key=True)], retention=60)
    authority = table.authority
    first, second = proposal({"idempotency_key": 7}), proposal({"idempotency_key": "7"})
    assert table.rule().detail == "g needs an idempotency_key"

    authority.reserve(first)
    authority.reserve(second)
    authority.free(second)
    assert authority.rule(first, NOW).verdict == "allow"
    assert authority.rule(second, NOW)[:2] == ("deny", "repeated_idempotency_key")
    assert table.reason(idempotency_key=7, by={"agent": "other"}) == "no_grant"

    authority.free(first)
    assert authority.rule(second, NOW).verdict == "allow"
    authority.spend(second, NOW)
    authority.free(second)
    assert {authority.rule(it, NOW).reason for it in (first, second)} == {"repeated_idempotency_key"}
    assert [change.due for change in table.state.drain()] == [NOW + 60]


def test_other_agents_rules_are_never_looked_at(monkeypatch):
    grants = [grant(id=f"g{n}", agent="other") for n in range(300)]
    denials = [{"id": f"d{n}", "agent": "other"} for n in range(300)]
    table = Table(grants=[*grants, grant()], denials=denials)
    seen = []
    monkeypatch.setattr(GrantMatcher, "objection", lambda self, *_: seen.append(self.grant.id))
    monkeypatch.setattr(DenialMatcher, "concerns", lambda self, *_: seen.append(self.denial.id))
    table.rule()
    assert seen == ["g"]


def test_made_up_actions_leave_nothing_behind():
    table = Table(grants=[grant(action="*")])
    for number in range(200):
        table.rule(name=f"tool_{number}")
    assert (table.state.drain(), table.authority._rows) == ([], {})


def test_the_table_imports_nothing_probabilistic():
    # The package's own __init__ is passed over, as it offers the whole gate.
    script = (
        "import importlib.util, sys\n"
        "sys.modules['gate'] = importlib.util.module_from_spec(importlib.util.find_spec('gate'))\n"
        "import gate.authority.table\n"
        "print([m for m in sys.modules if m.startswith(('numpy', 'gate.learning', 'gate.monitors'))])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_a_denial_holds_in_every_namespace_and_a_grant_in_none():
    actions = {name: {} for name in ("crm::find", "crm::refund", "find::all")}
    table = Table(actions=actions, grants=[grant()], denials=[{"id": "d", "action": "find"}])
    assert [table.reason(name=it) for it in actions] == ["denied", "no_grant", "no_grant"]
