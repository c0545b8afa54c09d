import pytest

from tests.support.desk import POLICY


def doubted(desk, **fields):
    decision = desk.propose(**{"family": "orders", "confidence": 0.7, **fields}).decision
    assert decision["route"] == "retrieve"
    return decision


def test_a_repaired_version_is_decided_again_and_is_what_goes_out(desk):
    asked = doubted(desk)
    out = desk.result(asked, text="Delivery takes three days.", confidence=0.99)
    released = out.one("answer")
    assert (released["round"], released["proposal"]["text"]) == (1, "Delivery takes three days.")
    assert released["digest"] != asked["digest"] and released["decision_id"] != asked["decision_id"]
    assert out.receipt["claims"][0]["changed"] is True


@pytest.mark.parametrize(("fields", "changed"), [({}, None), ({"text": "Delivery takes two days."}, False)])
def test_only_a_result_with_content_says_whether_it_agrees(desk, fields, changed):
    assert desk.result(doubted(desk), **fields).receipt["claims"][0]["changed"] is changed


def test_new_text_voids_the_old_scores_but_keeps_the_stake(open_desk):
    desk = open_desk(routes={"retrieve": {"cost": 0.2}})
    claims = [{"text": "It is safe.", "confidence": 0.99, "consequence": "high"}]
    out = desk.result(doubted(desk, claims=claims), text="Something else entirely.")
    assert not {"claims", "confidence"} & out.decision["proposal"].keys()
    [claim] = out.receipt["claims"]
    assert claim["stake"] == 20 and "confidence" not in claim["signals"]


def test_rewording_a_completion_claim_does_not_shed_its_need_for_proof(desk):
    asked = desk.propose(claims=[{"text": "The migration is done.", "kind": "completion"}]).one("verify")
    assert desk.result(asked, text="Migration: yes.", confidence=0.999).on("answer") == []


def test_a_claim_that_was_not_sent_for_repair_keeps_its_probability(desk):
    claims = [
        {"id": "fact", "text": "It ships today.", "confidence": 0.6},
        {"id": "sum", "text": "2 + 2 = 4", "kind": "calculation", "confidence": 0.999},
    ]
    asked = doubted(desk, claims=claims)
    assert asked["repair"] == ["fact"]
    before = {it["id"]: it["p"] for it in asked["claims"]}
    after = {it["id"]: it["p"] for it in desk.result(asked, confidence=0.99).receipt["claims"]}
    assert after["sum"] == before["sum"] and after["fact"] > before["fact"]


def test_a_failed_repair_never_releases_the_draft(desk):
    out = desk.result(doubted(desk), "failed")
    assert out.receipt["barred"] == {"answer": "repair_failed", "retrieve": "futile"}
    assert out.decision["route"] in ("verify", "human")


def test_a_repair_that_changed_nothing_is_not_repeated_but_one_that_did_may_be(open_desk):
    desk = open_desk(max_rounds=5)
    assert desk.result(doubted(desk), confidence=0.5).receipt["barred"] == {"retrieve": "futile"}
    desk = open_desk(max_rounds=5)
    assert desk.result(doubted(desk), text="Or next week.", confidence=0.5).receipt["barred"] == {}


def gain(receipt, route):
    return receipt["losses"]["answer"] - receipt["losses"][route] + receipt["terms"][route]["cost"]


def test_a_route_is_worth_a_third_to_a_claim_that_it_has_worked_on_and_other_routes_as_much_as_ever(
    open_desk,
):
    desk = open_desk(routes={"retrieve": {"cost": 0.2}, "verify": {"cost": 0.3}}, max_rounds=3)
    first = desk.result(doubted(desk), text="Or next week.", confidence=0.01)
    assert gain(first.receipt, "retrieve") == pytest.approx(gain(first.receipt, "verify") / 3, rel=0.02)
    second = desk.result(first.one("verify"), text="Or never.", confidence=0.01).receipt
    for route in ("retrieve", "verify"):
        assert second["terms"][route]["branches"][-1] == pytest.approx([2 / 3, second["losses"]["answer"]])


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_repairs_stop_at_max_rounds(open_desk, rounds):
    desk = open_desk(max_rounds=rounds, routes={"retrieve": {"cost": 0.01}})
    out, repairs = desk.propose(family="orders", confidence=0.3), 0
    while out.decision["route"] == "retrieve":
        repairs += 1
        out = desk.result(out.decision, text=f"Guess number {repairs}.", confidence=0.1)
    assert repairs == rounds
    assert out.receipt["barred"]["retrieve"] == "max_rounds"


def test_repairs_stop_at_the_spending_cap_by_what_they_really_cost(open_desk):
    desk = open_desk(max_spend=0.8, max_rounds=5)
    out = desk.result(doubted(desk), text="Or next week.", confidence=0.4, cost=0.7)
    assert out.receipt["barred"] == {"retrieve": "max_spend", "verify": "max_spend"}
    assert out.receipt["spent"] == 0.7


@pytest.mark.parametrize(
    "routes",
    [
        {"retrieve": {"cost": 0.2, "timeout": 30}},
        POLICY["routes"] | {"retrieve": {"cost": 0.2, "timeout": 30, "on_timeout": "decline"}},
    ],
)
def test_a_time_out_with_no_person_to_go_to_is_declined_and_a_late_result_releases_nothing(open_desk, routes):
    desk = open_desk(routes=routes)
    asked = doubted(desk)
    assert desk.wait(30).verdict == ("declined", "expire", "expired")
    assert "closed" in desk.result(asked, confidence=0.99).error


def test_a_time_out_goes_to_a_person_who_times_out_in_turn(desk):
    doubted(desk)
    assert [(it["route"], it["reason"]) for it in desk.wait(86_400).decisions] == [
        ("human", "expired"),
        ("declined", "expired"),
    ]


def test_a_refused_result_leaves_the_case_waiting_and_its_id_free(desk):
    asked = doubted(desk)
    assert "confidence" in desk.result(asked, id="r", confidence=85).error
    assert "needs one of" in desk.result(asked, id="r", text=" ").error
    assert desk.result(asked, id="r", confidence=0.99).one("answer")


def test_a_case_cannot_grow_past_the_message_limit(desk):
    asked = doubted(desk, metadata={"padding": "x" * 200_000})
    assert "the limit is" in desk.result(asked, text="y " * 50_000).error


def test_a_worker_cannot_answer_for_a_reviewer_or_for_another_agent(desk):
    assert "waits for a person" in desk.result(desk.credit(500).decision).error
    assert "has no decision" in desk.result(doubted(desk), agent="other-bot").error


def test_a_result_that_raises_the_amount_meets_authority_again(desk):
    asked = desk.credit(50, family="orders", confidence=0.7).decision
    out = desk.result(
        asked, action={"name": "credit", "resource": "cart/1", "amount": 5_000}, confidence=0.999
    )
    assert out.verdict == ("human", "approve", "no_grant")


@pytest.mark.parametrize(
    ("change", "route"),
    [({"grants": []}, "human"), ({"denials": [{"id": "all", "action": "credit"}]}, "declined")],
)
def test_a_grant_revoked_during_a_repair_stops_the_release(desk, change, route):
    asked = desk.credit(50, family="orders", confidence=0.7).one("retrieve")
    desk.set_policy(**change)
    assert desk.result(asked, confidence=0.999).decision["route"] == route


def test_a_withdrawal_holds_for_repairs_under_way_but_not_for_reviewed_work(desk):
    asked = doubted(desk)
    desk.control("withdraw", agent="bot")
    out = desk.result(asked, confidence=0.999)
    assert out.verdict == ("human", "review", "withdrawn")
    assert desk.review(out.decision).one("answer")


def fail_in_thread(desk, thread, family="chat"):
    desk.result(desk.credit(5, thread=thread, family=family, confidence=0.9999).one("answer"), "failed")


def test_three_failures_in_a_thread_send_it_to_a_person_under_any_id(desk):
    fail_in_thread(desk, "t")
    desk.review(desk.credit(500, thread="t").decision, "reject")
    desk.outcome(desk.propose(thread="t").one("answer")["proposal_id"], False)
    desk.restart()
    assert desk.propose(thread="t").verdict == ("human", "review", "breaker_tripped")
    assert desk.propose(thread="u").one("answer")
    assert desk.propose(thread="t", agent="other-bot").one("answer")


def test_the_breaker_is_set_per_family_and_a_success_resets_it(open_desk):
    desk = open_desk(families={"sql": {"consequence": "low", "breaker": 5}})
    for _ in range(5):
        fail_in_thread(desk, "t", "sql")
    released = desk.review(desk.credit(5, thread="t", family="sql").one("human")).one("answer")
    desk.result(released, "done")
    assert desk.propose(thread="t", family="sql").one("answer")


def test_a_rejection_and_a_wrong_outcome_of_one_proposal_are_one_failure(desk):
    for _ in range(2):
        asked = desk.credit(500, thread="t").decision
        desk.review(asked, "reject")
        desk.outcome(asked["proposal_id"], False, "review")
    assert desk.propose(thread="t").one("answer")


def test_new_text_starts_from_the_weakest_claim_not_from_the_leftover_text(desk):
    claims = [{"text": "It ships today.", "confidence": 0.6}]
    asked = doubted(desk, text="It ships today. Thank you.", claims=claims, confidence=0.999)
    [claim] = desk.result(asked, text="It ships on Monday.").receipt["claims"]
    assert claim["p_before"] == min(it["p"] for it in asked["claims"])
