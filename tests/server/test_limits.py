"""Somebody who is limited to `bot` must be unable to tell whether `other-bot` has done anything."""

import json
import re
import time
from contextlib import closing

import pytest

from gate.policy.fields import DAY
from gate.server.api.endpoints import ENDPOINTS
from gate.server.callers import REVIEWING, Role, add_person
from gate.server.pages.routes import ROUTES
from gate.view import schema
from gate.view.index import Index
from gate.view.limited import LimitedIndex
from tests.server.served import RULES, Served, credit
from tests.support.desk import Desk
from tests.support.kafka import wait_until
from tests.support.office import path_of

ALL = [*REVIEWING, Role.OPERATOR]
POLICY = RULES | {
    "audit_rate": 1,
    "grants": [{"id": "all", "agent": "*", "action": "credit", "resource": "cart/*", "max_amount": 100}],
}
_CLOCKS = re.compile(r'"time": [\d.]+|"next": \d+|data-seconds="\d+"|\d+\s(?:s|min|h)\b|just now')


def proposals(word):
    """One that waits for a review, and one that is released and audited."""
    about = {"thread": f"{word}-thread", "subject": f"{word}-subject", "model": f"{word}-model"}
    return [
        credit(500, id=f"{word}-held", text=f"A {word} word.", **about),
        credit(1, id=f"{word}-released", **about),
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("limits"), POLICY) as server:
        server.tokens["shop"] = add_person(server.people, "shop", roles=ALL, agents=["bot"])
        server.tokens["all"] = add_person(server.people, "all", roles=ALL)
        yield server


def page_visits(held, released):
    """For every route of the pages: addresses, and forms, that aim at these cases."""
    id, audited = held["decision_id"], released["decision_id"]
    names = id, "secret-held", "secret-thread", "secret-subject", "secret-command"
    label = {"agent": "other-bot", "proposal_id": "secret-released", "label": "wrong"}
    return {
        ("GET", "/"): ["/", "/?agent=other-bot", "/?search=secret", "/?approved=1", "/?page=1"],
        ("GET", "/cases/{decision}"): [f"/cases/{id}"],
        ("POST", "/cases/{decision}"): [(f"/cases/{id}", {"verdict": "approve", "digest": held["digest"]})],
        ("GET", "/audits"): ["/audits"],
        ("GET", "/audits/{decision}"): [f"/audits/{audited}"],
        ("POST", "/audits/{decision}"): [(f"/audits/{audited}", {"label": "wrong"})],
        ("GET", "/agents"): ["/agents"],
        ("POST", "/agents"): [
            ("/agents", {"command": "withdraw", "agent": "other-bot"}),
            ("/agents", {"command": "reinstate", "agent": "other-bot", "hold": "1"}),
        ],
        ("GET", "/receipts"): ["/receipts", *(f"/receipts?id={it}" for it in names)],
        ("POST", "/receipts"): [("/receipts?id=secret-released", label)],
        ("GET", "/report"): ["/report", "/report?agent=other-bot"],
        ("GET", "/receipts/cases"): ["/receipts/cases", "/receipts/cases?agent=other-bot"],
    }


def api_calls(held):
    """For every endpoint that a reviewer, a reporter or an operator may call."""
    review = {"verdict": "approve"} | {it: held[it] for it in ("decision_id", "digest")}
    outcome = {"agent": "other-bot", "proposal_id": "secret-released", "source": "audit", "correct": False}
    commands = [
        {"command": "withdraw", "agent": "other-bot"},
        {"command": "withdraw"},
        {"command": "reinstate"},
        {"command": "erase", "subject": "secret-subject"},
        {"command": "set_policy", "policy": POLICY | {"revision": 9}},
        {"command": "set_policy", "rollback_to": 0},
        {"command": "calibrate", "agent": "other-bot", "examples": []},
    ]
    return {
        ("GET", "/v1/proposals/{id}"): ["/v1/proposals/secret-held?agent=other-bot"],
        ("GET", "/v1/work/{route}"): ["/v1/work/human", "/v1/work/audit"],
        ("POST", "/v1/reviews"): [("/v1/reviews", review | it) for it in ({}, {"agent": "other-bot"})],
        ("POST", "/v1/outcomes"): [("/v1/outcomes", outcome | {"source": it}) for it in ("audit", "review")],
        ("POST", "/v1/control"): [("/v1/control", it) for it in commands],
        ("GET", "/v1/status"): ["/v1/status"],
        ("GET", "/v1/receipts"): ["/v1/receipts", "/v1/receipts?agent=other-bot"],
        ("GET", "/v1/actions"): ["/v1/actions"],
        ("GET", "/v1/policy"): ["/v1/policy"],
        ("GET", "/v1/caller"): ["/v1/caller"],
    }


def walk(server, visitor, who, pages, calls, methods=("GET", "POST")):
    """Each route's answers, without what the clock changes."""
    found, form_token = {}, visitor.get("/").field("form_token")
    for route, visits in (pages | calls).items():
        for visit in visits if route[0] in methods else ():
            path, body = (visit, None) if route[0] == "GET" else visit
            if route in calls:
                reply = server.call(who, route[0], path, body)
                answers = [(reply.status, json.dumps(reply.body))]
            elif body:
                answers = [visitor.post(path, form_token=form_token, **body)[::2]]
            else:
                refreshing = visitor.copy()
                refreshing.headers["X-Refresh"] = "1"
                answers = [it.get(path)[::2] for it in (visitor, refreshing)]
            found.setdefault(route, []).extend((code, _CLOCKS.sub("", text)) for code, text in answers)
    return found


def test_no_route_tells_of_another_team_or_acts_on_it(server, tmp_path):
    with closing(Desk(tmp_path / "desk", **POLICY)) as rehearsal:  # for the ids that the cases will have
        held, released = (
            rehearsal.raw("proposals", json.dumps(it | {"agent": "other-bot"}).encode()).decision
            for it in proposals("secret")
        )
    pages, calls, shop = page_visits(held, released), api_calls(held), server.visitor("shop")
    assert pages.keys() == {it[:2] for it in ROUTES}
    assert calls.keys() == {it[:2] for it in ENDPOINTS if set(it.roles) & set(ALL)}
    for proposal in proposals("own"):
        server.propose(proposal)
    for route in ("human", "audit"):
        assert len(server.work("shop", route, "wait=30&lease=3600")) == 1
    if (left := DAY - time.time() % DAY) < 30:  # the reports' period moves on at midnight
        time.sleep(left)
    before = walk(server, shop, "shop", pages, calls)

    ids = [server.propose(it, "other-bot").body["decision_id"] for it in proposals("secret")]
    assert ids == [held["decision_id"], released["decision_id"]]
    command = {"id": "secret-command", "command": "withdraw", "agent": "other-bot", "note": "secret"}
    assert server.call("on-call", "POST", "/v1/control", command).status == 200
    everyone = server.visitor("all")
    everyone.get(path_of(held))  # and so is reading it
    receipts = server.receipts()
    after = walk(server, shop, "shop", pages, calls)

    for route in before:
        assert after[route] == before[route], route
    assert server.receipts() == receipts
    assert {code for route in calls if route[0] == "POST" for code, _ in after[route]} == {403, 404}
    assert after["GET", "/v1/policy"][0][0] == 403
    assert "other-bot" not in str([after["GET", it] for it in ("/agents", "/v1/status")])
    # The same walk does find it for somebody without a limit.
    for route, answers in walk(server, everyone, "all", pages, calls, ["GET"]).items():
        assert route[1] == "/v1/caller" or "other-bot" in str(answers), route
        assert route[1] == "/v1/caller" or answers[0][0] in (200, 202), route


def test_a_limited_person_does_their_own_work(server):
    shop, (held, released) = server.visitor("shop"), [server.propose(it).body for it in proposals("mine")]
    server.propose(credit(1, id="second-model", model="second"))  # one model gets no breakdown
    assert path_of(held) in shop.get("/?search=mine").rows
    assert "mine-released" in shop.get("/receipts/cases").text and "mine-model" in shop.get("/report").text
    assert "Released mine-held" in shop.submit(path_of(held), verdict="approve").text
    assert "label is recorded" in shop.submit(f"/audits/{released['decision_id']}", label="right").text
    assert "Withdrew bot" in shop.submit("/agents", command="withdraw", agent="bot", model="mine-model").text
    assert "mine-model" in shop.get("/agents").text.partition("Latest alerts")[2]
    [receipt] = server.receipts(command="withdraw", agent="bot")
    assert "withdraw" in shop.get(f"/receipts?id={receipt['id']}").text
    for path in ("/v1/receipts", "/v1/actions", "/v1/proposals/mine-held?agent=bot"):
        assert "mine-held" in str(server.call("shop", "GET", path).body)
    assert server.call("shop", "GET", "/v1/caller").body["agents"] == dict.fromkeys(ALL, ["bot"])  # noqa: RUF024


def test_the_pages_say_what_a_person_is_limited_to(server):
    shop, everything = server.visitor("shop"), server.visitor("all")
    assert "You see only these agents: bot" in shop.get("/").text
    assert "You see only" not in everything.get("/").text
    assert "Report on all your agents" in shop.get("/report").text
    assert "not about one of your agents" in shop.get("/cases/none").text


def test_another_team_s_case_takes_no_verdict_under_the_name_of_one_s_own_agent(server):
    case = server.propose(credit(500, id="borrowed"), "other-bot").body
    assert server.review(case, who="shop", agent="bot").status >= 400
    assert server.fetch("borrowed", "other-bot").body["route"] == "human"


def test_the_metrics_need_a_token_of_their_own_as_they_name_every_agent(server):
    refusals = [server.call(who, "GET", "/metrics") for who in (None, "shop", "bot")]
    assert [it.status for it in refusals] == [401, 403, 403] and "other-bot" not in str(refusals)
    assert "--role metrics" in refusals[0].body["error"]
    token = add_person(server.people, "prometheus", roles=[Role.METRICS])
    assert 'agent="other-bot"' in server.call(token, "GET", "/metrics").body


def test_a_new_limit_holds_for_a_session_that_is_open(server):
    server.tokens["moved"] = add_person(server.people, "moved")
    case, visitor = server.propose(credit(500, id="moving")).body, server.visitor("moved")
    wait_until(lambda: visitor.get(path_of(case)).code == 200, "the case")
    server.people.write_text(server.people.read_text().removesuffix("}\n") + ', "agents": ["other-bot"]}\n')
    assert visitor.get(path_of(case)).code == 404


def test_a_table_without_a_rule_is_empty_and_a_name_is_only_a_name(monkeypatch):
    monkeypatch.setitem(schema.TABLES, "novel", "agent")
    odd = "x') OR 1 -- {agents} ?1 :now"
    with closing(Index(None)) as index:
        with index.writing() as db:
            db.execute("INSERT INTO novel VALUES (?)", [odd])
            db.executemany("INSERT INTO cases (agent) VALUES (?)", [[odd], ["x"]])
            db.execute(
                "INSERT INTO leases VALUES (?, 'somebody', 0)", [f"reader {'0' * 32}-00000000-1 somebody"]
            )
        limited = LimitedIndex(index, frozenset([odd]))
        assert limited.rows("SELECT * FROM novel") == limited.rows("SELECT * FROM leases") == []
        assert limited.rows("SELECT agent FROM cases") == [(odd,)]
