"""Searching a conversation for a few values gives what cutting all of it into tokens would."""

import json
import random
import re

import pytest

from gate.messages.content import Action, Turn
from gate.monitors import provenance, thread
from gate.monitors.text.tokens import TokenSearch, folded, tokens_in

PIECES = [
    *(
        "K7",
        "a",
        "ab",
        "If",
        "if",
        "iF",
        "Cancel",
        "cancels",
        "x_1",
        "_",
        "0",
        "1",
        "12",
        "200",
        "1,200",
        "50",
    ),
    *(
        "2027-03-04",
        "T10:00",
        "1e2",
        "é",
        "e\u0301",
        "İ",
        "ß",
        "予約",
        "\uff21",
        "\u0663",
        "\u200b",
        "\u2019",
    ),
    *'   \n"\\,.-@+:/#$',
    "\\n",
]


def text(draw, most=12):
    return "".join(draw.choices(PIECES, k=draw.randrange(most)))


def value(draw, depth=2):
    kind = draw.randrange(7 if depth else 5)
    if kind < 2:
        return draw.choice([None, True, False, 0, -12, 1200, 1.5, 1e22, 100.0, "K7", " Ab ", "a, b", ": 12"])
    if kind < 5:
        return text(draw, 4)
    items = [value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return items if kind == 5 else {text(draw, 3): it for it in items}


@pytest.mark.parametrize("seed", range(4))
def test_a_token_is_found_in_the_first_text_that_has_it(seed):
    draw, found = random.Random(seed), 0
    for _ in range(150):
        texts = [folded(text(draw)) for _ in range(3)]
        tokens = [tokens_in(it) for it in texts]
        asked = sorted(tokens_in(folded(text(draw))).union(*tokens))
        asked += [it[draw.randrange(len(it)) :][: draw.randrange(6)] for it in texts if it]
        kept = TokenSearch(texts)  # it soon gives up searching
        joined = TokenSearch(texts[1:], TokenSearch(texts[:1]))
        for token in asked:
            first = next((at for at, it in enumerate(tokens) if token in it), None)
            assert TokenSearch(texts).first_with(token) == kept.first_with(token) == first, (token, texts)
            assert joined.first_with(token) == first, (token, texts)
            found += first is not None
    assert found > 1_000


@pytest.mark.parametrize("seed", range(4))
def test_a_field_is_found_in_the_first_result_that_has_it(seed):
    draw, found = random.Random(seed), 0
    for _ in range(150):
        results = [json.dumps(value(draw), ensure_ascii=draw.random() < 0.3) for _ in range(2)]
        results += [draw.choice(['{"a": "K7", "a": 1}', "[1E2, 1.50, -0]", '["K7"', text(draw)])]
        turns = [Turn(role="tool", content=it) for it in results]
        fields = [set(map(provenance._folded, provenance.fields_in(it))) for it in results]
        for asked in sorted({"k7", "none", "true", "12", ", ", ": ", folded(text(draw, 3))}.union(*fields)):
            first = next((at for at, it in enumerate(fields) if asked in it), None)
            assert provenance._Sources(turns)._first_with_field(asked) == first, (asked, results)
            found += first is not None
    assert found > 300


def test_the_users_words_are_those_of_the_plain_reading():
    draw, seen = random.Random(0), set()
    for _ in range(600):
        requests = [text(draw), text(draw)]
        words = {it.lower() for it in re.findall("[A-Z]?[a-z]+|[A-Z]+", " ".join(requests))}
        turns = [Turn(role="user", content=it) for it in requests]
        signals = thread._signals(Action(name="cancel_order"), turns)
        expected = "if" in words, bool(words) and "cance" not in {it[:5] for it in words}
        assert ("conditional_request" in signals, "tool_unnamed" in signals) == expected, requests
        seen.add(expected)
    assert len(seen) == 4
