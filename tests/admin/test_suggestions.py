"""`gate policy suggest`: what it offers, what it never does, and accepting it."""

import json
import re

import pytest

from gate.admin.policy_file import amending
from gate.files import read_policy
from gate.policy.load import PolicyError
from tests.admin.test_dry_run import gate
from tests.evaluation.world import save
from tests.server.served import Served, credit
from tests.support.desk import POLICY

LINE = """rm -rf "build/*" 'é' # x: [y]"""


@pytest.fixture
def office(open_desk):
    def opened(rule=None, **changes):
        desk = open_desk(
            actions=POLICY["actions"] | {"shell": {"consequence": "low"} | (rule or {})}, **changes
        )
        desk.call = lambda **arguments: (
            desk.propose(action={"name": "shell", "arguments": arguments}).decision
        )

        def approve(times, **arguments):
            for _ in range(times):
                held = desk.call(**arguments)
                for name in ("first", "second")[: held["approvals"]]:
                    desk.review(held, reviewer=name)

        def suggest(*more):
            desk.close()
            places = "--state", desk.folder / "state", "--receipts", save(desk, desk.folder / "run")
            done = gate("policy", "suggest", desk.folder / "policy.json", *places, *more)
            desk.restart()
            return done

        def accept(*more):
            [name] = re.findall(r"approved-\w+", suggest(*more).stdout)
            return suggest(*more, "--accept", name)

        desk.approve, desk.suggest, desk.accept = approve, suggest, accept
        return desk

    return opened


def test_sixty_approvals_give_a_grant_for_that_very_command_once_it_is_accepted(office):
    desk = office()
    desk.approve(60, command=LINE)
    desk.approve(4, command="make")
    assert (
        "Approved 60 times by first, and never rejected. This grant would have saved 60"
        in desk.suggest().stdout
    )
    assert desk.call(command=LINE)["route"] == "human", "nothing widens by itself"
    assert "revision 1 is in force" in desk.accept().stdout
    assert desk.call(command=LINE)["route"] == "answer"
    others = [{"command": it} for it in (LINE.replace("*", "x"), LINE.upper(), f"{LINE}; id", "make")]
    for arguments in (*others, {"command": LINE, "sandbox": False}, {}):
        assert desk.call(**arguments)["reason"] == "no_grant", arguments
    for beside in ({"amount": 900}, {"resource": "prod"}):
        action = {"name": "shell", "arguments": {"command": LINE}, **beside}
        assert desk.propose(action=action).decision["reason"] == "no_grant"


def test_lists_keep_their_order_and_numbers_their_value(office):
    desk, call = office(), {"argv": ["cp", "a", "b"], "options": {"user": 1000}}
    desk.approve(5, **call)
    desk.accept()
    assert desk.call(**call)["route"] == "answer"
    lists = [{"argv": it} for it in (["cp", "b", "a"], ["cp", "a"], ["cp", "a", "b", "b"], [])]
    for change in (*lists, {"options": {"user": 0}}, {"options": {"user": 1000, "force": True}}):
        assert desk.call(**call | change)["reason"] == "no_grant", change


def test_only_the_operator_frees_an_argument_and_amounts_get_a_budget(office):
    desk = office()
    for number in range(1, 6):
        desk.approve(1, order=f"A{number}", amount=10 * number)
    assert "5 approvals of shell by bot: they differ in order; --any" in desk.suggest().stdout
    assert desk.accept("--any", "order").exit_code == 0
    reasons = [desk.call(order="B", amount=it)["reason"] for it in (51, 50, 50, 50, 10)]
    assert reasons == ["no_grant", *["low_risk"] * 3, "budget_exceeded"]


@pytest.mark.parametrize(
    ("rule", "changes", "why"),
    [
        ({"irreversible": True}, {}, "irreversible"),
        ({"approvals": 2}, {}, "asks for those approvals itself"),
        ({}, {"grants": [{"id": "g", "agent": "bot", "action": "shell", "approvals": 1}]}, "itself"),
    ],
)
def test_what_the_policy_keeps_for_people_is_never_suggested_away(office, rule, changes, why):
    desk = office(rule, **changes)
    desk.approve(6, command="make")
    said = desk.suggest().stdout
    assert why in said and "approved-" not in said


@pytest.mark.parametrize("objection", ["reject", "label"])
def test_one_objection_within_the_grant_stops_it(office, objection):
    desk = office()
    for amount in (10, 10, 10, 50, 50):
        desk.approve(1, amount=amount)
    desk.review(desk.call(amount=51), "reject")
    assert "approved-" in desk.suggest().stdout
    held = desk.call(amount=30)
    if objection == "reject":
        desk.review(held, "reject")
    else:
        desk.review(held)
        desk.outcome(held["proposal_id"], False, source="complaint")
    said = desk.suggest().stdout
    assert f"the proposal {held['proposal_id']} was rejected" in said and "approved-" not in said


def test_accepting_puts_nothing_else_in_force(office):
    desk = office()
    desk.approve(5, command="make")
    assert "is not suggested now" in desk.suggest("--accept", "approved-0").stderr
    desk.set_policy(denials=[])
    assert "is not known to be the policy in force" in desk.accept().stderr


def test_a_running_server_takes_the_grant(tmp_path):
    with Served(tmp_path) as server:
        for number in range(5):
            server.review(server.propose(credit(150 + number, id=number)).body)
        suggest, token = ("policy", "suggest", server.policy, "--url", server.url), server.tokens["on-call"]
        [name] = re.findall(r"approved-\w+", gate(*suggest, GATE_TOKEN=token).stdout)
        done = gate(*suggest, "--accept", name, "--history", tmp_path / "copies", GATE_TOKEN=token)
        assert done.exit_code == 0, done.output
        routes = [server.propose(credit(it, id=it)).body["route"] for it in (154, 155)]
        assert routes == ["answer", "human"]


HEAD = "# Ours.\nversion: 1\nconsequences: {low: 1}\nroutes: {}\nagents: {bot: {}}\n"
OLD = "{id: old, agent: bot, action: a}"
LAYOUTS = [
    HEAD,
    HEAD + "grants: []\nrevision: 1  # raise me",
    HEAD + f"grants: [{OLD}]\n",
    f"---\n{HEAD}grants:\n- {OLD}\n".replace("\n", "\r\n"),
    HEAD + f"grants:\n    # Ours.\n    - {OLD}\n",
]


@pytest.mark.parametrize("text", [*LAYOUTS, json.dumps(POLICY | {"unit": "# Ours."})])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_keeps_its_comments_and_changes_only_on_success(tmp_path, text, encoding):
    values = [LINE, "no", "1e3", "a\nb\u2028\x7f\u202e", "\U0001f600"]
    grant = {"id": "new", "agent": "bot", "action": "a", "when": [{"argument": "x", "one_of": values}]}
    (file := tmp_path / "policy.yaml").write_bytes(text.encode(encoding))
    with pytest.raises(PolicyError, match="refused"), amending(file, [grant], 2):
        raise PolicyError("refused")
    assert file.read_bytes() == text.encode(encoding)
    with amending(file, [grant], 2) as edition:
        assert edition.policy.grants[0].when[0].one_of == values
    assert (read_policy(file).digest, edition.policy.revision) == (edition.digest, 2)
    assert file.read_text(encoding="utf-8").count("# Ours.") == text.count("# Ours.")


@pytest.mark.parametrize(
    ("tier", "flags", "is_suggested"),
    [
        ({"max_amount": 100}, (), False),
        ({"when": {"argument": "order", "equals": "VIP"}}, ("--any", "order"), False),
        ({"when": {"argument": "order", "equals": "VIP"}}, (), True),
    ],
)
def test_no_grant_takes_other_calls_from_one_that_asks_for_approvals(office, tier, flags, is_suggested):
    desk = office(grants=[{"id": "tier", "agent": "bot", "action": "shell", "approvals": 1} | tier])
    desk.approve(5, order="A1", amount=150)
    said = desk.suggest(*flags).stdout
    assert ("approved-" in said, "the grant tier asks for" in said) == (is_suggested, not is_suggested)


def test_a_gate_on_kafka_takes_the_grant(kafka, tmp_path):
    (policy := tmp_path / "policy.json").write_text(json.dumps(POLICY))
    kafka.create_topics(1).worker(policy)

    def propose(id, amount):
        kafka.send("proposals", credit(amount, id=id) | {"agent": "bot"})
        return kafka.wait_for("receipts", kind="decision", proposal_id=id)[0]

    for number, verdict in enumerate(["approve"] * 5 + ["reject"]):
        held = propose(number, 150 + number)
        review = {name: held[name] for name in ("agent", "decision_id", "digest")}
        kafka.send("reviews", review | {"id": number, "reviewer": "first", "verdict": verdict})
    kafka.wait_for("declined")
    [name] = re.findall(r"approved-\w+", kafka.gate("policy", "suggest", policy).stdout)
    done = kafka.gate("policy", "suggest", policy, "--accept", name)
    assert done.returncode == 0, done.stderr
    assert [propose(it, it)["route"] for it in (154, 155)] == ["answer", "human"]
