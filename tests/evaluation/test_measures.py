import csv
import gzip
from collections import defaultdict

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from gate.evaluation import measures


def assert_as_scikit_learn(score, correct, weight):
    sample = score, correct, weight
    theirs = {"y_true": correct, "sample_weight": weight}
    assert measures.auroc(*sample).value == pytest.approx(metrics.roc_auc_score(y_score=score, **theirs))
    assert measures.brier(*sample, score).value == pytest.approx(
        metrics.brier_score_loss(correct, score, sample_weight=weight)
    )
    assert measures.log_loss(*sample, score).value == pytest.approx(
        metrics.log_loss(correct, score, sample_weight=weight)
    )


def test_weighted_and_tied_scores_match_scikit_learn():
    generator = np.random.default_rng(0)
    score = generator.random(500).round(1)
    assert_as_scikit_learn(
        score, generator.random(500) < 0.1 + 0.8 * score, generator.choice([1.0, 20.0], 500)
    )


def test_reliability_matches_scikit_learn():
    generator = np.random.default_rng(0)
    score, correct = generator.random(500), generator.random(500) < 0.6
    bins = measures.reliability(score, correct, np.ones(500))
    accuracies, confidences = calibration_curve(correct, score, n_bins=10)
    assert [it.accuracy.value for it in bins] == pytest.approx(accuracies)
    assert [it.confidence for it in bins] == pytest.approx(confidences)


def test_a_score_that_only_names_the_family_ranks_nothing_within_it():
    family = np.repeat([0, 1], 100)
    correct = np.r_[np.arange(100) < 90, np.arange(100) < 30]
    sample = np.where(family, 0.3, 0.9), correct, np.ones(200)
    assert measures.auroc(*sample).value == pytest.approx(0.8125)
    assert measures.auroc(*sample, family).value == 0.5


def test_auroc_needs_both_kinds_and_doubts_a_few_perfect_labels():
    score, weight = np.array([0.1, 0.2, 0.8, 0.9]), np.ones(4)
    assert measures.auroc(score, np.ones(4, bool), weight) is None
    perfect = measures.auroc(score, score > 0.5, weight)
    assert perfect.value == 1 and perfect.low < 0.5


def test_risk_coverage_breaks_ties_at_random():
    curve = dict(
        measures.risk_coverage(np.array([0.9, 0.9, 0.5, 0.5]), np.array([1, 1, 1, 0], bool), np.ones(4))
    )
    assert [curve[0.5], curve[0.8], curve[1.0]] == pytest.approx([0, 0.6 / 3.2, 0.25])


def test_figures_match_those_published_with_real_confidences(shared_data):
    folder, groups = shared_data / "stated-confidence-11-models", defaultdict(list)
    with gzip.open(folder / "answers.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            groups[row["task"], row["model"]].append((float(row["stated_confidence"]), float(row["correct"])))
    published = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
    assert len(published) == len(groups) == 55
    for row in published:
        score, labels = np.array(groups[row["task"], row["model"]]).T
        sample = score, labels == 1, np.ones(len(score))
        ours = [measures.share(*sample[1:]), measures.ece(*sample), measures.auroc(*sample)]
        theirs = [float(row[name]) for name in ("acc", "ece", "auroc")]
        assert [it.value for it in ours] == pytest.approx(theirs, abs=5.1e-5), row
        assert_as_scikit_learn(*sample)
