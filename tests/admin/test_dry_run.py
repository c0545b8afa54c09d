"""`gate policy apply --dry-run` and `gate replay --policy`."""

import json

import pytest
from typer.testing import CliRunner

from gate.admin.policy_changes import changes_between
from gate.cli.main import app
from gate.policy.load import policy_from
from tests.evaluation.world import save
from tests.server.served import RULES, Served, credit
from tests.support import commands
from tests.support.desk import POLICY

EVERYTHING = {"id": "all", "action": "*"}
LARGE = {"id": "large", "action": "credit", "above_amount": 50}


def gate(*arguments, **variables):
    variables = dict.fromkeys(("GATE_POLICY", "GATE_BOOTSTRAP", "GATE_URL", "GATE_STATE")) | variables
    return CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)


def written(folder, policy, **changes):
    (folder / "new.json").write_text(json.dumps(policy | {"revision": 1} | changes))
    return folder / "new.json"


def receipts_of(desk):
    (path := desk.folder / "receipts").write_text("\n".join(map(json.dumps, desk.log.on("receipts"))))
    return path


def dry_run(desk, log, **changes):
    desk.close()
    new = written(desk.folder, desk.policy, **changes)
    return gate("policy", "apply", new, "--dry-run", "--state", desk.folder / "state", "--receipts", log)


@pytest.fixture
def credits(open_desk):
    def opened(**changes):
        desk = open_desk(**changes)
        for amount in (10, 20, 60, 70):
            desk.credit(amount)
        return desk

    return opened


def test_it_tells_the_difference_and_its_effect_and_applies_nothing(credits):
    desk = credits()
    done = dry_run(desk, save(desk, desk.folder / "run"), denials=[*POLICY["denials"], LARGE])
    assert done.exit_code == 0, done.output
    assert "The denial large is added: any agent must not call credit, for more than 50." in done.stdout
    assert "bot credit allow (credits) deny (large) 2" in " ".join(done.stdout.split())
    assert "2 of 4 first decisions change." in done.stdout
    desk.restart()
    assert desk.credit(60).decision["route"] == "answer"


@pytest.mark.parametrize("stake", [0, 1])
def test_a_denial_of_everything_changes_every_shadow_decision(credits, stake):
    desk = credits(shadow=True, consequences=POLICY["consequences"] | {"low": stake})
    done = gate(
        "replay", receipts_of(desk), "--policy", written(desk.folder, desk.policy, denials=[EVERYTHING])
    )
    assert (done.exit_code, "4 of 4 first decisions change." in done.stdout) == (0, True), done.output


@pytest.mark.parametrize(
    ("changes", "code", "first"),
    [
        ({"denials": [LARGE]}, 4, "Not judged\n  4 first decisions (credit): rules read the action's arg"),
        ({"operators": ["ops"]}, 4, "Not judged\n  The effect of operators"),
        ({"unit": "EUR"}, 0, 'Changes from revision 0 to revision 1\n  unit changes from none to "EUR".'),
        ({"unit": "EUR", "revision": 0}, 1, "Changes"),
    ],
)
def test_what_cannot_be_judged_comes_first_and_sets_the_exit_code(credits, changes, code, first):
    desk = credits()
    done = dry_run(desk, receipts_of(desk), **changes)
    assert (done.exit_code, done.stdout[: len(first)]) == (code, first)


def test_no_decisions_is_no_reassurance_and_a_forgotten_flag_applies_nothing(desk):
    desk.close()
    apply = "policy", "apply", written(desk.folder, desk.policy), "--state", desk.folder / "state"
    done = gate(*apply, "--dry-run")
    assert (done.exit_code, "no recent decision was found" in done.stdout) == (4, True)
    assert "only for --dry-run" in gate(*apply, "--since", "1d").stderr


def test_a_field_that_the_receipts_lack_is_judged_only_from_the_conversation(open_desk):
    grant = {"id": "g", "agent": "bot", "action": "credit", "when": [{"fact": "cart.total", "min": 1}]}
    desk = open_desk(facts={"cart": {"from": "look", "same": [], "actions": "credit"}}, grants=[grant])
    said = [
        {"role": "assistant", "tool_calls": [{"name": "look", "arguments": {}}]},
        {"role": "tool", "name": "look", "content": '{"total": 5, "paid": false}'},
    ]
    sent = {"id": 1, "agent": "bot", "family": "chat", "confidence": 0.99, "conversation": said}
    sent["action"] = {"name": "credit", "resource": "cart/1"}
    assert desk.send("proposals", **sent).decision["route"] == "answer"
    paid = grant | {"when": [*grant["when"], {"fact": "cart.paid", "equals": True}]}
    done = dry_run(desk, save(desk, desk.folder / "run"), grants=[paid])
    assert (done.exit_code, "rules read a fact" in done.stdout) == (4, True)
    desk.log.append(("proposals", sent))
    done = dry_run(desk, save(desk, desk.folder / "run"), grants=[paid])
    assert (done.exit_code, "1 of 1 first decisions change." in done.stdout) == (0, True)


def test_a_fact_that_a_write_outdated_is_not_taken_for_known_once_that_write_is_gone(open_desk):
    grant = {"id": "g", "agent": "bot", "action": "credit", "when": [{"fact": "cart.total", "min": 1}]}
    desk = open_desk(facts={"cart": {"from": "look", "same": [], "actions": "credit"}}, grants=[grant])
    said = [
        {"role": "assistant", "tool_calls": [{"name": "look", "arguments": {}}]},
        {"role": "tool", "name": "look", "content": '{"total": 5}'},
    ]
    sent = {"agent": "bot", "family": "chat", "thread": "t", "confidence": 0.99, "conversation": said}
    sent["action"] = {"name": "credit", "resource": "cart/1"}
    routes = [desk.send("proposals", id=it, **sent).decision["route"] for it in (1, 2)]
    assert routes == ["answer", "human"]
    desk.log[:] = [*(it for it in desk.log if it[0] == "receipts"), ("proposals", sent | {"id": 2})]
    stricter = grant | {"when": [{"fact": "cart.total", "min": 2}]}
    done = dry_run(desk, save(desk, desk.folder / "run"), grants=[stricter])
    assert (done.exit_code, "rules count earlier releases" in done.stdout) == (4, True)
    assert "0 of 0 first decisions change" in done.stdout


def test_changes_that_an_earlier_revision_may_explain_are_counted_apart(credits):
    desk = credits()
    log, denials = save(desk, desk.folder / "run"), [*POLICY["denials"], LARGE]
    assert "Another revision" not in dry_run(desk, log, denials=denials).stdout
    old = written(desk.folder, desk.policy, denials=denials).rename(desk.folder / "old.json")
    new = written(desk.folder, desk.policy, denials=denials, revision=2)
    done = gate("policy", "apply", new, "--dry-run", "--old", old, "--receipts", log)
    assert "2 of 4 first decisions change.\nAnother revision made 2 of those" in done.stdout


def test_the_difference_is_of_meaning_and_keeps_the_seed():
    def words(**changes):
        old, new = (policy_from(POLICY | it).policy for it in ({}, changes))
        return [it.words for it in changes_between(old, new)]

    human = POLICY["routes"]["human"]
    assert words(max_rounds=2, routes=POLICY["routes"] | {"human": human | {"timeout": 3600}}) == []
    assert words(routes=POLICY["routes"] | {"human": human | {"timeout": "2h"}}, audit_seed="secret") == [
        "routes.human.timeout changes from 1h to 2h.",
        "audit_seed changes.",
    ]
    assert words(
        agents={"bot": {}}, grants=[POLICY["grants"][0] | {"max_amount": 500}, POLICY["grants"][1]]
    ) == [
        "The grant credits said: bot may call credit, with the resource cart/*, for at most 100.",
        "The grant credits now says: bot may call credit, with the resource cart/*, for at most 500.",
        "The agent other-bot is removed.",
    ]


def test_a_server_and_its_folder_give_the_decisions_and_the_policy(tmp_path):
    new = written(tmp_path, RULES, denials=[*RULES["denials"], LARGE])
    with Served(tmp_path) as server:
        for amount in (10, 60):
            assert server.propose(credit(amount, id=amount)).body["route"] == "answer"
        token = server.tokens["on-call"]
        served = gate("policy", "apply", new, "--dry-run", "--url", server.url, GATE_TOKEN=token)
    for done in (served, gate("policy", "apply", new, "--dry-run", "--state", server.state)):
        assert (done.exit_code, "1 of 2 first decisions change." in done.stdout) == (0, True), done.output


def test_kafka_gives_the_arguments_of_shadow_calls_and_a_policy_that_came_from_a_file(kafka, tmp_path):
    policy = POLICY | {"shadow": True}
    kafka.create_topics(2).worker(policy)
    for amount in (10, 60):
        kafka.send("proposals", credit(amount, id=amount, agent="bot"))
    kafka.wait_for(["receipts"], 2)
    new = written(tmp_path, policy, denials=[*POLICY["denials"], LARGE])
    done = commands.gate(kafka, "policy", "apply", new, "--dry-run")
    assert (done.exit_code, "1 of 2 first decisions change." in done.stdout) == (0, True), done.output
    assert "The denial large is added" in done.stdout
