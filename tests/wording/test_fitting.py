from statistics import mean

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from benchmarks.phrases import LEAST_ROWS, held_out, labels_by_phrase
from gate.cli.main import app
from gate.feedback.phrases import FairLabel, fit, usage_of
from gate.policy.audiences import SHIPPED, term_for
from gate.policy.load import policy_from
from tests.evaluation.world import simulate
from tests.support.desk import POLICY


def drawn(seed, count, truth):
    generator = np.random.default_rng(seed)
    p = generator.beta(2, 0.7, count)
    return FairLabel(p, generator.random(count) < truth(p), np.ones(count))


def outside(audience, labelled):
    used = [it for it in usage_of(audience, labelled) if it.labels]
    return [it.term.phrase for it in used if not it.term.band[0] <= it.right.value <= it.term.band[1]]


def test_bands_hold_on_held_out_answers_of_real_models(shared_data):
    audiences, decided = held_out(shared_data, one_in=8)
    for _, decision in decided:
        assert decision["wording"]["phrase"] == term_for(audiences["general"], decision["p_correct"]).phrase
    for audience in audiences.values():
        used = [(term, it) for term, it in labels_by_phrase(audience, decided) if len(it) >= LEAST_ROWS]
        assert len(used) >= 3
        assert [term for term, labels in used if not term.band[0] <= mean(labels) <= term.band[1]] == []


@pytest.mark.parametrize("audience", SHIPPED.values(), ids=SHIPPED)
@pytest.mark.parametrize("truth", [lambda p: p**3, lambda p: p**0.3], ids=["overstated", "understated"])
def test_fitting_mends_the_bands_on_held_out_generated_cases(audience, truth):
    fitted, unseen = fit(audience, drawn(1, 20_000, truth)), drawn(2, 20_000, truth)
    assert outside(audience, unseen) != []
    assert outside(fitted, unseen) == [] and len(fitted) >= 3


def test_a_phrase_that_no_probability_earns_is_left_out():
    fitted = fit(SHIPPED["general"], drawn(1, 5_000, lambda p: 0.8 * p))
    assert [term.phrase for term in fitted] == ["likely", "uncertain", "unlikely"]


def test_a_label_counts_for_the_cases_that_it_stands_for():
    p, correct, _ = drawn(1, 5_000, lambda p: 0.93)
    assert fit(SHIPPED["brief"], FairLabel(p, correct, np.ones(5_000)))[0].phrase == "high confidence"
    assert fit(SHIPPED["brief"], FairLabel(p, correct, 4.0 - 3 * correct))[0].phrase == "medium confidence"


def test_probabilities_that_differ_only_beyond_the_printed_digits_are_fitted():
    p = np.repeat([0.5, 0.50005, 0.95], 100)
    with np.errstate(all="raise"):
        fitted = fit(SHIPPED["brief"], FairLabel(p, np.arange(300) >= 150, np.ones(300)))
    assert term_for(fitted, 0.95).phrase == "high confidence"


def phrases(*arguments):
    environment = {"GATE_POLICY": None, "GATE_BOOTSTRAP": None}
    return CliRunner().invoke(app, ["feedback", "phrases", *map(str, arguments)], env=environment)


def test_the_command_prints_a_valid_part_of_a_policy_from_receipts_or_a_table(tmp_path):
    run = simulate(400, seed=1, audit_rate=1)
    (tmp_path / "run.jsonl").write_bytes(run.lines())
    rows = [f"{stated},{int(right)}\n" for stated, right in zip(run.confidence, run.correct, strict=True)]
    (tmp_path / "past.csv").write_text("sure,correct\n" + "".join(rows))
    for source in ([tmp_path / "run.jsonl"], [tmp_path / "past.csv", "--column", "confidence=sure"]):
        printed = phrases(*source, "--audience", "brief").stdout
        fitted = policy_from(POLICY | yaml.safe_load(printed)).policy.audience("brief")
        assert "Fitted to 400 labels" in printed
        assert len(fitted) > 1 and all(term.min_p is not None for term in fitted)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "20 cases have a fair label, and fitting needs 100"),
        (["--audience", "breif"], "did you mean 'brief'"),
        (["--family", "other"], "no case is of the family 'other'"),
        (["--in-order"], "are for tables"),
    ],
)
def test_the_command_says_why_it_cannot_fit(tmp_path, options, complaint):
    (tmp_path / "run.jsonl").write_bytes(simulate(20, audit_rate=1).lines())
    result = phrases(tmp_path / "run.jsonl", *options)
    assert result.exit_code == 2 and complaint in result.stderr
