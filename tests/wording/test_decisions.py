import json

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.client import Decision
from gate.controller import phrasing
from gate.messages.record import Record
from gate.policy.load import policy_from
from tests.evaluation.world import save
from tests.support.desk import POLICY
from tests.support.office import Office
from tests.support.rulebook import digest_of

BOLD, FAIR = "The fee is definitely 12 euros.", "The fee is probably 12 euros."
WORDED = {"consequence": "low", "audience": "general", "reword": True}
DEAR_HELP = {"human": {"cost": 0.9}}


@pytest.fixture
def worded(open_desk):
    def opened(family=(), **changes):
        families = {"chat": WORDED | dict(family), "orders": WORDED | {"consequence": "high"}, "plain": {}}
        return open_desk(**{"families": families, "routes": DEAR_HELP, **changes})

    return opened


def test_the_digest_covers_the_reworded_release_and_names_its_source(worded):
    out = worded().propose(id="p", text=BOLD, confidence=0.8)
    answer = out.one("answer")
    assert (answer["proposal"]["text"], answer["wording"]["phrase"]) == (FAIR, "likely")
    assert answer["digest"] == out.receipt["digest"] == digest_of(answer["proposal"])
    assert answer["wording"]["edited_from"] == digest_of(answer["proposal"] | {"text": BOLD})
    assert out.receipt["wording"] == answer["wording"]
    seen = Decision.of(Record("answer", b"p", json.dumps(answer).encode()))
    assert (seen.text, seen.wording.phrase, seen.wording.band) == (FAIR, "likely", (0.65, 0.85))


def test_without_reword_there_is_only_the_phrase(worded):
    answer = worded({"reword": False}).propose(text=BOLD, confidence=0.8).one("answer")
    assert answer["proposal"]["text"] == BOLD
    assert answer["wording"] == {"phrase": "likely", "band": [0.65, 0.85]}


def test_a_family_without_an_audience_does_none_of_the_work(worded, monkeypatch):
    desk = worded({"audience": None, "reword": False})
    monkeypatch.delattr(phrasing, "term_for")
    out = desk.propose(text=BOLD, confidence=0.8)
    assert out.one("answer")["proposal"]["text"] == BOLD
    assert "wording" not in out.decision | out.receipt


@pytest.mark.parametrize("review", [{}, {"verdict": "edit", "text": "The fee is definitely 14 euros."}])
def test_what_a_person_saw_or_wrote_is_released_as_it_is(worded, review):
    desk = worded()
    shown = desk.propose(family="orders", text=BOLD, confidence=0.8).one("human")
    assert (shown["proposal"]["text"], shown["wording"]["phrase"]) == (BOLD, "likely")
    answer = desk.review(shown, **review).one("answer")
    assert answer["proposal"]["text"] == review.get("text", BOLD) and "wording" not in answer


def test_a_worker_sees_the_draft_and_its_result_is_reworded(worded):
    desk = worded(routes={"retrieve": {"cost": 0.05}}, max_rounds=1)
    asked = desk.propose(text=BOLD, confidence=0.5).one("retrieve")
    assert asked["proposal"]["text"] == BOLD
    answer = desk.result(asked, text="The fee is definitely 14 euros.", confidence=0.6).one("answer")
    assert "definitely" not in answer["proposal"]["text"] and "14 euros" in answer["proposal"]["text"]


def test_actions_and_advice_are_never_reworded(worded):
    desk = worded()
    for out in (
        desk.credit(5, text=BOLD, confidence=0.8),
        desk.propose(text=BOLD, kind="advice", confidence=0.8),
        desk.propose(text=BOLD, claims=[{"text": BOLD, "kind": "advice"}], confidence=0.8),
        desk.propose(text=f"{BOLD} Pay it.", kind="advice", claims=[{"text": BOLD}], confidence=0.9),
    ):
        assert BOLD in out.one("answer")["proposal"]["text"] and "edited_from" not in out.decision["wording"]


def test_a_probability_that_a_rule_or_a_finding_overrode_gets_no_phrase(worded):
    desk = worded()
    assert "wording" not in desk.propose(text="So 17 * 3 = 52.").decision
    desk.control("withdraw", agent="bot")
    assert "wording" not in desk.propose(text=BOLD).one("human")


@pytest.mark.parametrize("stop", [".", "." * 40])
def test_each_claim_goes_by_its_own_probability_and_changes_with_the_text(worded, stop):
    first, second = "The shop is definitely open", "I am sure that the fee is due."
    claims = [{"text": first + stop, "confidence": 0.999}, {"text": second, "confidence": 0.8}]
    released = worded().propose(text=f"{first}. {second}", claims=claims, confidence=None).one("answer")
    fair = "It is likely that the fee is due."
    assert released["proposal"]["text"] == f"{first}. {fair}"
    assert [it["text"] for it in released["proposal"]["claims"]] == [first + stop, fair]


def test_claims_without_a_text_and_split_sentences_are_reworded(worded):
    desk = worded({"split_sentences": True})
    [claim] = desk.propose(claims=[{"text": BOLD}], confidence=0.8).one("answer")["proposal"]["claims"]
    assert claim["text"] == FAIR
    answer = desk.propose(text=f"Returns are free. {BOLD}", confidence=0.8).one("answer")
    assert answer["proposal"]["text"] == f"Returns are free. {FAIR}"


def test_a_partial_answer_is_worded_for_what_it_releases(worded):
    claims = [{"text": BOLD, "confidence": 0.85}, {"text": "Returns are free.", "confidence": 0.05}]
    desk = worded({"partial": True})
    answer = desk.propose(text=f"{BOLD} Returns are free.", claims=claims, confidence=None).one("answer")
    assert (answer["operation"], answer["proposal"]["text"]) == ("partial", FAIR)
    assert answer["p_correct"] < 0.35 and answer["wording"]["phrase"] == "likely"
    assert answer["digest"] == digest_of(answer["proposal"])


def test_a_hedge_goes_only_once_outcomes_have_shown_it_needless(worded):
    desk = worded()
    assert desk.propose(text=FAIR, confidence=0.97).one("answer")["proposal"]["text"] == FAIR
    examples = [{"family": "chat", "draft": {"text": FAIR, "confidence": 0.97}, "correct": True}] * 400
    desk.control("calibrate", agent="bot", examples=examples)
    assert desk.propose(text=FAIR, confidence=0.97).decision["proposal"]["text"] == "The fee is 12 euros."


def test_no_edit_makes_a_text_that_the_monitors_would_have_held_back(worded):
    promise = {"phrases": "kettle ships", "advice": "promise no date", "reports_only": False}
    desk = worded(monitors={"completion": {"failure_modes": {"promise": promise}}})
    hedged = "The kettle probably ships today."
    examples = [{"family": "chat", "draft": {"text": FAIR, "confidence": 0.97}, "correct": True}] * 400
    desk.control("calibrate", agent="bot", examples=examples)
    assert desk.propose(text="The kettle ships today.", confidence=0.97).decision["reason"] == "promise"
    answer = desk.propose(text=hedged, confidence=0.97).one("answer")
    assert answer["proposal"]["text"] == hedged and answer["digest"] == digest_of(answer["proposal"])


def test_the_audit_trail_follows_a_reworded_release(worded, tmp_path):
    desk = worded(audit_rate=1)
    out = desk.propose(id="p", text=BOLD, confidence=0.8)
    assert out.one("audit")["proposal"]["text"] == BOLD and "draft" not in out.one("audit")
    desk.restart()
    assert desk.propose(id="p", text=BOLD, confidence=0.8) == []
    assert desk.result(out.decision).one("receipts")["digest"] == out.decision["digest"]
    assert desk.outcome("p", True).one("receipts")["status"] == "learned"
    log = str(save(desk, tmp_path / "log.jsonl"))
    assert "; 0 differ" in CliRunner().invoke(app, ["replay", log]).stdout
    story = CliRunner().invoke(app, ["explain", "p", log]).stdout
    assert "in words: likely (65% to 85%)" in story and "reworded" in story


def test_the_console_shows_the_phrase_in_the_receipt_and_hides_it_from_the_auditor(worded):
    office = Office(worded(audit_rate=1))
    office.desk.now = None  # the console goes by the clock
    try:
        visitor = office.open().visitor()
        answer = office.desk.propose(id="p", text=BOLD, confidence=0.8).one("answer")
        assert "likely; the text was reworded" in visitor.get("/receipts?id=p").text
        path = f"/audits/{answer['decision_id']}"
        assert BOLD in visitor.get(path).text and "likely" not in visitor.get(path).text
        visitor.submit(path, label="right")
        assert office.caused.one("receipts")["status"] == "learned"
    finally:
        office.close()


def own(*terms):
    return {"audiences": {"own": [*terms, {"phrase": "unsure", "band": [0, 0.5]}]}}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"families": {"chat": {"reword": True}}}, "needs an audience"),
        ({"families": {"chat": {"audience": "genral"}}}, "did you mean 'general'"),
        (own({"phrase": "sure", "band": [0.4, 1]}), "must lie below 'sure'"),
        (own({"phrase": "sure", "band": [1, 0.5]}), "the lower first"),
        (own({"phrase": "unsure", "band": [0.5, 1]}), "one phrase twice"),
        (own({"phrase": "sure", "band": [0.5, 1], "adverb": "hardly"}), "its opposite"),
        (own({"phrase": "sure", "band": [0.5, 1], "lead": "At 90%"}), "plain words"),
        ({"audiences": {"own": [{"phrase": "sure", "band": [0.5, 1]}]}}, "must start at 0"),
    ],
)
def test_a_bad_audience_is_refused_with_its_cause(changes, complaint):
    with pytest.raises(ValueError, match=complaint):
        policy_from(POLICY | changes)
