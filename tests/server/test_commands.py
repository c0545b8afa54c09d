import json
import subprocess
import sys
import time

from typer.testing import CliRunner

from gate.cli.console import app
from tests.support.desk import POLICY
from tests.support.kafka import wait_until
from tests.support.office import Visitor, path_of, running

CONSOLE = ("-m", "gate", "console", "--port", 0)


def add(people, *arguments):
    return CliRunner().invoke(app, ["add", *arguments, "--people", str(people)]).stdout.split()[0]


def test_alone_it_serves_a_state_s_reviews_and_prints_what_they_cause(desk, tmp_path):
    desk.now = time.time()
    decision = desk.credit(500).decision
    desk.close()
    token = add(tmp_path / "people.yaml", "first")
    where = ("--policy", desk.folder / "policy.json", "--state", desk.folder / "state")
    with running(tmp_path, *CONSOLE, *where, "--people", tmp_path / "people.yaml") as (url, out):
        Visitor(url, token).submit(path_of(decision), verdict="approve")
        lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [it["value"]["digest"] for it in lines if it["topic"] == "answer"] == [decision["digest"]]


def test_a_people_file_is_checked_against_the_policy(tmp_path):
    (policy := tmp_path / "policy.json").write_text(json.dumps(POLICY))
    add(people := tmp_path / "people.yaml", "shop", "--agent", "bot", "--agent", "bto")
    command = [sys.executable, "-m", "gate", "policy", "check", policy, "--people", people]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and done.stderr.count("has no agent") == 1
    assert "people.yaml:1: shop.agents: the policy has no agent 'bto'" in done.stderr
    people.write_text(people.read_text() + "team: {group: shop-team}")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "Add `openid:`" in done.stderr


def test_the_demo_prints_a_link_to_live_traffic(tmp_path):
    program = (
        "import signal; signal.signal(signal.SIGTERM, signal.default_int_handler)\n"
        "from gate.server.demo import serve_demo; serve_demo(0, 1)"
    )
    with running(tmp_path, "-c", program) as (link, _):
        visitor = Visitor(*link.split("/sign-in#"))
        assert "Released" in visitor.submit(visitor.get("/").rows[0], verdict="approve").text
        standing, latest = visitor.get("/agents"), visitor.get("/receipts").rows
        assert visitor.get("/audits").rows and "What to do." in standing.text and "<polyline" in standing.html
        wait_until(lambda: visitor.get("/receipts").rows != latest, "another proposal")


def test_on_kafka_verdicts_reach_the_worker_and_the_queue_survives_a_restart(kafka, tmp_path):
    worker = kafka.create_topics(2).worker(POLICY | {"reviewers": ["first", "second"]})
    people = tmp_path / "people.yaml"
    tokens = {name: add(people, name, "--operator") for name in ("first", "second", "off-roster")}
    command = (*CONSOLE, "--people", people, "--worker", worker.url)
    indexed = (*command, "--index", tmp_path / "index.sqlite")

    def propose(name, agent="bot", action="credit"):
        kafka.send(
            "proposals",
            {"id": name, "agent": agent, "action": {"name": action, "resource": "cart/1", "amount": 500}},
        )
        return kafka.wait_for("human", proposal_id=name)[0]

    def wait_for_queue(visitor, *decisions):
        def is_current():
            page = visitor.get("/")
            return set(page.rows) == set(map(path_of, decisions)) and "still reading" not in page.text

        wait_until(is_current, lambda: f"the queue, not {visitor.get('/').text}")

    single, double = propose("single"), propose("double", action="erase")
    with running(tmp_path, *indexed, environment=kafka.environment) as (url, _):
        visitor, elsewhere = Visitor(url, tokens["first"]), propose("elsewhere", "other-bot")
        wait_for_queue(visitor, single, double, elsewhere)
        refused = Visitor(url, tokens["off-roster"]).submit(path_of(single), verdict="approve")
        assert "The gate refused your verdict: reviewer: 'off-roster' is not among" in refused.text
        page = visitor.submit(path_of(single), verdict="approve", label="right")
        assert "Released single." in page.text and "Your label is recorded" in page.text
        assert kafka.wait_for("answer")[0]["digest"] == single["digest"]
        assert "1 of 2" in visitor.submit(path_of(double), verdict="approve").text
        page = visitor.submit("/agents", command="withdraw", agent="bot")
        assert "Withdrew bot." in page.text
        wait_until(lambda: "Cause: operator" in visitor.get("/agents").text, "the withdrawal to show")

    link = {name: elsewhere[name] for name in ("agent", "decision_id", "digest")}
    kafka.send("reviews", {"id": "r", "reviewer": "second", "verdict": "reject", **link})
    kafka.wait_for("declined")
    late = propose("late")
    for restart in (indexed, command):  # from where it stopped, and from nothing
        with running(tmp_path, *restart, environment=kafka.environment) as (url, _):
            visitor = Visitor(url, tokens["second"])
            wait_for_queue(visitor, double, late)
            assert "Approvals: 1 of 2, by first." in visitor.get(path_of(double)).text
            assert visitor.get("/receipts?id=single").text.count("approve by first") == 1
