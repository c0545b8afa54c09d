"""Monitors that must not be released, and one that must, each through the whole command."""

import json

import numpy as np
import pytest

COUNT = 1_500


@pytest.fixture
def judge(gate, tmp_path):
    def judged(**columns):
        rows = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
        (tmp_path / "cases.csv").write_text("\n".join([",".join(columns), *rows]))
        result = gate("evaluate", tmp_path / "cases.csv", "--json")
        found = json.loads(result.stdout)
        return result.exit_code, {it["code"] for it in found["verdict"]["reasons"]}, found["overall"]

    return judged


def test_a_constant_confidence_is_calibrated_useless_and_not_released(judge):
    code, reasons, overall = judge(confidence=[0.7] * COUNT, correct=np.arange(COUNT) < 0.7 * COUNT)
    assert overall["stated"]["ece"]["value"] == pytest.approx(0, abs=1e-9)
    assert overall["stated"]["auroc"]["value"] == 0.5
    assert code == 1
    assert {"confidence_adds_nothing", "monitor_blind"} <= reasons


def test_a_signal_shuffled_within_families_is_not_released_though_it_ranks_overall(judge):
    generator = np.random.default_rng(0)
    p = np.r_[generator.beta(9, 1, COUNT // 2), generator.beta(3, 3, COUNT // 2)]
    code, reasons, overall = judge(
        family=np.repeat(["easy", "hard"], COUNT // 2),
        confidence=np.concatenate([generator.permutation(half) for half in np.split(p, 2)]),
        correct=generator.random(COUNT) < p,
    )
    assert overall["stated"]["auroc"]["low"] > 0.65
    assert code != 0
    assert reasons & {"confidence_adds_nothing", "confidence_unproven"}
    assert "monitor_discriminates" not in reasons


def test_a_well_ranked_but_miscalibrated_signal_is_recognised_and_released_once_calibrated(judge):
    generator = np.random.default_rng(0)
    p = generator.beta(0.9, 0.45, COUNT)
    code, reasons, overall = judge(confidence=0.8 + 0.19 * p, correct=generator.random(COUNT) < p)
    assert (overall["stated"]["ranking"], overall["stated"]["calibration"]) == (
        "informative",
        "miscalibrated",
    )
    assert overall["calibrated"]["ece"]["value"] < overall["stated"]["ece"]["value"] / 2
    assert "confidence_ranks_but_miscalibrated" in reasons
    assert code == 0


def test_a_few_labels_are_inconclusive_however_good(judge):
    code, reasons, _ = judge(confidence=[0.99, 0.01] * 20, correct=[True, False] * 20)
    assert (code, reasons) == (3, {"too_few_labels"})


def test_a_signal_that_matters_is_told_from_a_copy_and_from_noise(gate, tmp_path):
    generator = np.random.default_rng(0)
    p = generator.beta(1, 1, 600)
    rows = zip(p, p, generator.normal(50, 9, 600), generator.random(600) < p, strict=True)
    lines = ["confidence,signals.copy,signals.noise,correct", *(",".join(map(str, row)) for row in rows)]
    found = json.loads(gate("evaluate", "-", "--json", stdin="\n".join(lines)).stdout)
    worth = {it["name"]: it for it in found["signals"]}
    assert worth["signals.copy"]["alone"]["low"] > 0.1
    assert abs(worth["signals.copy"]["unique"]["value"]) < 0.01
    assert worth["signals.noise"]["alone"]["low"] < 0
