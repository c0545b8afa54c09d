import hashlib
import json

import pytest

HUMAN = {"cost": 2, "error": 0.01, "timeout": "1h"}


def test_the_same_doubt_takes_a_dearer_route_as_the_stake_rises(desk):
    routes = [
        desk.propose(confidence=0.8, consequence=level).decision["route"] for level in ("low", "medium")
    ]
    assert routes == ["answer", "retrieve"]
    assert desk.propose(confidence=0.2, consequence="high").decision["route"] == "human"


def test_a_proposal_can_raise_its_level_but_not_lower_it(desk):
    assert desk.propose(family="orders", consequence="low").receipt["level"] == "medium"
    assert desk.propose(family="orders", consequence="high").receipt["level"] == "high"
    claims = [{"text": "One thing holds.", "consequence": "low"}]
    assert desk.propose(claims=claims, consequence="high").receipt["claims"][0]["stake"] == 20


@pytest.mark.parametrize("family", [None, "made-up"])
def test_a_missing_or_unlisted_family_gets_the_highest_level_unless_there_is_a_default(open_desk, family):
    assert open_desk().propose(family=family).receipt["level"] == "high"
    assert (
        open_desk(families={"default": {"consequence": "low"}}).propose(family=family).receipt["level"]
        == "low"
    )


def test_one_bad_claim_is_not_hidden_by_good_ones(desk):
    good = [{"id": f"g{n}", "text": f"Aisle {n} is open.", "confidence": 0.9999} for n in range(4)]
    bad = {"id": "bad", "text": "The lift is safe.", "confidence": 0.3, "consequence": "medium"}
    decision = desk.propose(claims=[*good, bad]).decision
    assert decision["route"] == "retrieve"
    assert decision["repair"][0] == "bad"


def test_text_that_no_claim_covers_is_scored_too(desk):
    claims = [{"text": "The shop is open.", "confidence": 0.99}]
    receipt = desk.propose(
        text="The shop is open. Bleach is safe to drink.", claims=claims, confidence=None
    ).receipt
    assert len(receipt["claims"]) == 2
    assert receipt["route"] != "answer"


@pytest.mark.parametrize("confidence", [0.05, 0.4, 0.7, 0.9, 0.999])
@pytest.mark.parametrize("level", ["low", "medium", "high"])
def test_the_receipt_is_enough_to_recompute_the_decision(desk, confidence, level):
    claims = [
        {"text": "It ships today.", "confidence": confidence},
        {"text": "It is blue.", "confidence": 0.95},
    ]
    out = desk.propose(claims=claims, consequence=level)
    receipt, terms = out.receipt, out.receipt["terms"]
    stakes = sum(claim["stake"] for claim in receipt["claims"])
    losses = {
        "answer": sum(claim["stake"] * (1 - claim["p"]) for claim in receipt["claims"]),
        "human": terms["human"]["cost"] + terms["human"]["error"] * stakes,
        "declined": stakes,
    }
    for route in ("retrieve", "verify"):
        term = terms[route]
        left = sum(chance * min(risk, term["fallback"]) for chance, risk in term["branches"])
        losses[route] = term["cost"] + term["further_cost"] + left
    assert receipt["losses"] == pytest.approx(losses)
    assert out.decision["route"] == min(receipt["permitted"], key=losses.get)
    assert receipt["decision_id"] == out.decision["decision_id"]
    assert "ships today" not in json.dumps(receipt)


def test_the_digest_covers_exactly_the_proposal_that_is_emitted(desk):
    decision = desk.credit(12.5, metadata={"z": None, "a": ["é"]}).decision
    form = json.dumps(decision["proposal"], sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert decision["digest"] == "sha256:" + hashlib.sha256(form.encode()).hexdigest()
    assert decision["proposal"]["metadata"] == {"z": None, "a": ["é"]}


def test_the_quick_check_settles_work_that_is_safer_than_any_help_is_cheap(desk):
    assert desk.propose(confidence=0.99).receipt["path"] == "fast"
    assert desk.propose(confidence=0.6).receipt["path"] == "slow"


def test_an_unlisted_agent_is_declined_before_any_arithmetic(desk):
    out = desk.propose(agent="stranger")
    assert out.verdict == ("declined", "deny", "unlisted_agent")
    assert out.receipt["claims"] == []


def test_abstaining_is_chosen_only_where_the_policy_prices_it_low(open_desk):
    assert open_desk(routes={}).propose(confidence=0.05).decision["route"] == "answer"
    cheap = open_desk(routes={"declined": {"cost": 0.3}})
    assert cheap.propose(confidence=0.05).verdict == ("declined", "abstain", "least_loss")


def test_a_route_that_cannot_finish_before_the_deadline_is_not_on_offer(desk):
    out = desk.propose(family="orders", confidence=0.6, deadline=desk.now + 20)
    assert out.receipt["barred"] == {"retrieve": "too_slow", "verify": "too_slow"}


def test_a_measured_duration_brings_a_route_back_within_a_deadline(desk):
    for _ in range(3):
        asked = desk.propose(family="orders", confidence=0.7).decision
        desk.wait(2)
        desk.result(asked, confidence=0.99)
    out = desk.propose(family="orders", confidence=0.7, deadline=desk.now + 20)
    assert out.decision["route"] == "retrieve"
    assert 2 < out.receipt["terms"]["retrieve"]["seconds"] < 4
    assert desk.wait(9) == []
    assert desk.wait(1).verdict == ("human", "review", "expired")
    assert desk.wait(10).verdict == ("declined", "expire", "expired")


def test_a_route_that_really_costs_more_than_listed_loses_its_place(open_desk):
    desk = open_desk(routes={"retrieve": {"cost": 0.2}, "verify": {"cost": 0.3}})
    asked = desk.propose(family="orders", confidence=0.7).one("retrieve")
    desk.result(asked, cost=4_200)
    out = desk.propose(family="orders", confidence=0.7)
    assert out.decision["route"] == "verify"
    assert 0.5 < out.receipt["terms"]["retrieve"]["cost"] < 2
    [row] = [row for row in desk.status()["routes"] if row["route"] == "retrieve"]
    assert (row["family"], row["in_flight"], row["extra_cost"]) == ("orders", 0, pytest.approx(1.8))


def test_a_proposal_that_arrives_after_its_deadline_is_not_released(desk):
    assert desk.propose(deadline=desk.now - 1).verdict == ("declined", "expire", "expired")


def test_a_filling_queue_keeps_its_last_places_for_the_riskiest(open_desk):
    desk = open_desk(routes={"human": HUMAN | {"capacity": 10}})
    mild = [desk.propose(family="orders", confidence=0.4).decision["route"] for _ in range(10)]
    assert mild[0] == "human" and mild[-1] == "declined"
    assert desk.status()["reviews"]["depth"] < 10
    assert desk.propose(confidence=0.1, consequence="high").decision["route"] == "human"


def test_overflow_that_needs_a_person_is_declined_until_a_place_is_free(open_desk):
    desk = open_desk(agents={"bot": {"review_capacity": 2}, "other-bot": {}})
    first, _ = desk.credit(500).decision, desk.credit(500)
    assert desk.credit(500).verdict == ("declined", "abstain", "queue_full")
    assert desk.credit(500, agent="other-bot").decision["route"] == "human"
    assert desk.status()["reviews"] == {"depth": 2, "capacity": 2, "oldest_at": desk.now}
    desk.review(first, "reject")
    assert desk.credit(500).decision["route"] == "human"


def test_what_needs_a_person_is_declined_where_there_is_none(open_desk):
    assert open_desk(routes={}).credit(500).verdict == ("declined", "abstain", "no_reviewers")


def test_open_cases_are_capped(open_desk):
    desk = open_desk(limits={"open_cases": 1})
    desk.credit(500)
    assert desk.credit(500).verdict == ("declined", "abstain", "too_many_open_cases")


def test_the_policy_can_choose_another_repair_for_a_kind_of_doubt(open_desk):
    fields = {"family": "orders", "kind": "calculation", "confidence": 0.7}
    assert open_desk().propose(**fields).verdict[:2] == ("verify", "calculate")
    assert open_desk(repairs={"calculation": "search"}).propose(**fields).verdict[:2] == (
        "retrieve",
        "search",
    )
    families = {"orders": {"consequence": "medium", "repairs": {"calculation": "solve"}}}
    desk = open_desk(repairs={"calculation": "search"}, families=families)
    assert desk.propose(**fields).verdict[:2] == ("verify", "solve")


def test_a_partial_answer_releases_the_supported_claims_and_nothing_of_the_others(open_desk):
    claims = [
        {"id": "hours", "text": "We open at nine.", "confidence": 0.99},
        {"id": "sum", "text": "Your total is 12 + 30 = 52.", "kind": "calculation", "confidence": 0.99},
    ]
    text = " ".join(claim["text"] for claim in claims)
    desk = open_desk(families={"chat": {"consequence": "low", "partial": True}})
    decision = desk.propose(text=text, claims=claims).one("answer")
    assert (decision["operation"], decision["gaps"]) == ("partial", ["sum"])
    assert decision["proposal"]["text"] == "We open at nine."
    assert "12 + 30" not in json.dumps(decision)
    form = json.dumps(decision["proposal"], sort_keys=True, separators=(",", ":"))
    assert decision["digest"].endswith(hashlib.sha256(form.encode()).hexdigest())
    assert open_desk().propose(text=text, claims=claims).on("answer") == []
    assert desk.credit(5, text=text, claims=claims).on("answer") == []


def test_audits_and_exploration_happen_as_often_as_their_receipts_say(open_desk):
    desk = open_desk(audit_rate=0.2, learning={"exploration": {"rate": 0.1}})
    receipts = [desk.propose().receipt for _ in range(400)]
    explored = [it for it in receipts if it["reason"] == "exploration"]
    assert 20 < len(explored) < 65
    assert all(it["audited"] and it["route"] in it["permitted"] for it in explored)
    expected = sum(it["audit_probability"] for it in receipts)
    assert sum(it["audited"] for it in receipts) == pytest.approx(expected, abs=30)
    assert all(desk.credit(500).decision["route"] == "human" for _ in range(40))


def test_the_audit_seed_changes_which_proposals_are_drawn(open_desk):
    desks = [
        open_desk(audit_rate=0.5, audit_seed=seed, learning={"raised_audits": {"to_learn": 0}})
        for seed in ("a", "a", "b")
    ]
    first, again, other = ([desk.propose().receipt["audited"] for _ in range(30)] for desk in desks)
    assert first == again != other
