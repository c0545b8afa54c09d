import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.authority.conditions import Check
from gate.authority.spelling import Alphabet
from gate.policy.conditions import Condition
from tests.authority.table import Table, grant

CARDS = {"argument": "x[*].id", "like": "card_*", "count": {"max": 1}}
CASES = [
    ({"equals": "EUR"}, {"x": "EUR"}, True),
    ({"equals": "EUR"}, {"x": "USD"}, False),
    ({"equals": "EUR"}, {"x": " eur"}, None),
    ({"equals": "EUR"}, {"x": "\u0415UR"}, None),
    ({"equals": "EUR"}, {"x": ["EUR"]}, None),
    ({"equals": "EUR"}, {"x": None}, None),
    ({"equals": "EUR"}, {}, None),
    ({"equals": "EUR"}, {"x": "USD", "X": "EUR"}, None),
    ({"equals": 1}, {"x": 1.0}, True),
    ({"equals": 1}, {"x": True}, None),
    ({"equals": True}, {"x": 1}, None),
    ({"equals": False}, {"x": False}, True),
    ({"equals": False}, {"x": True}, False),
    ({"one_of": ["a", 0]}, {"x": "0"}, None),
    ({"none_of": ["root"]}, {"x": "guest"}, True),
    ({"none_of": ["root"]}, {"x": "root"}, False),
    ({"none_of": ["root"]}, {"x": "Root\n"}, None),
    ({"min": -1, "below": 0.3}, {"x": -1}, True),
    ({"min": -1, "below": 0.3}, {"x": 0.3}, False),
    ({"above": 0, "max": 5}, {"x": 0}, False),
    ({"max": 5}, {"x": "3"}, None),
    ({"like": "/tmp/**"}, {"x": "/tmp/a"}, True),
    ({"like": "/tmp/**"}, {"x": "/etc/a"}, False),
    ({"like": "/tmp/**"}, {"x": "/tmp/../etc/a"}, None),
    ({"like": "*@shop.example"}, {"x": "a@else.example,b@shop.example"}, None),
    ({"unlike": "/etc/**"}, {"x": "/srv/a"}, True),
    ({"unlike": "/etc/**"}, {"x": "/ETC/a"}, None),
    ({"contains": "drop table"}, {"x": "x; drop table y"}, True),
    ({"contains": "drop table"}, {"x": "DROP\n TABLE y"}, None),
    ({"contains": "drop table"}, {"x": "select 1"}, False),
    ({"present": True}, {"x": 0}, True),
    ({"present": True}, {}, False),
    ({"present": False}, {}, True),
    ({"present": False}, {"x": ""}, False),
    ({"present": False}, {"X": 1}, None),
    ({"argument": "x.y[1]", "max": 5}, {"x": {"y": [9, 5]}}, True),
    ({"argument": "x.y[1]", "max": 5}, {"x": {"y": [5]}}, None),
    ({"argument": "x.y", "present": False}, {"x": '{"y": 1}'}, None),
    ({"argument": "x[*][*]", "max": 5}, {"x": [[1], [2, 3]]}, True),
    ({"argument": "x[*]", "max": 5}, {"x": 1}, None),
    ({"count": {"max": 2}}, {"x": [1, {}]}, True),
    ({"count": {"max": 2}}, {"x": [1, 2, 3]}, False),
    ({"count": {"max": 2}}, {"x": "ab"}, None),
    ({"count": {"max": 2}}, {}, None),
    (CARDS, {"x": [{"id": "card_1"}, {"id": "gift_1"}]}, True),
    (CARDS, {"x": [{"id": "card_1"}, {"id": "card_2"}, {}]}, False),
    (CARDS, {"x": [{"id": "card_1"}, {"id": "CARD_2"}]}, None),
    (CARDS, {"x": [{"id": "gift_1"}, {}]}, True),
]


def outcomes(condition, arguments):
    """Whether a grant with the condition holds, and whether a denial with it does."""
    when = {"argument": "x", **condition}
    granted = Table(grants=[grant(when=when)]).reason(arguments=arguments) == "granted"
    denied = Table(denials=[{"id": "d", "when": when}]).reason(arguments=arguments) == "denied"
    return granted, denied


@pytest.mark.parametrize(("condition", "arguments", "truth"), CASES)
def test_what_cannot_be_told_counts_against_the_proposal(condition, arguments, truth):
    assert outcomes(condition, arguments) == (truth is True, truth is not False)


def test_over_a_list_a_grant_needs_every_item_and_a_denial_one():
    condition = {"argument": "x[*]", "max": 5}
    assert outcomes(condition, {"x": [1, 9]}) == (False, True)
    assert outcomes(condition, {"x": [8, 9]}) == (False, False)
    assert outcomes(condition, {"x": []}) == (True, False)


def test_a_denial_needs_all_of_its_conditions():
    when = [{"argument": "a", "equals": 1}, {"argument": "b", "equals": 1}]
    table = Table(grants=[grant()], denials=[{"id": "d", "when": when}])
    assert table.reason(arguments={"a": 2}) == "granted"
    assert table.rule(arguments={"a": 1}).detail.startswith("d cannot be ruled out: arguments.b is missing")


values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 6) | st.sampled_from(["EUR", "card_1", "root", "", "é"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "y", "Y"]), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(values)
def test_leaving_an_argument_out_never_helps(value):
    for condition, _, _ in CASES:
        if "present" not in condition:
            model = Condition.model_validate({"argument": "x", **condition})
            for denies in (True, False):
                check = Check(model, denies=denies)
                assert check.truth({"x": value}, {}, Alphabet(), 0) in (True, False, None)
                assert check.truth({"z": value}, {}, Alphabet(), 0) is None
