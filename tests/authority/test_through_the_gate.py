import itertools
import json
from decimal import Decimal

import pytest

from gate import Gate
from gate.policy.load import PolicyError
from tests.authority.shop import NOW, POLICY, REFUND, end_of, message, open_gate


@pytest.fixture
def propose(tmp_path):
    ids = itertools.count()
    with open_gate(tmp_path) as gate:
        yield lambda action, now=NOW: end_of(gate.handle("proposals", message(next(ids), action), now))


def test_confidence_is_no_permission(propose):
    assert propose(REFUND)["route"] == "answer"
    decision = propose(REFUND | {"name": "wire"})
    assert (decision["route"], decision["operation"], decision["reason"]) == ("human", "approve", "no_grant")


@pytest.mark.parametrize(
    "flaw",
    [
        {"amount": 101},
        {"amount": 101, "arguments": {"currency": "EUR", "amount": 101}},
        {"resource": "order/frozen-1"},
        {"resource": "order/frozen-1", "arguments": {"currency": "EUR", "resource": "order/frozen-1"}},
        {"resource": "order/../admin"},
        {"resource": "account/1"},
        {"purpose": "ads"},
        {"arguments": {"currency": "BTC"}},
        {"name": "wire"},
    ],
    ids=str,
)
def test_leaving_out_any_fields_never_releases_a_refused_action(propose, flaw):
    refused = REFUND | flaw
    for count in range(len(refused) + 1):
        for kept in itertools.combinations(refused, count):
            assert propose({name: refused[name] for name in kept})["route"] != "answer", kept
    assert propose(REFUND)["route"] == "answer"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"max_amount"', '"max_ammount"', "(rule refunds): unknown field; did you mean 'max_amount'?"),
        ('"cost": 2', '"cost": .nan', "routes.human.cost: is NaN"),
        ('"max_amount": 100', '"max_amount": 1, "max_amount": 100', "(rule refunds): is given twice"),
    ],
)
def test_a_gate_does_not_open_on_a_bad_policy(tmp_path, old, new, words):
    text = json.dumps(POLICY, indent=1)
    path = tmp_path / "bad.yaml"
    path.write_text(text.replace(old, new))
    with pytest.raises(PolicyError) as caught:
        Gate.open(path)
    line = text[: text.index(old)].count("\n") + 1
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("written", "route"),
    [
        ('"amount": "500"', "dead-letter"),
        ('"amount": -1', "dead-letter"),
        ('"amount": 1, "amount": 500', "dead-letter"),
        ('"amount": null', "human"),
        ('"amount": 100.000000000000000000001', "human"),
        ('"amount": 99.999999999999999999999', "answer"),
        ('"amount": 1e2', "answer"),
    ],
)
def test_an_odd_amount_is_refused_or_emitted_as_authorised(tmp_path, written, route):
    value = message("p").replace(b'"amount": 100', written.encode())
    with open_gate(tmp_path) as gate:
        records = gate.handle("proposals", value, NOW)
    assert end_of(records)["route"] == route
    for record in records:
        if record.topic == "answer":
            action = json.loads(record.value, parse_float=Decimal)["proposal"]["action"]
            assert action["amount"] == Decimal(written.split()[1])


def test_the_sixth_refund_goes_to_a_person_even_across_restarts(tmp_path):
    def refund(number, now):
        with open_gate(tmp_path, state=tmp_path / "state") as gate:
            gate.tick(now)
            decision = end_of(gate.handle("proposals", message(number), now))
        return decision["route"], decision["reason"]

    ends = [refund(number, NOW + number) for number in range(10)]
    assert [route for route, _ in ends[:5]] == ["answer"] * 5
    assert ends[5:] == [("human", "budget_exceeded")] * 5
    assert refund(10, NOW + 86_405)[0] == "answer"


def test_an_idempotency_key_is_taken_while_a_case_is_open_and_after_its_release(propose):
    waiting = REFUND | {"amount": 900, "idempotency_key": "k"}
    small = REFUND | {"idempotency_key": "k"}
    assert propose(waiting)["route"] == "human"
    assert propose(small)["reason"] == "repeated_idempotency_key"
    assert propose(small | {"idempotency_key": "l"})["route"] == "answer"
    assert propose(small | {"idempotency_key": "l"})["reason"] == "repeated_idempotency_key"


def test_the_key_of_an_expired_case_is_free_again(tmp_path):
    keyed = REFUND | {"idempotency_key": "k"}
    with open_gate(tmp_path) as gate:
        gate.handle("proposals", message(1, keyed | {"amount": 900}), NOW)
        assert end_of(gate.tick(NOW + 90_000))["reason"] == "expired"
        assert end_of(gate.handle("proposals", message(2, keyed), NOW + 90_000))["route"] == "answer"


@pytest.mark.parametrize(
    ("resource", "remedy"),
    [("cart/1/", "closing"), ("./cart/1", "./"), ("cart/a%20b", "decoded"), ("cart/a b", "extra_characters")],
)
def test_a_resource_that_is_not_canonical_is_told_a_remedy_that_works(desk, resource, remedy):
    decision = desk.credit(5, resource).one("declined")
    assert decision["reason"] == "not_canonical"
    assert remedy in decision["detail"]
