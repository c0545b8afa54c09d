"""Work over HTTP is never done twice and never vanishes unsaid."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from gate import Gate
from gate.client import Client, ClientError
from gate.transport import http
from tests.server.served import RULES, Served, credit
from tests.support.kafka import ROOT, wait_until
from tests.support.office import path_of
from tests.upgrade import test_format_1 as format_1


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def server(request, tmp_path):
    kafka = request.getfixturevalue("kafka") if request.param == "kafka" else None
    if kafka:
        kafka.create_topics(1).worker(RULES)
    with Served(tmp_path / "one", kafka=kafka) as it:
        yield it


def ids(work):
    return [it["proposal_id"] for it in work]


def release(server, id, **fields):
    server.propose(credit(5, id=id, **fields), wait=30)
    return wait_until(lambda: (it := server.fetch(id)).status == 200 and it.body, "the release")


def done(server, decision, who="backend", **fields):
    result = {"decision_id": decision["decision_id"], "status": "done", **fields}
    return server.call(who, "POST", "/v1/results", result)


def test_a_first_executor_must_say_where_to_start_and_that_outlasts_a_restart(server):
    release(server, "old")
    between = datetime.now(UTC)
    release(server, "newer")
    server.stop()
    server.start()
    assert server.call("backend", "GET", "/v1/work/answer?start=soon").status == 400
    with Client.http(server.url, server.tokens["backend"]) as executor:
        executor.worker("answer")(print)
        with pytest.raises(ClientError, match="must say where to start"):
            executor.start()
    assert ids(server.work("backend", "answer", f"start={between:%Y-%m-%dT%H:%M:%S.%fZ}")) == ["newer"]
    release(server, "newest")
    server.stop()
    server.start()
    assert ids(server.work("backend", "answer", "start=earliest")) == ["newest"]


@pytest.mark.parametrize(("start", "expected"), [("earliest", ["old", "new"]), ("latest", ["new"])])
def test_an_executor_that_is_added_later_is_asked_too(tmp_path, start, expected):
    with Served(tmp_path) as server:
        release(server, "old")
        time.sleep(0.02)  # a file's time is coarser than the clock
        server.people.touch()
        assert server.call("backend", "GET", "/v1/work/answer").status == 409
        with Client.http(server.url, server.tokens["backend"]) as executor:
            ran = []
            executor.worker("answer", start_from=start, concurrency=1)(lambda it: ran.append(it.proposal_id))
            executor.start()
            release(server, "new")
            wait_until(lambda: "new" in ran, "the executor")
        assert ran == expected


def test_an_action_that_outlasts_its_lease_is_not_run_beside_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "LEASE_SECONDS", 1)
    ran, may_end = [], threading.Event()
    with Served(tmp_path) as server, Client.http(server.url, server.tokens["backend"]) as executor:
        executor.worker("answer")(lambda it: (ran.append(it.proposal_id), may_end.wait(60)))
        executor.start()
        release(server, "slow")
        try:
            polls = r'gate_http_requests_total{operation="work",status="200"} ([4-9]|\d\d)'
            wait_until(lambda: re.search(polls, server.call(None, "GET", "/metrics").body), "two more leases")
        finally:
            may_end.set()
        assert ran == ["slow"]


@pytest.mark.kafka
def test_a_story_has_the_draft_of_a_partial_release(tmp_path, kafka):
    families = {"chat": {"consequence": "low", "partial": True}}
    kafka.create_topics(1).worker(RULES | {"families": families, "routes": {"human": {"cost": 0.9}}})
    claims = [{"text": "We deliver.", "confidence": 0.99}, {"text": "It is free.", "confidence": 0.01}]
    with Served(tmp_path, kafka=kafka) as server:
        ending = server.propose({"id": "part", "family": "chat", "claims": claims}, wait=30).body
        assert ending["gaps"] == ["2"] and "It is free." not in json.dumps(ending)
        visitor = server.visitor()
        wait_until(lambda: "It is free." in visitor.get("/receipts?id=part").text, "the draft")


def test_a_release_that_expires_or_is_erased_before_an_executor_takes_it_is_told_of(server):
    release(server, "late", deadline=time.time() + 4)
    release(server, "gone", subject="ann")
    release(server, "good")
    server.call("on-call", "POST", "/v1/control", {"command": "erase", "subject": "ann"})
    visitor = server.visitor()
    for id in ("late", "gone"):
        wait_until(lambda id=id: "unknown, says the gate" in visitor.get(f"/receipts?id={id}").text, id)
    wait_until(lambda: visitor.get("/agents").text.count("effect unknown") == 2, "the warnings")
    assert ids(server.work("backend", "answer", "start=earliest")) == ["good"]


@contextmanager
def two_servers(kafka, folder, rules):
    worker = kafka.create_topics(1).worker(rules)
    with Served(folder / "one", kafka=kafka) as one, Served(folder / "two", kafka=kafka, beside=one) as two:
        yield worker, one, two


def test_an_accepted_answer_holds_its_lease_while_the_worker_is_down(kafka, tmp_path):
    with two_servers(kafka, tmp_path, RULES | {"audit_rate": 1}) as (worker, one, two):
        one.work("backend", "answer", "limit=0")
        one.propose({"id": "doubt", "family": "orders", "text": "It ships today.", "confidence": 0.6})
        one.propose(credit(500, id="large"))
        release(one, "payment")
        roles = {"answer": "backend", "retrieve": "search", "human": "first", "audit": "grader"}
        work = {route: one.work(who, route, "wait=30&lease=1")[0] for route, who in roles.items()}
        worker.stop()
        label = {"agent": "bot", "proposal_id": "payment", "source": "audit", "correct": True}
        replies = [done(two, work["answer"]), done(two, work["retrieve"], "search")]
        replies += [two.call("grader", "POST", "/v1/outcomes", label), two.review(work["human"])]
        assert [it.status for it in replies] == [202] * 4
        one.kill()
        shutil.rmtree(one.state)
        for server in (one.start(), two):
            assert [server.work(who, route, "") for route, who in roles.items()] == [[]] * 4


def test_a_guarded_caller_on_kafka_is_marked_once_it_has_gone(kafka, tmp_path):
    kafka.create_topics(1).worker(RULES)
    program = (
        "from gate.client import Client; from gate.transport import kafka, outgoing\n"
        "kafka.PRESENCE_SECONDS = outgoing.PRESENCE_SECONDS = 1.5\n"
        "Client.kafka(name='bot').guard(name='credit', resource='cart/1')(lambda amount: 0)(500)"
    )
    with (
        Served(tmp_path, kafka=kafka) as server,
        subprocess.Popen([sys.executable, "-c", program], env=kafka.environment, cwd=ROOT) as caller,
    ):
        try:
            path, visitor = path_of(kafka.wait_for("human")[0]), server.visitor()
            kafka.wait_for("proposals", 5)
            assert "May this action go ahead?" in (page := visitor.get(path).text) and "has gone" not in page
        finally:
            caller.kill()
        wait_until(lambda: "Its caller has gone" in visitor.get(path).text, "the mark")
    assert len(kafka.read("receipts")) == 1


@pytest.mark.parametrize("has_index", [True, False])
def test_the_open_work_of_a_format_1_state_carries_over(tmp_path, has_index):
    shutil.copytree(format_1.FIXTURE / "state", tmp_path / "state")
    if not has_index:
        (tmp_path / "state" / "console.sqlite").unlink()
    with Served(tmp_path, (format_1.FIXTURE / "policy.json").read_text()) as server:
        work = {
            it["proposal_id"]: it for to in ("retrieve", "verify") for it in server.work("search", to, "")
        }
        for id in ("repairing", "reading-back"):
            assert work[id]["decision_id"] == format_1.FACTS["links"][id]["decision_id"]
        assert done(server, work["reading-back"], "search").status == 202
        assert (
            done(
                server,
                work["repairing"],
                "search",
                **format_1.FACTS["probe"] | {"family": None, "confidence": 0.99},
            ).status
            == 202
        )
        assert done(server, format_1.FACTS["links"]["released"]).status == 202
        assert server.fetch("repairing").body["route"] == "answer"
        assert ids(server.work("backend", "answer", "start=earliest")) == ["repairing"]


def test_what_another_program_did_while_the_server_was_down_is_not_handed_out_again(tmp_path):
    with Served(tmp_path) as server:
        server.work("backend", "answer", "limit=0")
        run = release(server, "run-elsewhere")
        release(server, "still-due")
        server.stop()
        with Gate.open(server.policy, server.state) as gate:
            result = {"id": "r", "agent": "bot", "decision_id": run["decision_id"], "status": "done"}
            gate.handle("results", json.dumps(result))
            gate.handle("proposals", json.dumps(credit(5, id="taken-elsewhere", agent="bot")))
            gate.handle("proposals", json.dumps(credit(500, id="open", agent="bot")))
            gate.acknowledge(gate.pending())
        server.start()
        assert ids(server.work("backend", "answer", "")) == ["still-due"]
        assert ids(server.work("first", "human", "")) == ["open"]
        gone = server.fetch("taken-elsewhere")
        assert gone.status == 410 and "was released" in gone.body["error"]
