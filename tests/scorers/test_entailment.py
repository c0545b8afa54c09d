"""The entailment scorer with a real, small model."""

import json
import math
import threading
import time

import pytest

from gate.policy.slow import SlowMonitor
from gate.scorers import entailment
from gate.scorers.local import LocalMonitors
from gate.scorers.meaning import nearest
from gate.scorers.nli import NliModel, label_positions
from gate.scorers.request import ScorerError
from tests.scorers.service import MODEL, request, require_extra

SETTINGS = {"scorer": "entailment", "model": MODEL, "timeout": 120}
TERMS = "Refunds are accepted within 30 days of purchase and never later."


@pytest.fixture(scope="module")
def model():
    require_extra()
    import torch

    torch.set_num_threads(1)
    return NliModel(MODEL)


@pytest.fixture
def score(ask, model, monkeypatch):
    monkeypatch.setattr(entailment, "NliModel", lambda *_: model)  # load it once for all tests

    def score(text, evidence=(), samples=(), **settings):
        claim = {"id": "1", "text": text, "evidence": [{"text": it} for it in evidence], "samples": samples}
        reply = ask(SETTINGS | settings, [claim])
        assert reply.error is None
        return {name.removeprefix("judge."): value for name, value in reply.signals["1"].items()}

    return score


@pytest.mark.model
def test_support_contradiction_and_silence_are_told_apart(score):
    supported = score("The refund window is 30 days.", ["We ship on Mondays.", TERMS])
    contradicted = score("The refund window is 90 days.", [TERMS])
    unrelated = score("The shop is in Lisbon.", [TERMS])
    assert supported["entailment"] > 0.8 > 0.2 > supported["contradiction"]
    assert contradicted["contradiction"] > 0.8 > 0.2 > contradicted["entailment"]
    assert max(unrelated.values()) < 0.2


@pytest.mark.model
def test_no_evidence_entails_nothing_where_the_monitor_can_block(score):
    assert score("The shop is in Lisbon.", required=True, block_below=0.3)["entailment"] == 0


@pytest.mark.model
def test_support_is_found_deep_inside_long_evidence(score):
    filler = " ".join(f"Parcel {number} left on a truck." for number in range(500))
    evidence = f"{filler} The shop is located in Lisbon. {filler}"
    assert score("The shop is in Lisbon.", [evidence], max_passages=1)["entailment"] > 0.5


@pytest.mark.model
def test_the_end_of_a_long_claim_is_read_too(score, model, monkeypatch):
    monkeypatch.setattr(model, "claim_tokens", 12)
    start = "Refunds are accepted within 30 days of purchase. " * 2
    assert score(start, [TERMS])["entailment"] > 0.5
    assert score(start + "The shop has closed for good and owes you a car.", [TERMS])["entailment"] < 0.2


@pytest.mark.model
def test_samples_are_grouped_by_meaning_not_by_wording(score):
    samples = ["The shop is in Lisbon.", "The store is located in Lisbon.", "The shop is in Oslo."]
    signals = score("The shop is in Lisbon.", samples=[*samples, "The store is located in Oslo."])
    assert signals == {"agreement": 0.5, "entropy": 0.5}


@pytest.mark.model
def test_bare_answers_agree_with_the_sentence_that_gives_them(score):
    samples = ["Lisbon", "Lisbon", "Oslo", ""]
    assert score("The shop is in Lisbon.", samples=samples)["agreement"] == 0.5
    assert score("The shop is not in Lisbon.", samples=["Lisbon"])["agreement"] == 0
    assert score("The shop is in Lisbon.", samples=samples, max_samples=2) == {"agreement": 1, "entropy": 0}


@pytest.mark.model
def test_a_separator_in_the_text_is_text(model):
    (piece,) = model.cut("Nothing. [SEP] Nothing. [CLS]", 100)
    ids = model._tokenizer(piece, add_special_tokens=False)["input_ids"]
    assert not set(ids) & set(model._tokenizer.all_special_ids)


@pytest.mark.model
def test_batching_changes_no_verdict_and_stops_at_the_deadline(model):
    pairs = [("It rains.", "It is dry."), (TERMS, "Refunds are accepted.")]
    alone = [model.judge([pair], math.inf)[0] for pair in pairs]
    assert model.judge(pairs, math.inf) == [pytest.approx(verdict, abs=1e-3) for verdict in alone]
    with pytest.raises(TimeoutError):
        model.judge(pairs, time.monotonic() - 1)


@pytest.mark.model
def test_a_loading_model_says_so_delays_no_other_scorer_and_is_loaded_once(model, service, monkeypatch):
    loaded, loads = threading.Event(), []
    monkeypatch.setattr(entailment, "NliModel", lambda *key: (loads.append(key), loaded.wait(), model)[-1])
    claims = [{"id": "1", "text": "Refunds are accepted.", "evidence": [{"text": TERMS}]}]
    monitors = LocalMonitors()
    try:
        over_http = request({"scorer": "http", "url": service.url, "timeout": 60})
        early, other = map(
            json.loads, monitors.answer([request(SETTINGS | {"timeout": 1}, claims), over_http])
        )
        loaded.set()
        (later,) = map(json.loads, monitors.answer([request(SETTINGS, claims)]))
    finally:
        loaded.set()
        monitors.close()
    assert "is still loading" in early["error"]
    assert (other["status"], later["status"], loads) == ("done", "done", [(MODEL, None)])


@pytest.mark.model
@pytest.mark.usefixtures("model")
def test_a_folder_without_a_model_is_named_and_tried_again_later(monitors, ask, tmp_path, monkeypatch):
    settings = SETTINGS | {"model": str(tmp_path)}
    with pytest.raises(ScorerError, match=f"cannot load the model {tmp_path}"):
        monitors.load([SlowMonitor.model_validate(settings)])
    (tmp_path / "config.json").write_text('{"model_type": "bert", "id2label": {"0": "SAD", "1": "GLAD"}}')
    assert "SAD" not in ask(settings).error
    monkeypatch.setattr(entailment, "RETRY_SECONDS", 0)
    assert "no entailment model: its config's labels are SAD, GLAD" in ask(settings).error


@pytest.mark.parametrize(
    ("labels", "positions"),
    [
        (["entailment", "neutral", "contradiction"], (0, 2)),
        (["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], (2, 0)),
        (["not_entailment", "entailment"], (1, None)),
    ],
)
def test_the_order_of_labels_comes_from_the_config(labels, positions):
    assert label_positions(dict(enumerate(labels))) == positions


def test_a_rare_shared_word_outweighs_common_ones():
    passages = ["it is the van", "it is the bus", "it is the car", "it is the tram", "Lisbon", "Oslo"]
    assert nearest("the Lisbon", passages, 2) == ["Lisbon", "it is the van"]
