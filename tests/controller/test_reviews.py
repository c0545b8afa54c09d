import json

import pytest

from tests.support.desk import POLICY

ERASE = {"name": "erase", "resource": "user/7"}


def test_approval_stands_in_for_a_missing_grant(desk):
    asked = desk.credit(500).decision
    out = desk.review(asked)
    assert out.verdict == ("answer", "release", "approved")
    assert out.decision["digest"] == asked["digest"]
    assert out.receipt["approved_by"] == ["first"]


def test_approval_never_overrides_a_denial_that_came_later(desk):
    asked = desk.credit(500).decision
    desk.set_policy(denials=[{"id": "all", "action": "credit"}])
    assert desk.review(asked).verdict == ("declined", "deny", "denied")


def test_a_rejection_tells_the_agent_why(desk):
    out = desk.review(desk.credit(500).decision, "reject", note="Too much.")
    assert (out.verdict, out.decision["detail"]) == (("declined", "reject", "rejected"), "Too much.")


def test_an_irreversible_action_waits_for_two_different_people_across_a_restart(desk):
    asked = desk.propose(action=ERASE, confidence=1).decision
    assert (asked["reason"], asked["approvals"]) == ("irreversible", 2)
    for same_person in ("first", "first", "FIRST", " first", "fi\u200brst", "\uff46irst"):
        assert desk.review(asked, reviewer=same_person).decisions == []
    desk.restart()
    assert desk.review(asked, reviewer="second").one("answer")


@pytest.mark.parametrize("name", ["bot", "Bot ", "\u200b"])
def test_an_agent_cannot_review_itself(desk, name):
    assert "other than the agent" in desk.review(desk.credit(500).decision, reviewer=name).error


def test_the_same_approval_twice_releases_once_also_across_a_restart(desk):
    asked = desk.credit(500).decision
    desk.review(asked, id="v")
    desk.restart()
    assert desk.review(asked, id="v") == []
    assert "closed" not in str(desk.log)
    assert desk.review(asked, id="w").error
    assert len(desk.log.on("answer")) == 1


def test_an_approval_holds_only_for_the_content_that_was_shown(desk):
    small, large = desk.credit(200).decision, desk.credit(9_000).decision
    assert "digest" in desk.review(large, digest=small["digest"]).error


def test_an_approved_id_cannot_be_resubmitted_with_another_amount(desk):
    asked = desk.credit(200, id="p").decision
    desk.review(asked)
    assert "other content" in desk.credit(1_000, id="p").error
    reordered = dict(reversed(asked["proposal"].items()))
    assert desk.raw("proposals", json.dumps(reordered, indent=2).encode()) == []


def test_an_approval_expires_while_it_waits_for_the_other(open_desk):
    desk = open_desk(routes={"human": {"cost": 2, "approval_ttl": "10m"}})
    asked = desk.propose(action=ERASE).decision
    desk.review(asked, reviewer="first")
    desk.wait(601)
    assert desk.review(asked, reviewer="second").decisions == []
    assert desk.review(asked, reviewer="first").one("answer")


def test_the_approval_of_someone_taken_off_the_roster_lapses(open_desk):
    desk = open_desk(reviewers=["first", "second", "third"])
    asked = desk.propose(action=ERASE).decision
    desk.review(asked, reviewer="first")
    desk.set_policy(reviewers=["second", "third"])
    assert desk.review(asked, reviewer="second").decisions == []
    assert desk.review(asked, reviewer="third").receipt["approved_by"] == ["second", "third"]


def test_reviews_answered_in_reverse_order_each_get_their_own_verdict(desk):
    asked = [desk.credit(200 + n, id=n).decision for n in range(3)]
    for decision, verdict in zip(reversed(asked), ("approve", "reject", "approve"), strict=True):
        desk.review(decision, verdict)
    assert [it["proposal"]["action"]["amount"] for it in desk.log.on("answer")] == [202, 200]
    assert desk.log.one("declined")["proposal_id"] == 1


def test_an_approval_after_the_time_out_releases_nothing_and_is_no_label(desk):
    asked = desk.credit(500).decision
    learned = desk.status()["learning"]["models"]["default"]["families"]
    desk.now += 3_601  # no tick: the review itself finds the timer due
    out = desk.review(asked)
    assert out.verdict == ("declined", "expire", "expired")
    assert out.receipt["time"] == desk.now - 1
    assert out.one("dead-letter") and desk.status()["learning"]["models"]["default"]["families"] == learned


@pytest.mark.parametrize("verdict", ["Not safe.", "false", "", "APPROVE", True])
def test_an_unclear_verdict_is_a_dead_letter(desk, verdict):
    assert "verdict" in desk.review(desk.credit(500).decision, verdict).error


def test_an_edit_within_the_grant_is_released_as_edited(desk):
    out = desk.review(
        desk.credit(500).decision, "edit", action={"name": "credit", "resource": "cart/1", "amount": 50}
    )
    assert out.verdict == ("answer", "release", "edited")
    assert out.decision["proposal"]["action"]["amount"] == 50


def test_an_edit_that_raises_the_amount_meets_authority_again(desk):
    asked = desk.credit(500).decision
    out = desk.review(asked, "edit", action={"name": "credit", "resource": "cart/1", "amount": 5_000})
    assert out.verdict == ("human", "approve", "no_grant")
    assert "closed" in desk.review(asked).error
    held = {"name": "credit", "resource": "cart/held-1", "amount": 5}
    assert "would decline this version (denied" in desk.review(out.decision, "edit", action=held).error
    assert desk.review(out.decision).decision["proposal"] == out.decision["proposal"]
    assert desk.status()["reviews"]["depth"] == 0


def test_an_edit_voids_earlier_approvals(desk):
    asked = desk.propose(action=ERASE).decision
    desk.review(asked, reviewer="first")
    again = desk.review(asked, "edit", "second", action=ERASE | {"resource": "user/8"}).one("human")
    assert desk.review(again, reviewer="second").decisions == []
    assert desk.review(again, reviewer="first").one("answer")["proposal"]["action"]["resource"] == "user/8"


def test_revised_fields_need_the_verdict_edit(desk):
    assert "edit" in desk.review(desk.credit(500).decision, "approve", text="Changed.").error


def test_a_reviewer_cannot_release_work_that_is_with_a_worker(desk):
    asked = desk.propose(family="orders", confidence=0.7).one("retrieve")
    assert "takes no review" in desk.review(asked).error


def test_an_idempotency_key_is_held_during_review_and_freed_by_a_rejection(desk):
    asked = desk.credit(500, key="k").decision
    assert desk.credit(5, key="k").verdict == ("declined", "deny", "repeated_idempotency_key")
    desk.review(asked, "reject")
    assert desk.credit(5, key="k").one("answer")
    assert desk.credit(5, key="k").decision["reason"] == "repeated_idempotency_key"


def test_a_review_can_still_end_a_case_after_the_human_route_is_removed(desk):
    asked = desk.propose(action=ERASE).decision
    desk.set_policy(routes={"retrieve": POLICY["routes"]["retrieve"]})
    out = desk.review(asked, "edit", action=ERASE | {"resource": "user/8"})
    assert out.verdict == ("declined", "abstain", "no_reviewers")


def test_a_revision_cannot_shed_or_change_the_idempotency_key(desk):
    asked, action = desk.credit(500, key="k").decision, {"name": "credit", "resource": "cart/1", "amount": 50}
    assert "cannot change it" in desk.review(asked, "edit", action=action | {"idempotency_key": "j"}).error
    assert desk.review(asked, "edit", action=action).one("answer")
    assert desk.credit(50, key="k").decision["reason"] == "repeated_idempotency_key"


def test_edits_cannot_keep_a_case_open_for_ever(desk):
    asked = desk.propose(action=ERASE).decision
    for n in range(10):
        asked = desk.review(asked, "edit", text=f"Version {n}.").one("human")
    assert "approve or reject" in desk.review(asked, "edit", text="Once more.").error


QUOTING = {
    "text": "The fee is 40 euros. Pay by Friday.",
    "claims": [{"id": "fee", "text": "The fee is 40 euros."}, {"id": "day", "text": "Pay by Friday."}],
}
NEW_CLAIMS = [{"id": "fee", "text": "The fee is 14 euros."}, QUOTING["claims"][1]]
NEW_TEXT = "The fee is 14 euros. Pay by Friday."


@pytest.mark.parametrize(
    "edit",
    [
        {"claims": NEW_CLAIMS},
        {"claims": NEW_CLAIMS, "text": QUOTING["text"] + " Thanks."},
        {"claims": QUOTING["claims"][1:]},
        {"claims": QUOTING["claims"], "text": NEW_TEXT},
    ],
)
def test_an_edit_cannot_leave_the_text_and_its_claims_apart(desk, edit):
    desk.control("withdraw", agent="bot")
    asked = desk.propose(**QUOTING).decision
    assert "claim 'fee'" in desk.review(asked, "edit", **edit).error
    released = desk.review(asked, "edit", claims=NEW_CLAIMS, text=NEW_TEXT).one("answer")
    assert released["proposal"]["text"] == NEW_TEXT


def test_a_claim_that_a_worker_corrects_changes_in_the_text_too(desk):
    asked = desk.propose(**QUOTING, confidence=0.5).decision
    assert desk.result(asked, claims=NEW_CLAIMS).decision["proposal"]["text"] == NEW_TEXT
