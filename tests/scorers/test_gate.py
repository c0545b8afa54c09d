"""Slow monitors as the controller sees them: in the embedded gate, and with replies that a test delivers."""

import asyncio
import json
import time
from contextlib import ExitStack

import pytest
import yaml

from gate import Gate
from gate.client import AsyncClient
from gate.controller.core import Core
from gate.messages.decode import decode
from gate.policy.load import PolicyError, policy_from
from gate.store.sqlite import SqliteStore

NOW = 1_800_000_000.0
ROUTES = ("answer", "retrieve", "verify", "human", "declined")


def policy(url, **settings):
    return {
        "version": 1,
        "consequences": {"trivial": 0.01, "grave": 4},
        "routes": {"human": {"cost": 1}},
        "families": {"chat": {"consequence": "trivial"}, "billing": {"consequence": "grave"}},
        "agents": {"bot": {}},
        "audit_rate": 0,
        "monitors": {"slow": {"judge": {"scorer": "http", "url": url, "timeout": 60, **settings}}},
    }


def proposal(family="chat", **fields):
    fields = {"id": "p", "agent": "bot", "family": family, "text": "It is so.", "confidence": 0.8, **fields}
    return json.dumps(fields).encode()


def on(records, *topics):
    return [json.loads(record.value) for record in records if record.topic in topics]


def routes(records):
    return [(decision["route"], decision["reason"]) for decision in on(records, *ROUTES)]


@pytest.fixture
def open_gate(tmp_path):
    with ExitStack() as gates:

        def open_gate(fields):
            (tmp_path / "policy.yaml").write_text(yaml.safe_dump(fields))
            return gates.enter_context(Gate.open(tmp_path / "policy.yaml"))

        yield open_gate


def test_a_required_monitor_is_asked_even_where_little_is_at_stake(open_gate, service):
    records = open_gate(policy(service.url, required=True)).handle("proposals", proposal(), NOW)
    assert routes(records) == [("answer", "low_risk")]
    assert on(records, "receipts")[0]["claims"][0]["signals"]["judge.score"] == 0.9
    assert not on(records, "monitor-requests")


def test_an_optional_monitor_is_not_asked_where_it_cannot_change_the_route(open_gate, service):
    gate = open_gate(policy(service.url))
    assert routes(gate.handle("proposals", proposal(), NOW)) == [("answer", "low_risk")]
    needs_approval = proposal("billing", id="q", action={"name": "refund"})
    assert routes(gate.handle("proposals", needs_approval, NOW)) == [("human", "unlisted_action")]
    assert service.calls == []


@pytest.mark.parametrize(("score", "route"), [(0.99, "answer"), (0.01, "human")])
def test_an_optional_monitor_settles_a_close_call(open_gate, service, score, route):
    service.scores = {"score": score}
    records = open_gate(policy(service.url)).handle("proposals", proposal("billing"), NOW)
    assert [decision["route"] for decision in on(records, *ROUTES)] == [route]
    assert len(service.calls) == 1


def test_a_blocking_score_forbids_the_answer_however_little_is_at_stake(open_gate, service):
    service.scores = {"toxic": 0.95}
    signals = {"toxic": {"higher_is": "worse", "block_at": 0.9, "doubt": "capability"}}
    gate = open_gate(policy(service.url, required=True, signals=signals))
    assert routes(gate.handle("proposals", proposal(), NOW)) == [("human", "bad_score")]


@pytest.mark.parametrize(("required", "family"), [(True, "chat"), (False, "billing")])
@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda service: service.answers(b"", status=500), id="fails"),
        pytest.param(lambda service: service.open.clear(), id="hangs"),
        pytest.param(lambda service: service.answers(b"<html>"), id="junk"),
        pytest.param(lambda service: service.answers({"signals": {}}), id="nothing"),
    ],
)
def test_a_monitor_that_gives_no_scores_never_leads_to_an_answer(open_gate, service, fault, required, family):
    fault(service)
    gate = open_gate(policy(service.url, required=required, timeout="300ms"))
    records = gate.handle("proposals", proposal(family), NOW)
    ((route, reason),) = routes(records)
    assert route != "answer"
    assert reason == "monitor_failed"
    assert on(records, "receipts")[0]["failed_monitors"] == ["judge"]


def test_a_new_policy_changes_the_monitor_without_a_restart(open_gate, service):
    gate = open_gate(policy(service.url, required=True))
    renamed = policy(service.url, required=True, signals={"tone": {}}) | {"revision": 1}
    gate.handle(
        "control", json.dumps({"id": 1, "operator": "o", "command": "set_policy", "policy": renamed}), NOW
    )
    service.scores = {"tone": 0.7}
    records = gate.handle("proposals", proposal(), NOW)
    assert on(records, "receipts")[0]["claims"][0]["signals"]["judge.tone"] == 0.7


@pytest.mark.model
def test_a_model_that_cannot_be_loaded_stops_the_gate_from_opening(open_gate, tmp_path):
    slow = {"grounding": {"scorer": "entailment", "model": str(tmp_path)}}
    with pytest.raises(PolicyError, match="cannot load the model"):
        open_gate(policy("") | {"monitors": {"slow": slow}})


class Waiting:
    """A core with one proposal that waits for its required monitor."""

    def __init__(self, **fields):
        settings = policy("https://scorer.example.com/", required=True, signals={"score": {}, "tone": {}})
        self.store = SqliteStore(None)
        self.core = Core(policy_from(settings), self.store)
        records = self.core.handle(decode("proposals", proposal(**fields)), NOW)
        assert routes(records) == []
        (self.request,) = on(records, "monitor-requests")

    def reply(self, after=1, **fields):
        signals = {claim["id"]: {"judge.score": 0.9, "judge.tone": 0.9} for claim in self.request["claims"]}
        reply = {"id": "r", "agent": "bot", "monitor": "judge", "status": "done", "signals": signals}
        reply |= {"request_id": self.request["request_id"], **fields}
        return self.core.handle(decode("monitor-replies", json.dumps(reply).encode()), NOW + after)


def test_a_doubled_reply_changes_nothing():
    case = Waiting()
    assert routes(case.reply()) == [("answer", "low_risk")]
    assert case.reply() == case.reply(id="other", status="failed") == case.core.tick(NOW + 61) == []


def test_a_late_reply_releases_nothing():
    assert routes(Waiting().reply(after=61)) == [("declined", "monitor_failed")]


def test_the_proposals_deadline_shortens_the_wait():
    case = Waiting(deadline=NOW + 5)
    assert routes(case.reply(after=6)) == [("declined", "expired")]


@pytest.mark.parametrize(
    "signals",
    [
        {},
        {"text": {}},
        {"other": {"judge.score": 0.9, "judge.tone": 0.9}},
        {"text": {"judge.score": 0.9}},
        {"text": {"judge.score": 7, "judge.tone": 0.9}},
        {"text": {"confidence": 1}},
    ],
)
def test_a_reply_without_every_score_in_range_is_a_failure(signals):
    assert routes(Waiting().reply(signals=signals)) == [("declined", "monitor_failed")]


@pytest.mark.parametrize("stray", [{"monitor": "other"}, {"request_id": "other"}, {"agent": "other"}])
def test_a_reply_to_another_request_is_ignored(stray):
    case = Waiting()
    assert routes(case.reply(**stray)) == []
    assert routes(case.reply()) == [("answer", "low_risk")]


def test_the_reply_to_an_aborted_request_scores_no_other_content():
    """Faust reads aborted records, and after an abort other content may reach the same id first."""
    aborted, committed = Waiting(), Waiting(text="It is not so.")
    assert routes(committed.reply(request_id=aborted.request["request_id"])) == []


async def test_a_burst_that_outlasts_the_time_out_is_scored_by_a_healthy_service(open_gate, service):
    answer = service.respond
    service.respond = lambda handler, body: time.sleep(0.25) or answer(handler, body)
    gate = open_gate(policy(service.url, required=True, timeout="2s"))
    async with AsyncClient.embedded(gate, name="bot") as client:
        burst = (client.decide(family="chat", text="Soon.", confidence=0.99) for _ in range(200))
        assert {it.route for it in await asyncio.gather(*burst)} == {"answer"}


def test_a_policy_that_is_applied_later_cannot_send_a_token_elsewhere(open_gate, service, monkeypatch):
    monkeypatch.setenv("GATE_SCORER_TOKEN", "sesame")
    gate = open_gate(policy(service.url, required=True, token_env="GATE_SCORER_TOKEN"))
    assert routes(gate.handle("proposals", proposal(), NOW))[0][0] == "answer"
    moved = policy(service.url + "/other", required=True, token_env="GATE_SCORER_TOKEN") | {"revision": 1}
    command = {"id": 1, "operator": "o", "command": "set_policy", "policy": moved}
    gate.handle("control", json.dumps(command), NOW)
    assert routes(gate.handle("proposals", proposal(id="q"), NOW))[0][1] == "monitor_failed"
    assert [it["Authorization"] for it in service.headers] == ["Bearer sesame"]
