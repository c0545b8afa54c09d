import base64
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gate.messages import limits
from gate.messages.decode import decode
from gate.messages.inputs import MODELS

TRACEPARENT = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def proposal(extra=b""):
    return b'{"id":"p","agent":"bot","family":"chat","text":"Hello."' + extra + b"}"


BAD = {
    "null value": (None, "no value"),
    "not JSON": (b"hello", "JSON"),
    "not an object": (b"[1]", "object"),
    "not UTF-8": (proposal(b',"model":"\xe9"'), "UTF-8"),
    "100,000 brackets": (b"[" * 100_000, "nested"),
    "deep metadata": (proposal(b',"metadata":' + b'{"a":' * 40 + b"1" + b"}" * 40), "nested"),
    "5,000 digits": (proposal(b',"thread":' + b"9" * 5_000), "range"),
    "lone surrogate": (proposal(b',"model":"\\ud800"'), "model: holds a lone surrogate"),
    "too large": (proposal(b',"metadata":{"a":"' + b"x" * limits.MESSAGE_BYTES + b'"}'), "the limit is"),
    "too many claims": (proposal(b',"claims":[' + b",".join([b'{"text":"a"}'] * 201) + b"]"), "at most 200"),
    "key twice": (proposal(b',"text":"Again."'), "text: given twice"),
    "key twice, colons evened out": (proposal(b',"model":"a","model":"\\u003a"'), "model: given twice"),
    "misspelt field": (proposal(b',"confidnce":0.5'), "did you mean 'confidence'"),
    "a result in OpenAI's form": (
        proposal(b',"conversation":[{"role":"tool","tool_call_id":"c"}]'),
        "is OpenAI's form; here a tool's turn has call_id",
    ),
    "misspelt nested field": (
        proposal(b',"action":{"name":"a","ammount":1}'),
        "action.ammount: unknown field; did",
    ),
    "no content": (b'{"id":"p","agent":"bot","text":" "}', "needs one of"),
    "boolean id": (b'{"id":true,"agent":"bot","text":"a"}', "id:"),
    "control character in a name": (proposal(b',"model":"a\\u001fb"'), "control character"),
    "same claim id": (proposal(b',"claims":[{"id":2,"text":"a"},{"text":"b"}]'), "same id"),
    "unknown level": (proposal(b',"consequence":"hgih"'), "did you mean 'high'"),
    "deadline without a zone": (proposal(b',"deadline":"2027-01-15T08:00:30"'), "time zone"),
    "deadline in milliseconds": (proposal(b',"deadline":1800000000000'), "not milliseconds"),
    "arguments not JSON": (proposal(b',"action":{"name":"a","arguments":"{x"}'), "not JSON"),
    "amounts disagree": (
        proposal(b',"action":{"name":"a","amount":1,"arguments":{"Amount":9}}'),
        "must agree",
    ),
    **{
        f"confidence {text}": (proposal(b',"confidence":' + text.encode()), "confidence: ")
        for text in ("NaN", "1e999", "true", "85", '"high"', "-0.1", '"120%"', '"nan"', "[0.5]")
    },
}


@pytest.mark.parametrize(("value", "cause"), BAD.values(), ids=BAD)
def test_bad_input_is_a_dead_letter_that_names_the_cause_and_the_next_record_is_decided(desk, value, cause):
    out = desk.raw("proposals", value)
    assert cause in out.error
    assert base64.b64decode(out.one("dead-letter").get("value_base64", "")) == (value or b"")
    assert desk.raw("proposals", proposal(b',"confidence":0.99')).one("answer")


def test_an_unknown_topic_is_a_dead_letter(desk):
    assert "did you mean 'proposals'" in desk.raw("proposal", proposal()).error


@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf", b"\x00\x00\x00\x01\x7b"], ids=["mark", "registry"])
def test_json_behind_a_known_prefix_is_read(desk, prefix):
    assert desk.raw("proposals", prefix + proposal(b',"confidence":0.99')).one("answer")


@pytest.mark.parametrize(
    ("scale", "stated"),
    [
        ({}, "0.82"),
        ({}, "82%"),
        ({}, " 82 % "),
        ({"max": 100}, 82),
        ({"max": 10}, "82%"),
        ({"words": {"High": 0.82}}, "HIGH"),
    ],
)
def test_confidence_is_read_under_the_agents_scale(open_desk, scale, stated):
    desk = open_desk(agents={"bot": {"confidence_scale": scale}})
    assert desk.propose(confidence=stated).receipt["claims"][0]["signals"]["confidence"] == pytest.approx(
        0.82
    )


def test_null_means_absent_also_when_content_is_compared(desk):
    assert desk.raw("proposals", proposal(b',"model":null,"claims":null')).decision
    assert desk.raw("proposals", proposal()) == []


def test_no_digit_of_a_number_is_lost_on_the_way_out(desk):
    numbers = b'"metadata":{"a":0.12345678901234567890123,"b":123456789012345678901234567890}'
    action = b'"action":{"amount":100.000000000000000001,"name":"credit","resource":"cart/1"}'
    [decision, _] = desk.gate.handle("proposals", proposal(b"," + numbers + b"," + action), desk.now)
    assert decision.topic == "human"
    assert numbers in decision.value and action in decision.value


def test_a_tool_calls_arguments_string_is_emitted_as_it_was_read(desk):
    action = {"name": "credit", "resource": "cart/1", "amount": 5, "arguments": '{"amount": 5}'}
    assert desk.propose(action=action).one("answer")["proposal"]["action"]["arguments"] == {"amount": 5}


@pytest.mark.parametrize(("header", "carried"), [(TRACEPARENT, True), (b"00-junk", False), (None, False)])
def test_a_sound_traceparent_follows_the_case_and_a_malformed_one_is_ignored(desk, header, carried):
    value = proposal(b',"action":{"name":"unlisted"}')
    records = desk.gate.handle("proposals", value, desk.now, [("traceparent", header)])
    records += desk.gate.tick(desk.now + 3_600)
    records = [it for it in records if it.topic != "alerts"]
    assert [it.topic for it in records] == ["human", "receipts", "declined", "receipts"]
    assert all(dict(it.headers) == ({"traceparent": header} if carried else {}) for it in records)


FIELDS = sorted(
    {name for model in MODELS.values() for name in model.model_fields} | {"name", "amount", "date"}
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(sorted(MODELS)), st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=3), st.binary()
)
def test_whatever_arrives_decodes_to_a_message_or_an_error(topic, fields, noise):
    value = json.dumps({"id": 1, "agent": "bot", "text": "a", **fields}).encode()
    for candidate in (value, value[: len(value) // 2] + noise):
        inbound = decode(topic, candidate)
        assert (inbound.message is None) != (inbound.error is None)


def test_other_words_for_contradiction_and_numeric_samples_are_read():
    evidence = b',"evidence":[{"stance":"refutes"},{"stance":"supports"}],"samples":[42,"42",4.5]'
    message = decode("proposals", proposal(evidence)).message
    assert [it.stance for it in message.evidence] == ["contradicts", "supports"]
    assert message.samples == ["42", "42", "4.5"]
