import base64
import json
import tarfile

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jsonschema import Draft7Validator

from gate.authority.signatures import public_key_of, sign
from gate.embedded import Internals
from tests.support.kafka import ROOT
from tests.support.needs import fetched

DATA = {"agent": "bot", "family": "chat", "text": "We open at nine.", "confidence": 0.99}
ATTRIBUTES = {"specversion": "1.0", "id": "e-1", "source": "/shop", "type": "shop.proposal"}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def binary(data=DATA, **changes):
    attributes = {name: it for name, it in (ATTRIBUTES | changes).items() if it is not None}
    names = {name: "content-type" if name == "datacontenttype" else f"ce_{name}" for name in attributes}
    value = data if isinstance(data, bytes) else json.dumps(data).encode()
    return value, [(names[name], it.encode()) for name, it in attributes.items()]


def structured(data=DATA, **changes):
    headers = [("content-type", b"application/cloudevents+json; charset=UTF-8")]
    return json.dumps(ATTRIBUTES | {"data": data} | changes).encode(), headers


def in_base64(data=DATA, **changes):
    return structured(None, data_base64=base64.b64encode(json.dumps(data).encode()).decode(), **changes)


def without_headers(data=DATA, **changes):
    return structured(data, **changes)[0], []


@pytest.mark.parametrize("mode", [binary, structured, in_base64, without_headers])
def test_an_event_is_the_same_message_as_its_data(desk, mode):
    value, headers = mode(DATA | {"thread": None}, traceparent=TRACE, shopregion="north")
    records = desk.gate.handle("proposals", value, desk.now, headers)
    assert json.loads(records[0].value)["proposal"] == DATA | {"id": "e-1"}
    assert {tuple(it.headers) for it in records} == {(("traceparent", TRACE.encode()),)}
    assert desk.send("proposals", id="e-1", **DATA) == []
    assert desk.raw("proposals", *mode(DATA | {"id": "own"})).decision["proposal_id"] == "own"


@pytest.mark.parametrize("mode", [binary, structured])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"specversion": "0.3"}, "reads 1.0"),
        ({"source": None}, "source is required"),
        ({"datacontenttype": "application/avro"}, "reads application/json"),
        ({"data": ["x"]}, "must be a JSON object"),
        ({"data": DATA | {"txet": "x"}}, "did you mean 'text'"),
    ],
)
def test_a_bad_event_is_a_dead_letter_that_says_why(desk, mode, changes, cause):
    assert cause in desk.raw("proposals", *mode(**changes)).error


def test_batches_two_payloads_and_avro_are_refused(desk):
    batch = [("content-type", b"application/cloudevents-batch+json")]
    assert "one event a record" in desk.raw("proposals", b"[]", batch).error
    assert "exactly one of" in desk.raw("proposals", *structured(data_base64="e30=")).error
    assert "not JSON in base64" in desk.raw("proposals", *structured(None, data_base64=7)).error
    assert "not Avro" in desk.raw("proposals", b"\0\0\0\0\x07\x06p-1").error


def test_no_unsigned_header_can_make_a_signed_message_new(open_desk):
    key = Ed25519PrivateKey.generate()
    desk = open_desk(agents={"bot": {"keys": [public_key_of(key)]}})

    def send(value, headers):
        return desk.raw("proposals", value, [*headers, sign(key, "proposals", value)])

    data = DATA | {"sent_at": desk.now}
    assert "a signature covers no header" in send(*binary(data)).error
    assert send(*binary(data | {"id": 1})).decision["proposal_id"] == 1
    assert send(*binary(data | {"id": 1}, id="e-2")) == []
    assert send(*structured(data)).decision["proposal_id"] == "e-1"
    replay = structured(data, id="e-3")[0], [sign(key, "proposals", structured(data)[0])]
    assert "signature" in desk.raw("proposals", *replay).error


def test_the_conformance_samples_are_valid_events_whose_data_alone_is_refused(desk, shared_data):
    files = sorted((shared_data / "cloudevents-conformance").glob("*.yaml"))
    samples = [it for file in files for it in yaml.load_all(file.read_text(), yaml.BaseLoader)]
    assert len(samples) == 8
    for sample in samples:
        attributes = sample["ContextAttributes"] | sample["ContextAttributes"].get("Extensions", {})
        attributes.pop("Extensions", None)
        is_json = "json" in attributes.get("datacontenttype", "json")
        data = json.loads(sample["Data"]) if is_json else sample["Data"]
        cause = (
            "agent: is required" if type(data) is dict else "a JSON object" if is_json else "application/json"
        )
        assert cause in desk.raw("proposals", *binary(sample["Data"].encode(), **attributes)).error
        assert cause in desk.raw("proposals", *structured(data, **attributes)).error
        for mode in (binary, structured) if is_json else ():
            fresh = attributes | {"id": f"{attributes['id']}/{len(desk.log)}"}
            assert desk.raw("proposals", *mode(**fresh)).decision["proposal_id"] == fresh["id"]


def test_traceparent_is_on_every_record_about_a_proposal(open_desk):
    desk, records = open_desk(audit_rate=1), []
    Internals(desk.gate).watch(records.extend)

    def propose(id, **fields):
        value = json.dumps(DATA | {"id": id, **fields})
        return desk.raw("proposals", value, [("traceparent", TRACE.encode())])

    review = propose(1, action={"name": "credit", "resource": "cart/1", "amount": 500}).decision
    desk.result(desk.result(desk.review(review).decision, "unknown").decision)
    desk.outcome(1, True)
    propose(2, family="orders", confidence=0.7)
    propose(3, confidence=82)
    desk.wait(7200)
    topics = {"human", "answer", "verify", "retrieve", "declined", "audit", "receipts", "dead-letter"}
    assert {it.topic for it in records} - {"alerts"} == topics
    assert {tuple(it.headers) for it in records if it.topic != "alerts"} == {
        (("traceparent", TRACE.encode()),)
    }


@pytest.fixture(scope="module")
def document():
    return json.loads((ROOT / "topics/asyncapi.json").read_text())


def test_the_asyncapi_document_meets_the_official_schema(document):
    folder = fetched("asyncapi-specs-6.11.1", "npm", "pack", "@asyncapi/specs@6.11.1")
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        official = Draft7Validator(json.load(package.extractfile("package/schemas/3.0.0-without-$id.json")))
    official.validate(document)
    assert not official.is_valid({**document, "components": {"schemas": {"Wrong": {"type": "text"}}}})


def test_the_asyncapi_payloads_describe_real_messages(document, desk):
    def payload(topic):
        return Draft7Validator(document | document["channels"][topic]["messages"]["message"]["payload"])

    desk.propose(family="orders", confidence=0.7)
    desk.review(desk.credit(500).decision)
    desk.propose(txet="x")
    for topic, value in desk.log:
        payload(topic).validate(value)
        assert not payload(topic).is_valid(value | {"format": "one"})
    assert payload("proposals").is_valid(DATA | {"id": 1})
    assert not payload("proposals").is_valid(DATA)
