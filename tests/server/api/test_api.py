"""The API, embedded and with two servers in front of real Kafka, where either must be able to answer."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from gate.client import Client, ClientError, Declined, Refused, Undecided
from tests.server.served import credit
from tests.support.kafka import ROOT, wait_until
from tests.support.needs import missing
from tests.support.office import path_of

ERASE = {"name": "erase", "resource": "user/7"}


def test_a_proposal_is_safe_to_retry_and_its_id_is_spent(pair):
    one, two = pair
    first = one.propose(credit(5, id="retried"), wait=30)
    assert (first.status, first.body["route"], first.body["agent"]) == (200, "answer", "bot")
    assert two.propose(credit(5, id="retried"), wait=30)[:2] == two.fetch("retried")[:2] == first[:2]
    for server in pair:
        assert server.propose(credit(6, id="retried"), wait=30).status == 409
    assert two.fetch("never-sent").status == 404


def test_an_action_without_an_id_is_not_released_again_by_a_retry(pair):
    one, two = pair
    first, again = (it.propose(credit(7), wait=30) for it in (one, one))
    assert again.status == 409 and first.body["proposal_id"] in again.body["error"]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda it: it.propose(credit(8), wait=30), [one, two] * 3))
    assert len({it.body["decision_id"] for it in replies if it.status != 409}) == 1
    denied = credit(7) | {"action": {"name": "credit", "resource": "cart/held-1", "amount": 1}}
    for body in (denied, {"family": "chat", "text": "Hello.", "confidence": 0.99}):
        assert len({one.propose(body, wait=30).body["proposal_id"] for _ in range(3)}) == 3


def test_an_open_proposal_is_awaited_at_another_server(pair):
    one, two = pair
    waiting = one.propose(credit(500, id="a/b ?%"))
    assert (waiting.status, waiting.body["route"]) == (202, "human")
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(two.fetch, "a%2Fb%20%3F%25", wait=60)
        assert two.review(waiting.body).body["verdict"] == "approve"
        assert (ending.result().status, ending.result().body["reason"]) == (200, "approved")
    late = one.review(waiting.body, "reject")
    assert late.status == 422 and "is closed" in late.body["error"]


def test_cancelling_gives_the_ending_whichever_it_is(pair):
    one, two = pair
    one.propose(credit(500, id="cancelled"))
    one.propose(credit(5, id="too-late"), wait=30)
    endings = [two.call("bot", "DELETE", f"/v1/proposals/{id}") for id in ("cancelled", "too-late")]
    assert [(it.status, it.body["route"]) for it in endings] == [(200, "declined"), (200, "answer")]
    assert two.call("bot", "DELETE", "/v1/proposals/overtaken").status == 202
    assert one.propose(credit(5, id="overtaken"), wait=30).body["reason"] == "cancelled"


def test_work_goes_to_one_caller_until_its_lease_ends_or_its_result_comes(pair):
    one, two = pair
    ids = {f"doubt-{it}" for it in range(12)}
    for id in ids:
        assert (
            one.propose({"id": id, "family": "orders", "text": "It ships today.", "confidence": 0.6}).body[
                "route"
            ]
            == "retrieve"
        )
    with ThreadPoolExecutor(6) as pool:
        shares = pool.map(lambda it: it.work("search", "retrieve", "limit=2&lease=3&wait=1"), [one, two] * 3)
        taken = [it for share in shares for it in share]
    if left := len(ids) - len(taken):  # a caller that loses the race for one of its two is given the other
        taken += one.work("search", "retrieve", f"limit={left}&lease=3")
    assert sorted(it["proposal_id"] for it in taken) == sorted(ids)
    again = []
    while len(again) < len(ids):
        again += two.work("search", "retrieve", "wait=30&limit=100")
    assert (
        sorted(it["proposal_id"] for it in again) == sorted(ids) and one.work("search", "retrieve", "") == []
    )
    for decision in again:
        result = {
            "decision_id": decision["decision_id"],
            "status": "done",
            "text": "It ships tomorrow.",
            "confidence": 0.999,
        }
        assert one.call("search", "POST", "/v1/results", result).status == 202
    assert {two.fetch(id, wait=30).body["proposal"]["text"] for id in ids} == {"It ships tomorrow."}


def test_an_executor_gets_each_release_but_none_that_its_proposer_runs(pair):
    one, two = pair
    two.work("backend", "answer", "limit=0&start=latest")
    one.propose(credit(5, id="guarded", metadata={"gate.guarded": True}), wait=30)
    one.propose(credit(5, id="to-execute"), wait=30)
    two.fetch("to-execute", wait=30)
    work = {it["proposal_id"]: it for it in two.work("backend", "answer", "limit=100&lease=1")}
    assert "to-execute" in work and "guarded" not in work
    for it in work.values():
        one.call("backend", "POST", "/v1/results", {"decision_id": it["decision_id"], "status": "done"})
    assert one.work("backend", "answer", "wait=2.5") == []


def test_no_token_acts_under_another_name_or_role_or_reads_another_agents_cases(pair):
    one, _ = pair
    released = one.propose(credit(5, id="private"), wait=30).body
    waiting = one.propose(credit(500, id="private-open")).body
    result = {"decision_id": released["decision_id"], "status": "done"}
    review = {"decision_id": waiting["decision_id"], "digest": waiting["digest"], "verdict": "approve"}
    outcome = {"agent": "bot", "proposal_id": "private", "source": "audit", "correct": True}
    event = {"specversion": "1.0", "type": "t", "source": "s", "data": credit(5, agent="other-bot")}
    allowed = {
        ("POST", "/v1/proposals"): ({"bot"}, credit(500, agent="bot", id="private-open")),
        ("GET", "/v1/proposals/private?agent=bot"): ({"bot", "first", "second", "on-call"}, None),
        ("DELETE", "/v1/proposals/private?agent=bot"): ({"bot"}, None),
        ("GET", "/v1/work/verify?limit=0"): ({"search"}, None),
        ("GET", "/v1/work/answer?limit=0&start=latest"): ({"backend"}, None),
        ("GET", "/v1/work/human?limit=0"): ({"first", "second"}, None),
        ("GET", "/v1/work/audit?limit=0"): ({"grader"}, None),
        ("POST", "/v1/results"): ({"backend"}, result),
        ("POST", "/v1/reviews"): ({"first"}, review | {"reviewer": "first", "verdict": "reject"}),
        ("POST", "/v1/outcomes"): ({"grader"}, outcome),
        ("POST", "/v1/control"): ({"on-call"}, {"command": "reinstate", "agent": "bot"}),
        ("GET", "/v1/actions"): ({"on-call"}, None),
        ("GET", "/v1/policy"): ({"on-call"}, None),
        ("GET", "/v1/status"): ({"first", "second", "on-call"}, None),
    }
    for (method, path), (names, body) in allowed.items():
        statuses = {who: one.call(who, method, path, body).status for who in (*one.tokens, None, "guess")}
        assert {who for who, it in statuses.items() if it < 300} == names, (path, statuses)
        assert {it for who, it in statuses.items() if who in one.tokens.keys() - names} == {403}, (
            path,
            statuses,
        )
        assert statuses[None] == statuses["guess"] == 401
    assert one.fetch("private", "other-bot").status == 404
    for who, path, body in (
        ("bot", "proposals", event),
        ("bot", "proposals", {"agent": "other-bot", "cancels": "x"}),
        ("backend", "results", result | {"worker": "search"}),
        ("grader", "outcomes", outcome | {"reporter": "first"}),
        ("on-call", "control", {"command": "withdraw", "operator": "boss"}),
    ):
        assert one.call(who, "POST", f"/v1/{path}", body).status == 403, body
    with pytest.raises(AssertionError):
        one.visitor("bot")


def test_bad_input_is_refused_with_its_cause(pair):
    one, _ = pair
    for body, status, cause in (
        (b"{", 400, "cannot be read as JSON"),
        (b"[]", 400, "JSON object"),
        ({"txet": "Hello."}, 422, "txet"),
        ({"text": "Hello.", "consequence": "dire"}, 422, "dire"),
        ({"text": "x" * 300_000}, 413, "262,144"),
    ):
        reply = one.propose(body, wait=30)
        assert reply.status == status and cause in reply.body["error"], reply
    assert [one.fetch("x", wait=it).status for it in ("nan", "-1", "soon")] == [400] * 3
    assert (
        one.call("bot", "PUT", "/v1/proposals").status == 405
        and one.call("bot", "GET", "/v1/x").status == 404
    )


def test_a_node_program_proposes_serves_a_route_and_sends_an_outcome(pair):
    one, two = pair
    shutil.which("node") or missing("node")
    tokens = {
        f"{role.upper()}_TOKEN": one.tokens[name]
        for role, name in (("agent", "other-bot"), ("worker", "search"), ("reporter", "grader"))
    }
    variables = os.environ | tokens | {"GATE_URL": one.url, "FAMILY": "orders"}
    done = subprocess.run(
        ["node", ROOT / "examples/node/agent.mjs"], env=variables, capture_output=True, text=True
    )
    route, id, text = done.stdout.strip().split(" ", 2)
    assert (route, text) == ("answer", "It lasts two years."), done
    visitor = two.visitor()
    wait_until(
        lambda: "right, says an audit by grader" in visitor.get(f"/receipts?id={id}").text, "the outcome"
    )


def test_the_client_decides_serves_reviews_cancels_and_resumes(pair):
    one, two = pair
    with (
        Client.http(one.url, one.tokens["other-bot"]) as agent,
        Client.http(two.url, one.tokens["search"]) as worker,
        Client.http(two.url, one.tokens["first"]) as reviewer,
    ):
        worker.worker("retrieve")(lambda decision: {"text": "It is blue.", "confidence": 0.999})
        worker.start()
        assert agent.decide(family="orders", text="It is red.", confidence=0.6).text == "It is blue."
        assert agent.name == "other-bot"
        with pytest.raises(Refused, match="dire"):
            agent.decide(text="Hello.", consequence="dire")
        with pytest.raises(ClientError, match="role"):
            agent.outcome("x", correct=True)
        with pytest.raises(ClientError, match="no such proposal"):
            agent.resume("never-sent")
        id = agent.propose(**credit(500))
        with pytest.raises(Undecided):
            agent.resume(id, timeout=0.3)
        agent.cancel(id)
        assert agent.resume(id).reason == "cancelled"

        @agent.guard(name="credit", resource="cart/1", family="chat")
        def pay(amount: int):
            return amount

        @reviewer.worker("human")
        def decide(decision):
            if decision.agent == "other-bot":
                reviewer.review(
                    decision, "approve" if decision.action["amount"] < 700 else "reject", note="Too much."
                )

        reviewer.start()
        assert pay(600) == 600
        with pytest.raises(Declined, match="Too much"):
            pay(800)


def test_two_consoles_show_each_others_readers_approvals_and_commands(pair):
    one, two = pair
    case = one.propose({"action": ERASE, "thread": "chat-7"}).body
    first, second, operator = one.visitor("first"), two.visitor("second"), one.visitor("on-call")
    wait_until(lambda: second.get("/?search=chat-7").rows, "the case")
    first.get(path_of(case))
    wait_until(lambda: "first has this case open too" in second.get(path_of(case)).text, "the reader")
    assert "1 of 2" in first.submit(path_of(case), verdict="approve").text
    assert first.get("/?search=chat-7").rows == []
    wait_until(lambda: "1 of 2, by first" in second.get(path_of(case)).text, "the approval")
    assert "Released" in second.submit(path_of(case), verdict="approve").text
    for _ in range(7):
        page = operator.submit("/agents", command="withdraw", agent="other-bot", note="Wrong prices")
        assert "other-bot withdrawn" in page.text and "By on-call: “Wrong prices”" in page.text
        assert (
            "other-bot may answer" in operator.submit("/agents", command="reinstate", agent="other-bot").text
        )


def test_the_commands_reach_a_gate_through_its_server(pair):
    one, _ = pair
    assert "Withdrawn" in one.gate("on-call", "withdraw", "--agent", "other-bot").stdout
    assert '"operator": "on-call"' in one.gate("on-call", "status", "--json").stdout
    refused = one.gate("on-call", "withdraw", "--agent", "bto")
    assert refused.returncode == 1 and "is not in the policy" in refused.stderr
    one.call("on-call", "POST", "/v1/control", {"command": "reinstate", "agent": "other-bot"})


def test_scores_are_imported_through_a_server_and_counted_once(embedded, tmp_path):
    embedded.propose({"id": "scored", "family": "chat", "text": "Hello.", "confidence": 0.99})
    (tmp_path / "scores.csv").write_text("trace_id,name,value\nscored,correctness,0.9\n")
    command = "import", tmp_path / "scores.csv", "--agent", "bot"
    assert "needs the role" in embedded.gate("search", *command).stderr
    for _ in range(2):
        assert "1 from grader" in embedded.gate("grader", *command).stdout
    assert [it["reporter"] for it in embedded.receipts(kind="outcome", proposal_id="scored")] == ["grader"]


def test_an_erasure_leaves_none_of_the_subjects_text_in_any_file(pair):
    one, two = pair

    def about(name, amount, id):
        action = {
            "name": "credit",
            "resource": f"cart/{name}-cart",
            "amount": amount,
            "idempotency_key": f"{name}-{id}",
        }
        said = [{"role": "user", "content": f"I am {name}. " * 900}]
        return {
            "id": id,
            "subject": name,
            "text": f"Dear {name}.",
            "action": action,
            "conversation": said,
            "family": "chat",
            "confidence": 0.99,
        }

    def files_with(name):
        files = (
            [it for it in one.folder.parent.rglob("*") if it.is_file()]
            if one is not two
            else one.state.iterdir()
        )
        return [it for it in files if name.encode() in it.read_bytes()]

    routes = [
        one.propose(about("zyxwv", amount, id)).body["route"] for amount, id in ((500, "e1"), (5, "e2"))
    ]
    other = one.propose(about("qponm", 500, "e3")).body
    two.fetch("e3")
    assert routes == ["human", "answer"] and files_with("zyxwv")
    run = partial(one.gate, "on-call") if one is two else one.kafka.gate
    missed, done = (run("erase", "--subject", it) for it in ("zyxw", "zyxwv"))
    assert (missed.returncode, missed.stdout) == (1, "") and "found no case" in missed.stderr, missed
    assert done.returncode == 0 and "Erased the content of 2 cases" in done.stdout, done
    assert one is two or "Kafka's copies expire by 20" in done.stdout, done
    assert two.fetch("e1", wait=30).body["reason"] == "erased"
    wait_until(lambda: not files_with("zyxwv"), lambda: f"a wipe of {files_with('zyxwv')}", 20)
    assert two.fetch("e2").status == 410 and files_with("qponm")
    assert two.review(other).status == 200 and one.fetch("e3", wait=30).body["route"] == "answer"
    again = about("zyxwv", 5, "e2") | {"id": "e4"}
    assert one.propose(again, wait=30).body["reason"] == "repeated_idempotency_key"


@pytest.mark.parametrize("pair", [pytest.param("kafka", marks=pytest.mark.kafka)], indirect=True)
def test_a_client_on_kafka_resumes_a_wait_by_its_id(pair):
    one, _ = pair
    ended = one.propose(credit(5, id="ended-earlier"), wait=30).body
    one.propose(credit(500, id="still-open"))
    with Client.kafka(one.kafka.bootstrap, name="bot", prefix=one.kafka.prefix) as client:
        assert client.resume("ended-earlier").decision_id == ended["decision_id"]
        with pytest.raises(Undecided):
            client.resume("still-open", timeout=0.5)
        client.cancel("still-open")
        assert client.resume("still-open").reason == "cancelled"


def test_any_server_reports_on_what_another_took(pair):
    one, two = pair
    since = time.time()
    assert one.propose(credit(5, id="reported", model="reported"), wait=30).body["route"] == "answer"
    assert two.fetch("reported", wait=30).status == 200
    done = two.gate("first", "report", "--json", "--model", "reported", "--since", f"{since - 60:.0f}")
    assert json.loads(done.stdout)["automatic"] == 1, done.stderr
    assert len(two.visitor().get("/receipts/cases?model=reported&which=automatic").rows) == 1
