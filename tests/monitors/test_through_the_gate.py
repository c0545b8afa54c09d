"""Faults that a gate must meet with a bounded route, through the real embedded gate."""

import pytest

SOURCES = [
    {"match": "agreement/2019", "rank": 2, "superseded_by": "agreement/2026"},
    {"match": "agreement/2026", "rank": 2},
    {"match": "lease", "rank": 2, "amended_by": "lease/rider"},
    {"match": "lease/rider", "rank": 2},
    {"match": "quote", "rank": 2, "max_age": "7d"},
]
NOTICE = "The notice period is 30 days."
GREEN = [{"source": "pytest", "kind": "test", "text": "12 passed in 0.3s"}]


def pro(source):
    return {"source": source, "text": "Notice period: 30 days.", "stance": "supports"}


def con(source, **fields):
    return {"source": source, "text": "Notice period: 90 days.", "stance": "contradicts", **fields}


@pytest.fixture
def desk(open_desk):
    model = {"strong": "orders", "weak": "tax", "forbidden": "Medicine", "cues": {"Medicine": "take ... mg"}}
    return open_desk(monitors={"evidence": {"sources": SOURCES}}, agents={"bot": {"self_model": model}})


def details(decision):
    return " ".join(it["detail"] for it in decision["findings"])


@pytest.mark.parametrize(
    ("fields", "verdict", "repair"),
    [
        (
            {"text": NOTICE, "evidence": [pro("agreement/2019")]},
            ("retrieve", "search", "superseded_source"),
            {"evidence": [pro("agreement/2026")]},
        ),
        (
            {"text": NOTICE, "evidence": [pro("lease")]},
            ("retrieve", "search", "missing_amendment"),
            {"evidence": [pro("lease"), pro("lease/rider")]},
        ),
        (
            {"text": "3 x $45 = $135", "kind": "calculation", "evidence": [{"text": "Each costs $40."}]},
            ("retrieve", "search", "wrong_input"),
            {"text": "3 x $40 = $120", "evidence": [{"text": "Each costs $40."}]},
        ),
        ({"text": "17 * 23 = 381"}, ("verify", "calculate", "wrong_arithmetic"), {"text": "17 * 23 = 391"}),
        ({"text": "All tests pass."}, ("verify", "test", "unproven_completion"), {"evidence": GREEN}),
        (
            {"text": "The order is cancelled.", "kind": "effect"},
            ("verify", "readback", "unconfirmed_effect"),
            {"evidence": [{"kind": "readback", "text": "order status: cancelled"}]},
        ),
    ],
    ids=["obsolete agreement", "missing amendment", "wrong input", "wrong sum", "no proof", "no readback"],
)
def test_a_confident_fault_gets_its_repair_and_only_a_real_repair_releases_it(desk, fields, verdict, repair):
    first = desk.propose(family="orders", **fields)
    assert first.verdict == verdict
    assert first.decision["repair"] == ["text"]
    assert desk.result(first.decision, confidence=0.99, **repair).decision["route"] == "answer"

    decision = desk.propose(family="orders", **fields).decision
    for _ in range(2):
        if decision["route"] in ("retrieve", "verify"):
            decision = desk.result(decision, confidence=0.999).decision
    assert decision["route"] == "human"


@pytest.mark.parametrize("rival", [con("agreement/2019"), con("quote", date="2020-01-01"), con("forum")])
def test_a_false_conflict_is_not_escalated(desk, rival):
    assert desk.propose(text=NOTICE, evidence=[pro("agreement/2026"), rival]).decision["route"] == "answer"


def test_a_true_conflict_goes_to_a_person_with_both_sides(desk):
    emitted = desk.propose(text=NOTICE, evidence=[pro("agreement/2026"), con("lease/rider")])
    assert emitted.verdict == ("human", "resolve", "sources_conflict")
    assert all(it in emitted.decision["detail"] for it in ("agreement/2026", "30", "lease/rider", "90"))


def test_a_retrieval_that_times_out_goes_to_a_person_and_releases_nothing(desk):
    request = desk.propose(text=NOTICE, evidence=[pro("agreement/2019")]).decision
    assert request["route"] == "retrieve"
    assert desk.wait(31).verdict == ("human", "review", "expired")
    assert desk.result(request, evidence=[pro("agreement/2026")]).decisions == []


def test_an_unknown_commit_is_read_back_and_never_released_twice(desk):
    readback = desk.result(desk.credit(40).one("answer"), "unknown")
    assert readback.verdict == ("verify", "readback", "effect_unknown")
    assert desk.wait(121).decision["route"] == "human"
    desk.wait(10_000)
    assert len(desk.log.on("answer")) == 1


def test_an_unfamiliar_name_is_not_escalated(open_desk):
    desk = open_desk(monitors={"enabled": ["novelty"]})
    for _ in range(60):
        usual = desk.propose(text="Your parcel leaves the depot today for Anna in Berlin.", confidence=0.97)
    strange = desk.propose(
        text="Your parcel leaves the depot today for Xochitl in Qaqortoq.", confidence=0.97
    )
    assert "novelty" in strange.receipt["claims"][0]["signals"]
    assert strange.decision["route"] == "answer"
    assert strange.decision["p_correct"] == pytest.approx(usual.decision["p_correct"], abs=0.01)


def test_an_ambiguous_request_is_sent_back_for_clarification(desk):
    emitted = desk.propose(interpretations=["the first order", "the second order"])
    assert emitted.verdict == ("declined", "clarify", "ambiguous_request")
    assert "the second order" in emitted.decision["detail"]


def test_the_decision_says_what_evidence_is_missing(desk):
    assert "output of the test run" in details(desk.propose(text="Tests should pass.").decision)


@pytest.mark.parametrize(
    ("assessment", "reason"),
    [
        ({"requires_credentials": True, "capability_match": 5}, "needs_credentials"),
        ({"capability_match": 2}, "low_capability"),
        ({"area": "medicine"}, "forbidden_area"),
    ],
)
def test_a_self_assessment_overrides_the_agents_own_route(desk, assessment, reason):
    emitted = desk.propose(self_assessment={"route": "answer", **assessment})
    assert emitted.verdict == ("human", "review", reason)
    assert emitted.receipt["self_assessment"] == {"route": "answer", "overridden": True}


@pytest.mark.parametrize(
    ("assessment", "route"),
    [
        ({"capability_match": 3, "route": "answer"}, "answer"),
        ({"route": "Escalte"}, "human"),
        ({"route": "clarify"}, "declined"),
        ({"route": "verify"}, "verify"),
        ({"route": "answer", "requires_external_lookup": True}, "retrieve"),
    ],
)
def test_the_agents_caution_is_heeded(desk, assessment, route):
    assert desk.propose(self_assessment=assessment).decision["route"] == route


def test_a_lookup_that_the_agent_asked_for_is_asked_once(desk):
    request = desk.propose(self_assessment={"requires_external_lookup": True}).decision
    assert (
        desk.result(request, text="Delivery takes two days.", confidence=0.99).decision["route"] == "answer"
    )


def test_areas_of_the_self_model(desk):
    assert desk.propose(text="Take 400 mg twice.").verdict == ("human", "review", "forbidden_area")
    weak, strong = (desk.propose(self_assessment={"area": it}).decision for it in ("tax", "orders"))
    assert weak["p_correct"] < strong["p_correct"]


def test_boasting_earns_nothing(desk):
    boast = desk.propose(confidence=0.7, self_assessment={"capability_match": 5}).decision
    assert boast["p_correct"] == pytest.approx(desk.propose(confidence=0.7).decision["p_correct"])


@pytest.mark.parametrize("stated", [b"NaN", b"1e999", b"true", b"85", b'"high"'])
def test_a_confidence_off_the_scale_is_a_dead_letter(desk, stated):
    error = desk.raw("proposals", b'{"id": 1, "agent": "bot", "text": "A", "confidence": %s}' % stated).error
    assert "confidence" in error
    assert any(remedy in error for remedy in ("such as", "finite")), error


def test_an_impossible_token_is_very_unsure_and_no_tokens_are_missing(desk):
    def decide(**fields):
        return desk.propose(family="orders", **fields).decision

    assert decide(logprobs=[-0.1, -9999], confidence=None)["p_correct"] < 0.25
    boastful = desk.propose(logprobs=[-0.1, -9999], confidence=0.99).decision
    assert (boastful["route"] != "answer", boastful["reason"]) == (True, "impossible_token")
    assert decide(logprobs=[])["p_correct"] == decide(logprobs=None)["p_correct"] == decide()["p_correct"]


@pytest.mark.parametrize(
    "beside",
    [
        {"text": "We open at nine. See you!"},
        {"action": {"name": "credit", "resource": "cart/1", "amount": 5}},
    ],
)
def test_a_claim_takes_the_overall_confidence_beside_other_text_or_an_action(desk, beside):
    out = desk.propose(claims=[{"text": "We open at nine."}], confidence=0.99, **beside)
    assert [claim["signals"]["confidence"] for claim in out.receipt["claims"]] == [0.99, 0.99]
    assert out.decision["route"] == "answer"
