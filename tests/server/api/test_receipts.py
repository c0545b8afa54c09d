"""`gate report` and `gate compare` through a server give what they give from its file."""

import json
import time

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.view.index import INDEX_FILE, Index
from gate.view.retention import Keeping
from tests.server.served import RULES, Served
from tests.support.kafka import free_port


def gate(server, who, *arguments, **variables):
    variables = {"GATE_TOKEN": server.tokens[who], "GATE_URL": None, "GATE_BOOTSTRAP": None} | variables
    return CliRunner().invoke(app, list(map(str, arguments)), env=variables)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("serve"), RULES | {"audit_rate": 1}) as it:
        for number in range(280):  # with their labels, more receipts than a page holds
            agent, model = "other-bot" if number < 5 else "bot", ("old", "new")[number % 2]
            it.propose(
                {"id": number, "text": "Yes.", "family": "chat", "confidence": 0.99, "model": model}, agent
            )
            label = {"agent": agent, "proposal_id": number, "source": "audit", "correct": number % 6 != 1}
            assert it.call("grader", "POST", "/v1/outcomes", label).status == 200
        yield it


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["report"], 0),
        (["report", "--agent", "other-bot"], 0),
        (["compare", "--baseline", "old", "--candidate", "new"], 1),
    ],
)
def test_the_figures_are_those_of_the_file(server, arguments, code):
    served = gate(server, "first", *arguments, "--json", "--url", server.url, GATE_BOOTSTRAP="unused")
    filed = gate(server, "first", *arguments, "--json", server.state / "receipts.jsonl", GATE_URL="unused")
    assert (served.exit_code, json.loads(served.stdout)) == (code, json.loads(filed.stdout))


def test_a_period_is_cut_at_the_server(server):
    since = server.receipts(kind="decision", proposal_id=270)[0]["time"]
    done = gate(server, "on-call", "report", "--json", "--since", repr(since), GATE_URL=server.url)
    assert json.loads(done.stdout)["proposals"] == 10
    pages = [server.call("first", "GET", f"/v1/receipts?since={since!r}&after={it}").body for it in (0, 500)]
    assert [it["next"] for it in pages] == [500, None] and pages[0]["receipts"] == []
    assert {it["proposal_id"] for it in pages[1]["receipts"]} == set(range(270, 280))


def test_no_failure_to_read_looks_like_a_verdict(server):
    compare = "compare", "--baseline", "old", "--candidate", "new"
    for who, rest, why in (
        ("bot", ["--url", server.url], "needs the role operator or reviewer"),
        ("first", ["--url", f"http://127.0.0.1:{free_port()}"], "cannot reach the gate"),
        ("first", ["--url", server.url, server.state / "receipts.jsonl"], "without a FILE"),
        ("first", [], "or --url for"),
    ):
        done = gate(server, who, *compare, *rest)
        assert done.exit_code == 2 and why in done.stderr, done.output


def test_a_period_that_the_server_no_longer_has_whole_is_refused(tmp_path):
    with Served(tmp_path) as server:
        server.propose({"id": "old", "text": "Yes.", "family": "chat", "confidence": 0.99})
        server.stop()
        index = Index(server.state / INDEX_FILE)
        index.prune(Keeping(0, 0))
        index.close()
        server.start()
        since = time.time()
        server.propose({"id": "new", "text": "Yes.", "family": "chat", "confidence": 0.99})
        done = gate(server, "first", "report", "--url", server.url, "--since", "1d")
        assert done.exit_code == 2 and "has receipts only from after" in done.stderr
        done = gate(server, "first", "report", "--url", server.url, "--json", "--since", repr(since))
        assert json.loads(done.stdout)["proposals"] == 1
