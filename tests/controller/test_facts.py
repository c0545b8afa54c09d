import asyncio
import json
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from gate import Gate
from gate.cli.main import app
from gate.client import AsyncClient
from gate.policy.load import PolicyError
from gate.policy.slow import FACT
from gate.scorers.facts import Finder
from gate.scorers.responder import CONCURRENCY
from tests.evaluation.world import save
from tests.scorers.service import Service
from tests.support.desk import POLICY

BUSINESS = {
    "id": "business",
    "agent": "bot",
    "action": "cancel",
    "when": {"fact": "booking.cabin", "equals": "business"},
}
FLOWN = {"id": "flown", "action": "cancel", "when": {"fact": "booking.flown", "equals": True}}
FINE = {"cabin": "business", "flown": False, "passenger": "Anna Private"}


def rules(url=None, **changes):
    fact = {"actions": ["cancel"], "timeout": "2s", **({"url": url} if url else {})}
    actions = {"cancel": {"consequence": "low"}, "credit": {"consequence": "low"}}
    return {"facts": {"booking": fact}, "actions": actions, "grants": [BUSINESS], "denials": [], **changes}


def cancel(booking="K7"):
    return {"name": "cancel", "arguments": {"booking": booking}}


@pytest.fixture
def service():
    running = Service()
    running.answers(FINE)
    yield running
    running.close()


def test_a_fact_grants_and_its_receipt_replays_without_what_no_rule_reads(open_desk, service, tmp_path):
    desk = open_desk(**rules(service.url))
    out = desk.propose(action=cancel(), thread="t", subject="anna")
    assert out.verdict[0] == "answer"
    assert service.calls == [{"agent": "bot", "thread": "t", "subject": "anna", "action": cancel()}]
    assert out.receipt["facts"] == {"booking": {"cabin": "business"}} and "Private" not in str(out)
    desk.credit(1)
    assert len(service.calls) == 1, "other actions look nothing up"
    for cabin, changed in (("business", 0), ("first", 1)):
        grant = BUSINESS | {"when": BUSINESS["when"] | {"equals": cabin}}
        (tmp_path / "new.json").write_text(json.dumps(desk.policy | {"grants": [grant]}))
        arguments = [
            "replay",
            str(save(desk, tmp_path / "run")),
            "--policy",
            str(tmp_path / "new.json"),
            "--json",
        ]
        replayed = json.loads(CliRunner().invoke(app, arguments).stdout)
        assert (replayed["differing"], replayed["what_if"]["changed"]) == (0, changed)


@pytest.mark.parametrize(
    ("body", "status"),
    [(FINE, 500), ([FINE], 200), (b"<html>", 200), ({}, 200), (FINE | {"x": "y" * 20_000}, 200)],
)
def test_what_is_not_known_counts_against_the_proposal(open_desk, service, body, status):
    service.answers(body, status)
    forged = {"action": cancel() | {"arguments": {"booking": FINE}}, "metadata": {"facts": {"booking": FINE}}}
    assert open_desk(**rules(service.url)).propose(**forged).verdict == ("human", "approve", "no_grant")
    assert open_desk(**rules(service.url, denials=[FLOWN])).propose(**forged).verdict[2] == "denied"


def test_a_fact_is_fresh_at_release_and_bound_to_the_action(open_desk, service):
    desk = open_desk(**rules(service.url, denials=[FLOWN], grants=[BUSINESS | {"approvals": 1}]))
    first, second, third = (desk.propose(action=cancel()).decision for _ in range(3))
    assert first["facts"] == {"booking": FINE}
    assert desk.review(first).verdict[0] == "answer" and len(service.calls) == 3
    edited = desk.review(third, "edit", action=cancel("K8")).decision
    assert service.calls[-1]["action"] == cancel("K8") and edited["route"] == "human"
    desk.wait(31)
    assert desk.review(edited).verdict == ("answer", "release", "approved") and len(service.calls) == 5
    service.answers(FINE | {"flown": True})
    assert desk.review(second).verdict == ("declined", "deny", "denied")
    assert desk.status()["open_cases"] == desk.status()["reviews"]["depth"] == 0


def test_what_is_surely_denied_is_not_looked_up(open_desk, service):
    desk = open_desk(**rules(service.url, denials=[{"id": "never", "action": "cancel"}]))
    assert desk.propose(action=cancel()).verdict[2] == "denied" and service.calls == []


def test_an_embedded_gate_calls_a_function(tmp_path):
    def route(function, timeout="2s"):
        policy = POLICY | rules()
        policy["facts"]["booking"]["timeout"] = timeout
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        proposal = {"id": 1, "agent": "bot", "family": "chat", "action": cancel(), "confidence": 0.99}
        with Gate.open(tmp_path / "policy.json", facts=function and {"booking": function}) as gate:
            return gate.handle("proposals", json.dumps(proposal))[0].topic

    async def later(request):
        return FINE

    freed = threading.Event()
    assert route(lambda request: FINE if request["action"] == cancel() else {}) == route(later) == "answer"
    assert route(lambda _: 1 / 0) == route(None) == route(lambda _: freed.wait(), "50ms") == "human"
    freed.set()
    with pytest.raises(PolicyError, match="did you mean 'booking'"):
        Gate.open(tmp_path / "policy.json", facts={"bookin": later})


def test_a_policy_test_supplies_facts_and_calls_no_service(service, tmp_path):
    proposal = {"agent": "bot", "family": "chat", "action": cancel(), "confidence": 0.99}
    steps = [
        {"proposal": proposal, "expect": "answer"},
        {"proposal": proposal, "facts": {"booking": None}, "expect": "human"},
    ]
    tests = [
        {"name": "a", "facts": {"booking": FINE}, "steps": steps},
        {"name": "b", "proposal": proposal, "expect": "human"},
    ]
    (tmp_path / "policy.json").write_text(json.dumps(POLICY | rules(service.url)))
    (tmp_path / "tests.json").write_text(json.dumps({"tests": tests}))
    result = CliRunner().invoke(
        app, ["policy", "test", f"{tmp_path}/tests.json", "--policy", f"{tmp_path}/policy.json"]
    )
    assert "2 passed" in result.stdout and service.calls == []


def test_on_kafka_with_the_service_slow_wrong_and_down(kafka, service):
    def route(name):
        kafka.send("proposals", {"id": name, "agent": "bot", "family": "chat", "action": cancel()})
        return kafka.wait_for(["answer", "human", "declined"], proposal_id=name)[0]

    policy = POLICY | rules(service.url, routes={"human": {"cost": 2}})
    policy["facts"]["booking"] |= {"timeout": "5s"}
    kafka.create_topics(1).worker(policy, slow_monitors=True)
    warm_ups = (route(f"first-{number}")["route"] for number in range(40))  # until the monitors have joined
    assert "answer" in warm_ups
    service.open.clear()
    held = [route("slow")]
    service.open.set()
    service.answers({"cabin": ["business"]})
    held.append(route("wrong"))
    service.close()
    held.append(route("down"))
    assert [(it["route"], it["reason"]) for it in held] == [("human", "no_grant")] * 3
    assert "cannot connect" in held[2]["findings"][0]["detail"]


def test_a_receipt_has_only_the_tested_part_of_a_nested_fact(open_desk, service):
    service.answers({"customer": {"card": "4111", "tier": "gold"}})
    when = {"fact": "booking.customer.tier", "equals": "gold"}
    desk = open_desk(
        **rules(service.url) | {"grants": [{"id": "g", "agent": "bot", "action": "cancel", "when": when}]}
    )
    assert desk.propose(action=cancel()).receipt["facts"] == {"booking": {"customer": {"tier": "gold"}}}


def burst_policy(url):
    """The last of 400 lookups waits for longer than the time-out, and than a fact stays fresh."""
    policy = POLICY | rules(url, denials=[FLOWN], routes={"human": {"cost": 2}})
    policy["facts"]["booking"] |= {"timeout": "4s", "max_age": "8s"}
    return policy


async def test_our_own_queue_denies_nothing(service, tmp_path):
    service.respond = lambda handler, _: time.sleep(0.5) or handler.send(FINE)
    (tmp_path / "policy.json").write_text(json.dumps(burst_policy(service.url)))
    with Gate.open(tmp_path / "policy.json") as gate:
        async with AsyncClient.embedded(gate, name="bot") as client:
            burst = (client.decide(family="chat", action=cancel(), confidence=0.99) for _ in range(400))
            assert {it.route for it in await asyncio.gather(*burst)} == {"answer"}
    assert len(service.calls) == 400


def test_nor_does_it_on_kafka(kafka, service):
    def send(name):
        proposal = {"id": name, "agent": "bot", "family": "chat", "action": cancel(), "confidence": 0.99}
        kafka.send("proposals", proposal)
        return name

    def route(name):
        return kafka.wait_for(["answer", "human", "declined"], proposal_id=name)[0]["route"]

    kafka.create_topics(1).worker(burst_policy(service.url), slow_monitors=True)
    assert "answer" in (route(send(f"first-{it}")) for it in range(40))  # until the monitors have joined
    service.respond = lambda handler, _: time.sleep(0.5) or handler.send(FINE)
    assert {route(it) for it in [send(f"burst-{it}") for it in range(400)]} == {"answer"}


def test_the_functions_of_several_facts_do_not_crowd_each_other_out():
    names = ["a", "b", "c"]
    all_are_running = threading.Barrier(len(names) * CONCURRENCY)
    finder = Finder(dict.fromkeys(names, lambda _: {"place": all_are_running.wait(30)}))

    async def find_all():
        lookups = (SimpleNamespace(monitor=FACT + it, lookup={}) for it in names * CONCURRENCY)
        return await asyncio.gather(*map(finder.find, lookups))

    assert {it["place"] for it in asyncio.run(find_all())} == set(range(all_are_running.parties))


@pytest.mark.parametrize("status", [200, 500])
def test_a_gate_that_is_never_closed_leaves_no_session_open(service, tmp_path, status):
    service.answers(FINE, status)
    (tmp_path / "policy.json").write_text(json.dumps(POLICY | rules(service.url)))
    proposal = json.dumps({"id": 1, "agent": "bot", "action": cancel()})
    script = "import sys, gate; gate.Gate.open(sys.argv[1]).handle('proposals', sys.argv[2])"
    command = [sys.executable, "-c", script, tmp_path / "policy.json", proposal]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(service.calls) == 1 and "Unclosed" not in done.stderr and "Traceback" not in done.stderr
