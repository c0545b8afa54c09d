import codecs
import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.messages.decode import decode
from gate.messages.jsontext import read_trusted
from gate.policy.document import read_document
from gate.policy.load import PolicyError, parse_policy, policy_from

TEXT = """\
version: 1
consequences: {low: 1, high: 20}
routes:
  human: {cost: 1.5}
agents:
  bot:
actions:
  refund: {irreversible: false}
grants:
  - id: small
    agent: bot
    action: refund
    max_amount: 100
    expires: 2030-01-01T00:00:00Z
"""
FIELDS = read_trusted(parse_policy(TEXT.encode()).source)
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def error_of(text):
    with pytest.raises(PolicyError) as caught:
        parse_policy(text if isinstance(text, bytes) else text.encode(), "p.yaml")
    return str(caught.value)


@pytest.mark.parametrize(
    ("written", "line", "words"),
    [
        ("max_ammount: 100", 13, "(rule small): unknown field; did you mean 'max_amount'?"),
        ("max_amount: 1\n    max_amount: 2", 14, "(rule small): is given twice, first on line 13"),
        ("max_amount: .nan", 13, "(rule small): is NaN"),
        ("max_amount: NaN", 13, "'NaN' is text"),
        ("max_amount: 1e999", 13, "too large"),
        ("max_amount: " + "9" * 5000, 13, "too large"),
        ("max_amount: 010", 13, "'010' is text: write a plain decimal"),
        ("max_amount: 1:30", 13, "'1:30' is text"),
        ("max_amount: 0x10", 13, "'0x10' is text"),
        ("max_amount: 1,000", 13, "'1,000' is text"),
        ("max_amount: -1", 13, "not negative"),
        ("max_amount:", 10, "(rule small): max_amount has no value"),
        ("require_idempotency_key: no", 13, "write true or false"),
        ("purpose: 7", 13, "purpose"),
        ("purpose: []", 13, "at least 1"),
        ("resource: *", 13, "in quotes"),
        ("resource: *.pdf", 13, "in quotes"),
        ("resource: \u201corder/*\u201d", 13, "curly quote"),
        ("resource: order/\u200b*", 13, "U+200B"),
        ("resource: order/", 13, "write order/**"),
        ("resource: a/../b", 13, "ends in a dot"),
        ("resource: a/**b", 13, "** must stand alone"),
        ("resource: !!python/name:os.getcwd", 13, "tags are not read"),
        ("starts: 2031-01-01", 10, "expires must be later"),
        ("starts: 2027-01-01 08:00:00", 13, "no time zone"),
        ("budget: {per: 1d}", 13, "needs amount, count or both"),
        ("budget:\n      per: 1d\n      amuont: 5", 15, "did you mean 'amount'?"),
        ("when: {argument: a}", 13, "needs a test"),
        ("when: {argument: a..b, max: 1}", 13, "must be a path"),
        ("when: {argument: a, min: 2, max: 1}", 13, "no number lies within"),
        ("when: {argument: a, max: 1, equals: null}", 10, "equals has no value"),
        ('"\\e[2J": 1', 13, "\\x1b[2J"),
    ],
)
def test_an_error_names_file_line_and_remedy(written, line, words):
    error = error_of(TEXT.replace("max_amount: 100", written))
    assert error.startswith(f"p.yaml:{line}: ")
    assert words in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "p.yaml: is empty"),
        ("# nothing\n", "is empty"),
        ("[1]", "is not a policy"),
        (TEXT.replace("    agent", "\tagent"), ":11: has a tab"),
        (TEXT.replace("  bot", "\xa0\xa0bot"), "U+00A0"),
        (TEXT + "---\nversion: 1", ":15: a second document"),
        (TEXT.replace("version: ", "version:\xa0"), ":1: holds a no-break space"),
        (f"```yaml\n{TEXT}```", ":1: is a Markdown fence"),
        ('{\n// note\n"version": 1}', ":2: is a comment"),
        (TEXT + "max_rounds: 2.0", "without a decimal point"),
        (TEXT + "grants: []", ":15: grants: is given twice"),
        (TEXT + "reviewers:", ":15: reviewers: has no value"),
        (TEXT + "denials: [{id: small}]", "(rule small): an earlier rule has this id"),
        (TEXT + "reviewers: {a: {keys: abc}}", "gate keys new"),
        (TEXT + "\x00", ":15: holds the control character U+0000"),
        (TEXT + "a: &a [*a]", "has no anchor"),
        (TEXT + "a: " + "[" * 100_000, "nest"),
        (TEXT + "#" * 3_000_000, "has more than"),
        (TEXT + "audit_seed: " + "s" * 800_000, "the limit is 750,000"),
        (TEXT.encode() + "# café".encode("cp1252"), ":15: is not valid Unicode"),
        (json.dumps(FIELDS, indent=1).replace('"version": 1', '"version": 1, "version": 1'), "given twice"),
        (json.dumps(FIELDS, indent="\t").replace("max_amount", "max"), ":20: grants[0].max (rule small)"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_a_bad_file_is_refused_with_its_cause(text, words):
    assert words in error_of(text)


def test_aliases_cannot_multiply_size_or_depth():
    wide = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
    deep = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
    assert "aliases expand" in error_of(wide)
    assert "nested more than" in error_of(deep)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        *(TEXT.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(TEXT.replace("\n", end).encode() for end in ("\r\n", "\r", " \t\n")),
        f"---\n{TEXT}---\n".encode(),
        TEXT.replace("agent: bot", "<<: {agent: bot, max_amount: 5}").encode(),
        json.dumps(FIELDS, indent="\t").encode("utf-16"),
    ],
    ids=lambda data: repr(data[:14]),
)
def test_one_policy_has_one_digest_however_it_is_saved(data):
    assert parse_policy(data).digest == parse_policy(TEXT.encode()).digest


def test_only_what_json_has_is_typed():
    text = "[no, ON, 010, 1:30, 2030-01-01, 1e3, 1_000, +5, .5, 5., True, ~, '5', !!str 5, {007: a, no: b}]"
    expected = ["no", "ON", "010", "1:30", "2030-01-01", 1000, 1000, 5, 0.5, 5, True, None, "5", "5"]
    assert read_document(text.encode(), "p").value == [*expected, {"007": "a", "no": "b"}]


def test_nan_in_fields_does_not_turn_into_no_limit():
    with pytest.raises(PolicyError, match="max_spend: is NaN"):
        policy_from(FIELDS | {"max_spend": float("nan")})


@seeded
@given(st.integers(0, 10**38 - 1), st.integers(0, 38))
def test_an_amount_survives_yaml_and_the_control_topic_exactly(digits, places):
    amount = Decimal(f"{digits}e-{places}")
    edition = parse_policy(TEXT.replace("100", f"{amount:f}").encode())
    sent = b'{"id":1,"operator":"o","command":"set_policy","policy":%s}' % edition.source
    received = policy_from(decode("control", sent).message.policy)
    assert received == edition == parse_policy(edition.source)
    assert received.policy.grants[0].max_amount == amount


@seeded
@given(st.text(min_size=1, max_size=20))
def test_quoted_text_is_read_as_written(seed):
    for text in (json.dumps({"a": seed}), yaml.safe_dump({"a": seed}, default_style='"')):
        assert read_document(text.encode(), "p").value == {"a": seed}


@seeded
@given(st.integers(0, len(TEXT)), st.integers(0, 8), st.text("{}[]:,&*!|>'\"#-? \n\t<%a1\\", max_size=5))
def test_a_damaged_file_loads_or_gives_a_policy_error(at, cut, inserted):
    try:
        edition = parse_policy((TEXT[:at] + inserted + TEXT[at + cut :]).encode(), "p.yaml")
    except PolicyError as error:
        assert all(line.startswith("p.yaml") for line in str(error).splitlines())
    else:
        assert parse_policy(edition.source) == edition
