"""Which outcomes teach the gate, and how often."""

import pytest

from tests.learning.traffic import DAY


def test_an_early_outcome_teaches_the_same_as_a_punctual_one(open_traffic):
    early, punctual = open_traffic(), open_traffic()
    early.outcome("p", False)
    untaught = early.propose(id="p")["p_correct"]
    punctual.propose(id="p")
    punctual.outcome("p", False)
    assert early.propose()["p_correct"] == punctual.propose()["p_correct"] < untaught
    assert early.family()["labels"] == 1


def test_an_outcome_that_comes_twice_counts_once(traffic):
    traffic.propose(id="p")
    traffic.outcome("p", False, id="o")
    once = traffic.family()
    traffic.outcome("p", False, id="o")
    traffic.outcome("p", False, id="another")
    assert traffic.family() == once
    assert once["labels"] == 1


def test_a_correction_replaces_the_label_and_is_no_second_case(open_traffic):
    def after(*verdicts):
        traffic = open_traffic()
        traffic.run(100)
        traffic.propose(id="p")
        for at, correct in enumerate(verdicts):
            traffic.outcome("p", correct, id=f"o{at}", supersedes=f"o{at - 1}" if at else None)
        return traffic.propose()["p_correct"], traffic.family()

    (wrong, _), (right, plain), (corrected, family) = after(False), after(True), after(False, True)
    assert abs(corrected - right) < 0.2 * (right - wrong)
    assert (family["labels"], family["corrections"]) == (101, 1)
    assert family["accuracy"] == pytest.approx(plain["accuracy"], abs=1e-3)


def test_cases_that_never_get_an_outcome_teach_nothing(traffic):
    before = traffic.propose()["p_correct"]
    for _ in range(10):
        traffic.propose()
    traffic.wait(40 * DAY)
    assert traffic.propose()["p_correct"] == before
    assert (traffic.family()["labels"], traffic.family()["label_coverage"]) == (0, 0)


def test_complaints_are_counted_and_move_nothing(traffic):
    decisions = []
    for _ in range(60):
        decisions.append(traffic.propose())
        traffic.outcome(decisions[-1]["proposal_id"], False, "complaint")
    assert len({it["p_correct"] for it in decisions}) == 1
    family = traffic.family()
    assert (family["complaints"], family["labels"], family["drift_evidence"]) == (60, 0, 0)


def test_a_review_that_a_rule_forced_is_not_a_fair_sample(open_traffic):
    traffic = open_traffic(audit_rate=0)
    forced = traffic.propose(action={"name": "unlisted"})
    chosen = traffic.propose(consequence="high", confidence=0.9)
    assert forced["route"] == chosen["route"] == "human"
    traffic.outcome(forced["proposal_id"], False, "review")
    assert (traffic.family()["labels"], traffic.family()["ignored_labels"]) == (0, 1)
    traffic.outcome(chosen["proposal_id"], False, "review")
    assert traffic.family()["labels"] == 1


def test_bare_verdicts_on_several_claims_do_not_inflate_them(traffic):
    claims = [{"text": text, "confidence": 0.9} for text in ("One.", "Two.", "Three.")]
    for _ in range(300):
        proposal_id = traffic.propose(text=None, claims=claims)["proposal_id"]
        traffic.outcome(proposal_id, traffic.rng.random() < 0.8**3)
    assert traffic.propose(text="One.", confidence=0.9)["p_correct"] == pytest.approx(0.8, abs=0.05)


def test_the_scores_describe_the_predictions(traffic):
    traffic.run(500, lambda rng: 2 * (rng.choice((0.3, 0.95)),))
    family = traffic.family()
    assert family["calibration_error"] < 0.06
    assert family["brier"] == pytest.approx((0.3 * 0.7 + 0.95 * 0.05) / 2, abs=0.03)
    assert family["auroc"] == pytest.approx(0.85, abs=0.05)
    assert family["label_coverage"] == 1
    assert family["weights"]["confidence"] == pytest.approx(1, abs=0.2)
