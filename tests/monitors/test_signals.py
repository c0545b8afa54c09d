"""The monitors that read one field or a few words."""

import json
import math
import random

import pytest

from gate.messages.content import SelfAssessment
from gate.monitors.panel import Panel
from gate.monitors.text.meaning import normalise
from gate.policy.load import PolicyError
from gate.self_model import SelfModel, self_assessment_schema, self_model_prompt
from gate.state import State
from tests.support.panel import Bench


def test_confidence_is_read_under_the_agents_scale():
    bench = Bench(agents={"bot": {"confidence_scale": {"max": 10, "words": {"high": 0.9}}}})
    assert [bench.signals(text="A", confidence=it)["confidence"] for it in (8, "HIGH", "5%")] == [
        0.8,
        0.9,
        0.05,
    ]


def test_logprobs_keep_their_nines_and_their_weakest_token(bench):
    sure, surer = (bench.signals(text="A", logprobs=[it])["token_probability"] for it in (-1e-9, -1e-12))
    assert sure < surer < 1
    signals = bench.signals(text="A", logprobs=[0.0] * 999 + [-5.0])
    assert signals == pytest.approx({"token_probability": math.exp(-0.005), "weakest_token": math.exp(-5)})


@pytest.mark.parametrize(
    "forms",
    [
        ("30 days", "Thirty days.", "The answer is: 30 DAYS", "**30.0** days"),
        ("21", "twenty-one"),
        ("1,200.50", "1200.5"),
        ("Yes", "true."),
        ("A", "(a)", "Option A."),
        ("It isn\u2019t", "it is not"),
    ],
)
def test_forms_of_one_answer_are_equal(forms):
    assert len({normalise(it) for it in forms}) == 1


@pytest.mark.parametrize(
    "pair",
    [("5", "-5"), ("4.0", "40"), ("C", "C++"), ("5", "5%"), ("2*3", "2-3"), ("A", "B"), ("1.10.0", "1.1")],
)
def test_different_answers_stay_different(pair):
    assert normalise(pair[0]) != normalise(pair[1])


@pytest.mark.parametrize(
    ("text", "samples", "agreement"),
    [
        ("The refund window is 30 days.", ["30 days", "thirty days", "14 days"], 2 / 3),
        ("Paris", ["It is in Paris.", "Not Paris", "Paris or Lyon", ""], 1 / 4),
        ("3", ["30", "3.5"], 0),
    ],
)
def test_agreement(bench, text, samples, agreement):
    assert bench.signals(text=text, samples=samples)["sample_agreement"] == pytest.approx(agreement)


def test_entropy_runs_from_one_meaning_to_all_different(bench):
    entropies = [bench.signals(text="B", samples=list(it))["sample_entropy"] for it in ("bBb", "BCC", "CDE")]
    assert entropies == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("text", "hedges"),
    [
        ("It PROBABLY works.", True),
        ("I\u2019m fairly confident.", True),
        ("I`m sure it's so, and I`m glad", True),
        ("It's John's; it seems\nto work, that's all.", True),
        ("My shoulder hurts.", False),
        ('He said "it should work".', False),
        ("He said \u201cit should work\u201d and 'it might'.", False),
        ("> probably\nIt works.", False),
        ("Call `should()`:\n```\nmaybe = 1\n```", False),
    ],
)
def test_hedging(text, hedges):
    bench = Bench(monitors={"enabled": ["hedging"]})
    assert ("hedging" in bench.signals(text=text)) is hedges
    assert bench.blockers(text=text) == []


def test_hedging_phrases_can_be_added_or_replaced():
    added = Bench(monitors={"hedging": {"extra_phrases": "more ... less"}})
    replaced = Bench(monitors={"hedging": {"phrases": ["wohl|vielleicht"]}})
    assert added.signals(text="Probably, more or less.")["hedging"] == pytest.approx(2 / 3)
    assert replaced.signals(text="Probably, Vielleicht.")["hedging"] == 0.5


def test_a_phrase_that_is_a_regex_is_refused():
    with pytest.raises(PolicyError, match="not a regex"):
        Bench(monitors={"hedging": {"phrases": ["a .* b"]}})


def test_ambiguity():
    bench = Bench(monitors={"enabled": ["ambiguity"]})
    asking = ["Which one do you mean?", "Please clarify the date.", "Monday"]
    assert bench.blockers(text="Monday", samples=asking) == ["ambiguous_request"]
    assert bench.blockers(text="Monday", samples=asking[1:]) == []
    assert bench.blockers(text="Monday", interpretations=["The order", "order."]) == []
    assert bench.blockers(text="Which order do you mean?", interpretations=["first", "second"]) == []
    guess = bench.reading(text="Assuming you mean the first: Monday.")
    assert (guess.signals["ambiguity"], guess.findings) == (0.5, [])


def test_only_declared_signals_count():
    rules = {"score": None, "toxicity": {"higher_is": "worse", "max": 10, "block_above": 8, "required": True}}
    bench = Bench(monitors={"signals": rules})
    assert bench.signals(text="A", signals={"toxicity": 2.0, "confidence": 1.0}) == {"signals.toxicity": 0.2}
    assert bench.panel.signals["signals.toxicity"].sign == -1
    assert bench.blockers(text="A", signals={"toxicity": 9.0}) == ["bad_signal"]
    assert bench.blockers(text="A", signals={"score": 85.0}) == ["invalid_signal", "missing_signal"]


@pytest.mark.parametrize("limit", [{"block_above": 0.8}, {"block_below": 0.1}])
def test_leaving_a_score_out_does_not_get_past_its_limit(limit):
    bench, claims = Bench(monitors={"signals": {"toxicity": limit}}), [{"text": "A"}, {"text": "B"}]
    assert bench.blockers(text="A") == ["missing_signal"]
    assert bench.blockers(claims=claims, signals={"toxicity": 0.5}) == []
    assert Bench(monitors={"signals": {"toxicity": limit | {"required": False}}}).blockers(text="A") == []


def test_signals_at_chance_are_off_and_keep_no_state_but_findings_stay(bench):
    for number in range(60):
        assert bench.signals(id=number, text="If you mean the parcel, it probably leaves today.") == {}
    assert bench.state.drain() == []
    assert bench.blockers(text="It leaves.", interpretations=["train", "parcel"]) == ["ambiguous_request"]
    assert "hedging" in bench.signals(text="It probably works.", kind="completion")


def test_a_disabled_monitor_says_nothing():
    assert Bench(monitors={"disabled": ["arithmetic"]}).signals(text="2 + 2 = 5") == {}


USUAL = ["your", "parcel", "leaves", "depot", "today", "arrives", "tomorrow", "refund", "order", "paid"]
STRANGE = "quantum chromodynamics explains hadron confinement"


@pytest.fixture
def accustomed():
    bench, draw = Bench(monitors={"enabled": ["novelty"]}), random.Random(0)
    for at in range(100):
        bench.assess(id=at, text=" ".join(draw.sample(USUAL, 6)))
    return bench


def test_novelty_is_in_the_subject_not_in_names_or_numbers(accustomed):
    usual = accustomed.signals(text="your parcel leaves depot today", is_draft=False)
    named = accustomed.signals(
        text="your parcel 8841 leaves Ouagadougou depot today, Xochitl", is_draft=False
    )
    strange = accustomed.reading(text=STRANGE, is_draft=False)
    assert named == usual
    assert strange.signals["novelty"] > 0.9 > 0.1 > usual["novelty"]
    assert strange.findings == []
    assert accustomed.signals(text=STRANGE, agent="other-bot") == {}


def test_novelty_survives_a_restart_and_learns_only_from_drafts(accustomed):
    accustomed.store.write(accustomed.state.drain())
    before = [accustomed.signals(id=at, text=STRANGE, is_draft=False) for at in range(50)]
    assert accustomed.state.drain() == []
    accustomed.panel = Panel(accustomed.policy, State(accustomed.store))
    after = [accustomed.signals(id=at, text=STRANGE) for at in range(50)]
    assert after[0] == before[-1]
    assert after[-1]["novelty"] < 0.1


def test_novelty_keeps_a_fixed_size_and_never_saturates(accustomed):
    draw = random.Random(0)
    scores = []
    for at in range(2_000):
        text = " ".join("".join(draw.choices("abcdefghij", k=8)) for _ in range(40))
        scores.append(accustomed.signals(id=at, text=text)["novelty"])
    [change] = accustomed.state.drain()
    assert len(change.value) < 2_100
    for at in range(30):
        accustomed.assess(id=at, text=STRANGE)
    assert accustomed.signals(text=STRANGE)["novelty"] < min(scores[-100:])


def test_the_prompt_names_the_areas_and_its_schema_fits_the_message():
    model = SelfModel(role="You help with orders.", strong=["billing"], weak=["tax"], forbidden=["law"])
    prompt, schema = self_model_prompt(model), self_assessment_schema(model)
    assert prompt.startswith("You help with orders.")
    assert "person:\n- law" in prompt
    assert json.loads(prompt[prompt.index("{") :]) == schema
    assert set(schema["required"]) == set(SelfAssessment.model_fields)
    for name, field in schema["properties"].items():
        for value in field.get("enum", []):
            assert getattr(SelfAssessment.model_validate({name: value}), name) == value


@pytest.mark.parametrize("model", [{"strong": "Tax", "weak": "tax"}, {"cues": {"law": "sue"}}])
def test_a_self_model_that_contradicts_itself_is_refused(model):
    with pytest.raises(PolicyError, match="self_model"):
        Bench(agents={"bot": {"self_model": model}})
