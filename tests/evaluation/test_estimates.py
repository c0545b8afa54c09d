from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gate.evaluation.cases import UNKNOWN
from gate.evaluation.counterfactuals import route_losses
from gate.evaluation.questions import answer
from gate.evaluation.receipts import ANSWER, HUMAN, RETRIEVE
from gate.evaluation.rivals import Thresholds, rivals
from gate.evaluation.sampling import draft_sample
from gate.evaluation.summary import evaluate
from tests.evaluation.world import POLICY, simulate


def by_name(answers):
    return {it.name: it for it in answers.control}


def partly_labelled(cases, rate, generator, also=False):
    """The same run, had the audit rate been lower. `also` keeps labels that no audit asked for."""
    rows = cases.rows.copy()
    explored = 1 - rows["chance"][np.arange(len(rows)), rows["intended"]]
    rows["audit_probability"] = rate + (1 - rate) * explored
    rows["audited"] = (rows["route"] != rows["intended"]) | (generator.random(len(rows)) < rate)
    hidden = ~(rows["audited"] | also)
    rows["correct"][hidden] = rows["final_correct"][hidden] = UNKNOWN
    rows["harm"][hidden] = 0
    return replace(cases, rows=rows)


def test_with_every_label_the_losses_are_those_that_happened(run):
    cases = run.cases()
    found = by_name(evaluate(cases).overall)
    stake, route = cases["stake"], cases["route"]
    assert found["always answer"].loss.value == pytest.approx((stake * ~run.correct).mean(), rel=1e-5)
    reviewed = cases["review_cost"] + 0.015 * stake
    released = stake * ~np.where(route == ANSWER, run.correct, run.retrieved)
    happened = cases["spent"] + np.where(cases["reviewed"], reviewed, released)
    assert found["gate"].loss.value == pytest.approx(happened.mean(), abs=0.01)


def test_shuffled_and_random_rivals_keep_the_gates_action_rates(run):
    found = run.evaluation()
    assert by_name(found.overall)["random router"].routes == pytest.approx(found.overall.control[0].routes)
    for family in found.families.values():
        assert by_name(family)["shuffled monitor"].routes == pytest.approx(family.control[0].routes)


def test_the_difficulty_predictor_does_not_follow_a_cases_confidence(run):
    cases = run.cases()
    policy = dict(rivals(cases, route_losses(cases, draft_sample(cases)), Thresholds()))[
        "difficulty predictor"
    ]
    alike = (cases["context"] == cases["context"][0]) & (cases["stake"] == 1)
    follows = [np.cov(it[alike, ANSWER], cases["stated"][alike])[0, 1] for it in (policy, cases["chance"])]
    assert abs(follows[0]) < follows[1] / 4


def test_intervals_from_a_tenth_of_the_labels_cover_the_whole(run):
    cases, generator, covered = run.cases(), np.random.default_rng(0), Counter()

    def figures(cases):
        drafts = draft_sample(cases)
        [found] = answer(cases, drafts.weight, route_losses(cases, drafts), Thresholds(), [slice(None)])
        stated, control = found.stated, found.control
        scores = [found.accuracy, stated.ece, stated.brier, stated.log_loss, stated.auroc]
        return scores + [it.loss for it in control] + [it.gain for it in control[1:]]

    truths = figures(cases)
    for _ in range(200):
        for at, it in enumerate(figures(partly_labelled(cases, 0.1, generator))):
            covered[at] += it.low <= truths[at].value <= it.high
    assert min(covered.values()) >= 0.92 * 200, covered


def test_labels_that_came_because_a_draft_was_wrong_change_nothing(run):
    cases = run.cases()
    fair, tempted = (
        evaluate(partly_labelled(cases, 0.1, np.random.default_rng(0), also))
        for also in (False, ~run.correct & (cases["route"] != HUMAN))
    )
    assert tempted.evidence.biased_labels > 200
    assert tempted.overall == fair.overall


def test_labels_on_every_review_count_once_each_and_not_as_audits(run):
    cases = run.cases()
    to_people = cases["intended"] == HUMAN
    sparse = partly_labelled(cases, 0.1, np.random.default_rng(0), also=to_people)
    assert draft_sample(sparse).weight[to_people] == pytest.approx(1)
    accuracy = evaluate(sparse).overall.accuracy
    assert accuracy.low < run.correct.mean() < accuracy.high
    assert run.correct[sparse["correct"] != UNKNOWN].mean() < accuracy.low


def test_unanswered_audits_reweigh_the_rest_and_hold_back_a_release(run):
    cases = run.cases()
    cases["correct"][::2] = cases["final_correct"][::2] = UNKNOWN
    assert draft_sample(cases).weight.sum() == pytest.approx(len(cases), rel=0.01)
    assert "audits_unanswered" in [it.code for it in evaluate(cases).verdict.reasons]


def test_a_route_that_is_never_tried_gets_bounds_that_hold_the_truth():
    routes = POLICY["routes"] | {"retrieve": {"cost": 30}}
    run = simulate(300, audit_rate=1, routes=routes)
    cases = run.cases()
    assert not (cases["route"] == RETRIEVE).any()
    rival = by_name(evaluate(cases).overall)["fixed thresholds"]
    retrieves = (run.confidence >= 0.42) & (run.confidence < 0.78)
    assert rival.unseen == pytest.approx(retrieves.mean())
    assert rival.loss.most - rival.loss.least == pytest.approx((cases["stake"] * retrieves).mean(), rel=1e-4)
    assert rival.gain.low < rival.gain.least < rival.gain.value < rival.gain.most < rival.gain.high


def test_without_audits_nothing_is_claimed():
    found = simulate(
        150, audit_rate=0, label=lambda right, routes: None if right else "complaint"
    ).evaluation()
    assert (found.verdict.decision, found.overall.labels, found.overall.accuracy) == ("inconclusive", 0, None)
    assert found.evidence.complaints > 30
    assert by_name(found.overall)["always answer"].loss.least == pytest.approx(0, abs=1e-5)


def test_in_shadow_mode_drafts_are_judged_and_repairs_are_only_bounded():
    run = simulate(200, shadow=True, label=lambda right, routes: "audit")
    found = run.evaluation().overall
    assert found.accuracy.value == pytest.approx(run.correct.mean())
    assert by_name(found)["gate"].unseen == pytest.approx(found.control[0].routes["retrieve"])
    assert by_name(found)["gate"].unseen > 0.2
