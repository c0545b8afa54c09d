import re
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.authority.patterns import ResourcePattern
from gate.authority.spelling import Alphabet
from gate.policy.globs import Glob
from tests.authority.table import Table, grant

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
segments = st.text("abA", min_size=1, max_size=3)
paths = st.lists(segments, min_size=1, max_size=5).map("/".join)
wild_segments = st.just("**") | st.text("ab*", min_size=1, max_size=3).filter(lambda it: "**" not in it)
patterns = st.lists(wild_segments, min_size=1, max_size=5).map("/".join)


@pytest.fixture(scope="module")
def table():
    return Table(grants=[grant(resource="order/*")], denials=[{"id": "d", "resource": "order/frozen-*"}])


@pytest.mark.parametrize(
    "resource",
    [
        "order/../admin",
        "order/..",
        "order/./frozen-1",
        "order//frozen-1",
        "//order/frozen-1",
        "order/17/",
        "order/17.",
        "order/%66rozen-1",
        "order/%2e%2e",
        "order\\frozen-1",
        "order/17;frozen-1",
        "order/17,frozen-1",
        "order/17?id=frozen-1",
        "order/*",
        "order/ frozen-1",
        "order/17\n",
        "order/17\x00",
        "order/fr\u043ezen-1",
        "order/\uff46rozen-1",
        "order/frozen\u20101",
        "order/\u200bfrozen-1",
        "order/\u202e1-nezorf",
        "order\u2215frozen-1",
        "https://order@elsewhere.example/1",
    ],
)
def test_a_resource_that_is_not_canonical_is_denied(table, resource):
    assert table.rule(resource=resource)[:2] == ("deny", "not_canonical")


@pytest.mark.parametrize(
    "resource", ["order/frozen-1", "order/FROZEN-1", "/order/frozen-1", "order/frozen-1/items/2", None]
)
def test_a_denial_is_read_widely(table, resource):
    assert table.reason(resource=resource) == "denied"


@pytest.mark.parametrize(
    "resource", ["order", "Order/17", "orders/17", "/order/17", "order/17/owner", "a/order/1"]
)
def test_a_grant_is_read_narrowly(table, resource):
    assert table.reason(resource=resource) == "no_grant"
    assert table.reason(resource="order/17") == "granted"


@pytest.mark.parametrize(
    ("pattern", "resource", "covers", "touches"),
    [
        ("*", "a/b/c", True, True),
        ("docs/**", "docs/a/b", True, True),
        ("docs/**", "docs", False, True),
        ("docs/**/*.md", "docs/a.md", True, True),
        ("docs/**/*.md", "docs/a.txt", False, False),
        ("*.env", "app/.env", False, True),
        ("*/passwd", "/passwd", False, False),
        ("/etc/*", "etc/passwd", False, True),
        ("account/1", "account/12", False, False),
        ("https://*.shop.example/**", "https://eu.shop.example/cart", True, True),
        ("https://*.shop.example/**", "https://other.example/a.shop.example/cart", False, True),
        ("https://vault.example/**", "HTTPS://Vault.example:443/keys", False, True),
        ("https://vault.example:8200/**", "https://vault.example:8200/keys", True, True),
        ("file:///srv/*", "file:///srv/a", True, True),
    ],
)
def test_the_two_readings_of_a_pattern(pattern, resource, covers, touches):
    Table(grants=[grant(resource=pattern)])
    assert Alphabet().flaw(resource) is None
    compiled = ResourcePattern(pattern)
    assert (compiled.covers(resource), compiled.touches(resource)) == (covers, touches)


def test_extra_characters_admit_a_language_and_nothing_else():
    table = Table(
        actions={"refund": {"extra_characters": " äöü\u0308ぁ-ん"}}, grants=[grant(resource="docs/*")]
    )
    for resource in ("docs/Jahres übersicht.pdf", "docs/ひらがな"):
        assert table.reason(resource=resource) == "granted"
    for resource in ("docs/u\u0308ber", "docs/ a", "docs/a ", "docs/.. ", "docs/\u0430"):
        assert table.reason(resource=resource) == "not_canonical"


def test_patterns_that_would_stall_a_regular_expression_are_matched():
    assert not ResourcePattern("*a" * 200 + "*b*c").touches("a" * 998 + "c")
    assert not ResourcePattern("**/a/" * 100 + "**/b/**/c").covers("a/" * 499 + "c")


@seeded
@given(st.text("ab*", max_size=8), st.text("ab", max_size=10))
def test_a_glob_agrees_with_fnmatch(pattern, text):
    assert Glob(pattern).matches(text) == fnmatchcase(text, pattern)


@seeded
@given(patterns, paths)
def test_the_narrow_reading_agrees_with_a_regular_expression(pattern, path):
    parts = ["(?:[^/]+/)*" if it == "**" else it.replace("*", "[^/]*") + "/" for it in pattern.split("/")]
    expression = "".join(parts) + ("[^/]+/" if pattern.endswith("**") else "")
    expected = pattern == "*" or re.fullmatch(expression, path + "/") is not None
    assert ResourcePattern(pattern).covers(path) == expected


@seeded
@given(patterns, st.data())
def test_a_denial_covers_every_respelling_of_what_its_pattern_names(pattern, data):
    path = re.sub(r"\*\*|\*", lambda star: data.draw(paths if star[0] == "**" else segments), pattern)
    compiled = ResourcePattern(pattern)
    assert compiled.covers(path)
    assert all(map(compiled.touches, (path, path.swapcase(), "/" + path, f"{path}/{data.draw(paths)}")))


@pytest.mark.parametrize(
    "to", ["a@else.org,b@example.org", "a@else.org b@example.org", "a@else.org@example.org"]
)
def test_a_star_in_an_address_covers_one_address(to):
    when = {"argument": "to", "like": "*@example.org"}
    table = Table(actions={"refund": {"extra_characters": " ,"}}, grants=[grant(when=when)])
    assert [table.reason(arguments={"to": it}) for it in ("b@example.org", to)] == ["granted", "no_grant"]
