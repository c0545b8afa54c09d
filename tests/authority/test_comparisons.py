"""Arguments against facts, and times. Each answer is true, false or unknown."""

from datetime import UTC, datetime

import pytest

from gate.authority.conditions import Check
from gate.authority.spelling import Alphabet
from gate.policy.conditions import Condition

NOW = datetime(2027, 1, 15, 12, tzinfo=UTC).timestamp()
ORDER = {"total": 0.3, "items": [{"price": 0.1}, {"price": 0.2}], "cards": {"c1": {}}, "tags": ["a", None]}
ORDER |= {"none": None, "text": "80", "ships": "2027-01-20"}


def truth(value, order=ORDER, argument="x", **tests):
    check = Check(Condition.model_validate({"argument": argument, **tests}), denies=False)
    return check.truth({"x": value}, {"order": order}, Alphabet(""), NOW)


def fact(path, **more):
    return {"fact": f"order.{path}", **more}


@pytest.mark.parametrize(
    ("value", "tests", "expected"),
    [
        (0.3, {"max": fact("total")}, True),
        (0, {"max": fact("total")}, True),
        (0.3, {"below": fact("total")}, False),
        (0.3, {"equals": fact("items[*].price", take="sum")}, True),
        (100, {"equals": fact("items", take="count", times=50)}, True),
        ("c1", {"one_of": fact("cards", take="keys")}, True),
        ("c2", {"one_of": fact("cards", take="keys")}, False),
        ("b", {"none_of": fact("tags")}, None),
        ([1, 2, 3], {"count": {"max": fact("items", take="count")}}, False),
        ([0.1, 0.2], {"argument": "x[*]", "equals": fact("items[*].price")}, True),
        ([0.1], {"argument": "x[*]", "equals": fact("items[*].price")}, False),
        *((1, {"max": fact(it)}, None) for it in ("none", "text", "absent", "cards")),
        ([], {"argument": "x[*]", "max": fact("total"), "order": None}, None),
        ("2027-01-14T12:00:00Z", {"within": "24h"}, True),
        ("2027-01-14T11:59:59Z", {"within": "24h"}, False),
        ("2027-01-15T12:00:01Z", {"within": "24h"}, None),
        ("2027-01-14T12:30:00", {"within": "24h"}, None),
        ("2027-01-14T12:30:00", {"within": "24h", "zone": "Europe/Paris"}, False),
        ("2027-01-14T12:30:00", {"within": "24h", "zone": "-05:00"}, True),
        (NOW - 60, {"within": "24h"}, True),
        (NOW * 1000, {"after": "now"}, None),
        ("01/02/2027", {"after": "now"}, None),
        ("2027-02-30", {"after": "now"}, None),
        ("2027-01-15", {"after": "now", "zone": "UTC"}, None),
        ("2027-01-18", {"after": "now + 1d"}, True),
        ("2027-01-20", {"until": fact("ships")}, True),
        ("2027-01-20", {"before": fact("ships")}, False),
    ],
)
def test_a_comparison(value, tests, expected):
    assert truth(value, **tests) is expected


@pytest.mark.parametrize(
    ("argument", "tests", "expected"),
    [
        ("amount", {"max": fact("total")}, None),
        ("amount", {"below": 100}, None),
        ("parts[*].Amount", {"max": 100}, None),
        ("value", {"max": fact("total")}, None),
        ("amount", {"min": -50, "max": fact("total")}, True),
        ("amount", {"equals": -40}, True),
        ("value", {"max": 100}, True),
    ],
)
def test_a_ceiling_alone_grants_no_negative_amount(argument, tests, expected):
    check = Check(Condition.model_validate({"argument": argument, **tests}), denies=False)
    arguments = {"amount": -40, "value": -40, "parts": [{"Amount": 1}, {"Amount": -40}]}
    assert check.truth(arguments, {"order": ORDER}, Alphabet(""), NOW) is expected
