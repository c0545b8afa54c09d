"""Judges, complaints and the promises of a policy, through the whole core."""

import json
import random
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.learning.detectors import complaints
from gate.learning.trace import Scope
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.support.helpdesk import Helpdesk, coin, good, graded, lenient


@pytest.fixture
def open_helpdesk(tmp_path):
    with ExitStack() as stack:

        def open_one(**changes):
            desk = Helpdesk(tmp_path, **changes)
            stack.enter_context(desk.gate)
            return desk

        yield open_one


def honest(rng):
    return rng.betavariate(6, 1.5)


def gate(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("judge", [good, graded])
def test_a_judge_finds_a_drop_and_a_rollback_restores_trust(open_helpdesk, judge):
    desk = open_helpdesk()
    desk.run(1_200, 0.88, judge)
    assert desk.learning["models"]["default"]["judges"]["grader"]["useful"] and not desk.events("withdrawn")
    desk.run(200, 0.55, judge)
    [withdrawal] = desk.events("withdrawn")
    assert desk.events("judge_shift")[0]["at"] < withdrawal["at"]
    assert "withdrawal of 'bot' is in force" in gate("evaluate", desk.receipts).stdout
    desk.run(500, 0.55, judge)
    assert desk.events("awaits_acceptance") and not desk.events("reinstated")
    desk.run(900, 0.88, judge)
    assert desk.events("calibration_restored") and desk.run(100, 0.88, judge) == 1


def test_a_judge_that_breaks_is_named_and_withdraws_nobody(open_helpdesk):
    desk = open_helpdesk()
    desk.run(1_000, 0.85, good)
    desk.run(600, 0.85, coin)
    assert [it["evidence"]["reporter"] for it in desk.events("judge_changed")] == ["grader"]
    assert not desk.events("withdrawn")
    assert not desk.learning["models"]["default"]["judges"]["grader"]["useful"]


@pytest.mark.parametrize("judge", [coin, lenient])
def test_a_useless_judge_changes_no_probability(open_helpdesk, judge):
    def weights(judge):
        desk, draw = (
            open_helpdesk(seed=bool(judge), learning={"raised_audits": {"to_learn": 0}}),
            random.Random(1),
        )
        desk.rng.seed(0)
        desk.run(600, 0.85, judge and (lambda _, is_right: judge(draw, is_right)))
        return desk.learning["models"]["default"]["families"]["chat"]["weights"]

    assert weights(judge) == weights(None)


def test_a_person_needs_no_supersedes_to_follow_a_judge(open_desk):
    desk = open_desk(audit_rate=1)
    desk.propose(id="p")
    sent = [(True, "judge"), (False, "audit"), (True, "judge")]
    statuses = [desk.outcome("p", word, source).one("receipts")["status"] for word, source in sent]
    assert statuses == ["judged", "learned", "repeated"]
    model = desk.status()["learning"]["models"]["default"]
    assert (model["accuracy"], model["judges"]["judge"]["agreement"]) == (0, 0)


def test_a_thread_is_judged_as_a_whole(open_desk):
    desk = open_desk(audit_rate=1)
    for name, thread in (("a", "long"), ("b", "long"), ("c", "short")):
        desk.propose(id=name, thread=thread)
    receipts = desk.outcome(None, False, thread="long").on("receipts")
    assert [(it["proposal_id"], it["status"]) for it in receipts] == [("a", "judged"), ("b", "judged")]
    assert desk.outcome(None, False, thread="short").one("receipts")["status"] == "learned"
    assert "has no scored proposal" in desk.outcome(None, False, thread="other").error
    assert "either proposal_id or thread" in desk.outcome("a", False, thread="long").error
    assert "score is for the source judge" in desk.outcome("a", None, score=0.5).error


def test_the_number_of_judges_is_bounded(desk):
    desk.propose(id="p")
    for number in range(16):
        desk.outcome("p", True, "judge", reporter=f"judge-{number}")
    assert "16 judges already" in desk.outcome("p", True, "judge", reporter="one-more").error


def test_a_rise_in_complaints_warns_and_raises_the_audits(open_helpdesk):
    desk = open_helpdesk()
    desk.run(1_500, 0.9, complaints=0.01)
    assert not desk.events("complaints_rising")
    desk.run(200, 0.9, complaints=0.1)
    assert desk.events("complaints_rising") and desk.learning["audit_rate"] == 1


def test_the_first_audits_come_early_and_within_the_reserve(open_helpdesk):
    desk = open_helpdesk(consequences={"low": 1})
    desk.run(1_000, 0.9)
    receipts = [json.loads(line) for line in desk.receipts.read_text().splitlines()]
    chances = [it["audit_probability"] for it in receipts if it["kind"] == "decision"]
    assert chances[0] == 1 and chances[-1] == 0.02
    assert 600 - desk.learning["audit_reserve"] <= sum(it - 0.02 for it in chances) <= 180 + 7.5


def test_the_cap_holds_from_the_start_and_its_receipts_replay(open_helpdesk):
    desk = open_helpdesk(agents={"bot": {"max_error": 0.08}}, consequences={"low": 1}, audit_rate=0.3)
    assert desk.run(5, honest) == 0 and desk.learning["error_caps"][0]["standing"] == "too_few_audits"
    assert desk.run(2_500, honest) > 0.25  # without the cap nearly all would go, a fifth of them wrong
    assert 1 - sum(desk.released) / len(desk.released) < 0.09
    [cap] = desk.learning["error_caps"]
    assert cap["low"] < cap["error"] < cap["high"] and cap["standing"] in ("below", "consistent")
    assert gate("replay", desk.receipts).exit_code == 0
    assert "against a max_error of 8.0%" in gate("evaluate", desk.receipts).stdout
    assert "Set max_error: 0.1." in gate("tradeoff", desk.receipts, "--error", 0.1).stdout
    assert "Expect 30% of drafts" in gate("tradeoff", desk.receipts, "--reviews", 0.31).stdout


def test_audits_that_break_the_cap_raise_an_alert(open_helpdesk):
    desk = open_helpdesk(families={"chat": {"max_error": 0.05}}, audit_rate=1)
    desk.run(250, 0.99)
    desk.run(12, 0.0)
    desk.run(60, 0.3)
    assert desk.events("error_above_cap") or desk.events("withdrawn")
    assert desk.run(50, 0.3) == 0


def test_an_agent_that_honestly_falls_below_min_accuracy_stays_withdrawn_until_it_is_back(open_helpdesk):
    desk = open_helpdesk(agents={"bot": {"min_accuracy": 0.6}}, audit_rate=0.5)
    desk.run(600, honest)
    desk.run(900, lambda rng: rng.betavariate(2, 3))
    assert [it["cause"] for it in desk.events("withdrawn")] == ["low_accuracy"] and not desk.events(
        "reinstated"
    )
    desk.run(300, honest)
    assert desk.events("reinstated")[0]["evidence"]["accuracy"] >= 0.6


def test_a_judge_narrows_the_evaluation_and_is_no_label(open_helpdesk):
    desk = open_helpdesk(consequences={"low": 1}, audit_rate=0.1)
    desk.run(1_500, 0.8, lambda rng, is_right: {"correct": is_right != (rng.random() < 0.03)})
    plain = desk.receipts.with_name("plain.jsonl")
    plain.write_text("".join(it for it in desk.receipts.read_text().splitlines(True) if '"judge"' not in it))
    both = [json.loads(gate("evaluate", it, "--json").stdout)["overall"] for it in (desk.receipts, plain)]
    judged, alone = (it["accuracy"]["high"] - it["accuracy"]["low"] for it in both)
    assert both[0]["labels"] == both[1]["labels"] and judged < 0.7 * alone
    assert both[0]["accuracy"]["low"] < 0.8 < both[0]["accuracy"]["high"]


def test_a_policy_in_words_agrees_with_the_gate(open_helpdesk):
    words = gate("policy", "explain", open_helpdesk().policy).stdout
    assert "An answer in chat is released from 75%, and reviewed below that." in words


def test_the_cap_lets_a_recovered_agent_back(open_helpdesk):
    desk = open_helpdesk(agents={"bot": {"max_error": 0.08}}, audit_rate=0.3, withdrawal={"min_outcomes": 60})
    for _ in range(2):
        desk.run(700, 0.97), desk.run(60, 0.3)
    desk.run(1_200, 0.97)
    assert desk.run(200, 0.97) > 0.5


def test_each_cap_is_shown_as_it_is_set(open_helpdesk):
    desk = open_helpdesk(agents={"bot": {"max_error": 0.02}}, families={"default": {"max_error": 0.3}})
    assert {it["family"]: it["max_error"] for it in desk.learning["error_caps"]} == {
        None: 0.02,
        "default": 0.3,
    }


def test_a_hold_for_low_accuracy_can_end_after_its_family_is_dropped(open_helpdesk):
    desk = open_helpdesk(families={"chat": {"min_accuracy": 0.8}}, audit_rate=1)
    desk.run(100, lambda _: 0.3)
    assert desk.events("low_accuracy")
    policy = json.loads(desk.policy.read_text()) | {"families": {}, "revision": 1}
    desk.send("control", agent=None, operator="on-call", command="set_policy", policy=policy)
    desk.run(300, lambda _: 0.99)
    assert desk.learning["holds"] == []


def test_proposals_before_the_first_counted_complaint_are_not_taken_for_calm():
    state, scope = State(SqliteStore(None)), Scope("bot", "default", "chat")
    assert not any(complaints.update(state, scope, at) for at in range(100_000, 110_000, 100))
