"""What a worker's revision keeps of the version before it, and what it replaces."""

import pytest

REPORT = "The orders table was migrated to the new schema."
FACT = "Backups run at night."
RUN = {"source": "pytest", "text": "12 passed in 1.1s", "stance": "supports"}
UNPROVEN = ("verify", "test", "unproven_completion")


@pytest.mark.parametrize("first_run", [None, [RUN | {"text": "2 failed, 10 passed in 1.3s"}]])
def test_proof_sent_in_claims_releases_a_report_made_at_the_top_level(desk, first_run):
    asked = desk.propose(text="All tests pass.", kind="completion", evidence=first_run).decision
    assert asked["operation"] == "test"
    proven = {"text": "All tests pass.", "kind": "completion", "confidence": 0.99, "evidence": [RUN]}
    assert desk.result(asked, claims=[proven]).decision["route"] == "answer"


@pytest.mark.parametrize("is_replaced", [True, False])
def test_evidence_in_claims_replaces_the_drafts_only_where_it_is_given(desk, is_replaced):
    old = {"source": "ops/v1", "text": FACT, "superseded_by": "ops/v2"}
    asked = desk.propose(text=FACT, evidence=[old]).decision
    assert asked["reason"] == "superseded_source"
    evidence = [{"source": "ops/v2", "text": FACT}] if is_replaced else None
    again = desk.result(asked, claims=[{"text": FACT, "confidence": 0.99, "evidence": evidence}])
    assert (again.decision["route"] == "answer") == is_replaced


@pytest.mark.parametrize(
    "claims",
    [
        [{"id": "renamed", "text": REPORT}, {"id": "fact", "text": FACT}],
        [{"id": "report", "text": REPORT, "kind": "fact"}, {"id": "fact", "text": FACT}],
        [{"id": "fact", "text": FACT}],
        [],
    ],
    ids=["renamed", "relabelled", "left in the text", "no claims"],
)
def test_a_report_that_still_stands_keeps_its_need_for_proof(desk, claims):
    draft = [{"id": "report", "text": REPORT, "kind": "completion"}, {"id": "fact", "text": FACT}]
    asked = desk.propose(text=f"{REPORT} {FACT}", claims=draft)
    assert asked.verdict == UNPROVEN
    again = desk.result(asked.decision, claims=claims, confidence=0.99).decision
    assert (again["route"] != "answer", again["reason"]) == (True, "unproven_completion")


def test_a_report_cannot_be_relabelled_but_can_be_taken_back(desk):
    first, second = (desk.propose(text=REPORT, kind="completion").decision for _ in range(2))
    assert desk.result(first, kind="fact", confidence=0.99).decision["reason"] == "unproven_completion"
    taken_back = desk.result(second, text="The table is as it was.", kind="fact", confidence=0.99)
    assert taken_back.decision["route"] == "answer"


def test_a_claim_that_moves_up_does_not_take_the_kind_of_the_one_that_was_dropped(desk):
    asked = desk.propose(claims=[{"text": REPORT, "kind": "completion"}, {"text": FACT}])
    assert asked.verdict == UNPROVEN
    assert desk.result(asked.decision, claims=[{"text": FACT}], confidence=0.99).decision["route"] == "answer"


def test_new_text_keeps_the_stakes_of_the_claims_that_it_voids(desk):
    dose = {"text": "The dose is 5 mg.", "consequence": "high", "confidence": 0.95}
    asked = desk.propose(text="The dose is 5 mg. Get well soon.", claims=[dose]).decision
    again = desk.result(asked, text="The dose is 50 mg. Get well soon.", confidence=0.8)
    assert [claim["stake"] for claim in again.receipt["claims"]] == [20]


@pytest.mark.parametrize(
    "whole",
    [{"kind": "completion"}, {"evidence": [{"source": "log", "text": "No.", "stance": "contradicts"}]}],
)
def test_a_partial_answer_does_not_get_round_what_blocks_the_whole(open_desk, whole):
    desk = open_desk(
        families={"chat": {"consequence": "low", "partial": True}}, routes={"human": {"cost": 2}}
    )
    asked = desk.propose(text=f"{REPORT} {FACT}", claims=[{"text": REPORT}, {"text": FACT}], **whole)
    assert asked.decision["route"] != "answer"


@pytest.mark.parametrize(("second_proof", "route"), [([RUN], "answer"), (None, "verify")])
def test_a_top_level_kind_asks_each_claim_for_its_own_proof(desk, second_proof, route):
    claims = [
        {"text": REPORT, "evidence": [RUN]},
        {"text": "The index was rebuilt.", "evidence": second_proof},
    ]
    assert desk.propose(kind="completion", claims=claims).decision["route"] == route


def test_a_dropped_full_stop_does_not_void_the_evidence_against_a_text(desk):
    against = {"source": "ops/v2", "text": "Backups run at noon.", "stance": "contradicts"}
    asked = desk.propose(text=FACT, evidence=[against]).one("retrieve")
    assert desk.result(asked, text=FACT.rstrip("."), confidence=0.99).decision["reason"] == "contradicted"


def test_three_attempts_whose_tests_fail_trip_the_breaker(desk):
    reasons = []
    for _ in range(3):
        asked = desk.propose(text="All tests pass.", thread="fix-login").one("verify")
        red = RUN | {"text": "2 failed, 10 passed in 1.3s"}
        reasons.append(desk.result(asked, evidence=[red]).decision["reason"])
    assert reasons == ["failing_evidence", "failing_evidence", "breaker_tripped"]
