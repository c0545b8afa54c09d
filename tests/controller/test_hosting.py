"""What only a host of the core can see: the wall clock, and slow monitors' requests."""

import json

import pytest

from gate.controller.core import Core
from gate.messages.decode import decode
from gate.policy.load import policy_from
from gate.store.sqlite import SqliteStore
from tests.support.desk import POLICY, START, Emitted

CREDIT = {"name": "credit", "resource": "cart/1", "amount": 5}
JUDGE = {"scorer": "http", "url": "http://127.0.0.1:9/never-called", "required": True}


@pytest.fixture
def store():
    store = SqliteStore(None)
    yield store
    store.close()


def send(core, topic, wall=None, **fields):
    records = core.handle(decode(topic, json.dumps({"id": topic, **fields}).encode()), START, wall)
    return Emitted((record.topic, json.loads(record.value)) for record in records)


def propose(core, **fields):
    return send(core, "proposals", agent="bot", family="chat", text="Fine.", confidence=0.99, **fields)


def test_a_backlog_releases_nothing_past_its_deadline(store):
    core = Core(policy_from(POLICY), store)
    assert propose(core, deadline=START + 10, wall=START + 11).decision["reason"] == "expired"


@pytest.mark.parametrize(("delay", "route"), [(9, "answer"), (11, "human")])
def test_a_backlog_releases_nothing_under_a_grant_that_has_since_expired(store, delay, route):
    core = Core(policy_from(POLICY | {"grants": [POLICY["grants"][0] | {"expires": START + 10}]}), store)
    assert propose(core, action=CREDIT, wall=START + delay).decision["route"] == route


def test_a_policy_that_changes_while_a_monitor_is_asked_governs_the_decision(store):
    def reply(request):
        link = {name: request[name] for name in ("agent", "request_id", "monitor")}
        signals = {"text": {f"{request['monitor']}.score": 0.9}}
        return send(core, "monitor-replies", status="done", signals=signals, **link)

    core = Core(policy_from(POLICY | {"monitors": {"slow": {"first": JUDGE}}}), store)
    request = propose(core).one("monitor-requests")
    stricter = {
        "monitors": {"slow": {"first": JUDGE, "second": JUDGE}},
        "families": {"chat": {}},
        "revision": 1,
    }
    send(core, "control", operator="on-call", command="set_policy", policy=POLICY | stricter).one("receipts")
    out = reply(request)
    assert out.decisions == []
    [claim] = reply(out.one("monitor-requests")).receipt["claims"]
    assert claim["stake"] == 20 and {"first.score", "second.score"} <= claim["signals"].keys()
