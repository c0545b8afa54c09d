import json
import re

import pytest

from gate.evaluation.receipts import entries_of
from gate.evaluation.selection import Selection
from gate.report.journal import Journal
from gate.report.statement import statement_of
from tests.evaluation.test_page import MARKUP, Page
from tests.evaluation.world import save, simulate

DAY = 86_400
ONLY_PEOPLE = {"human": {"cost": 2, "error": 0.01, "timeout": "1h"}}
DOUBTFUL = {"family": "orders", "consequence": "high", "confidence": 0.5}


def exactly(value):
    return pytest.approx({"estimate": value, "low": value, "high": value})


def test_with_every_label_the_figures_are_exact(open_desk, reported):
    desk = open_desk(audit_rate=1, routes=ONLY_PEOPLE, unit="EUR")
    desk.propose(id="right")
    desk.propose(id="slipped")
    desk.review(desk.propose(id="caught", **DOUBTFUL).decision, "reject")
    desk.review(desk.propose(id="passed", **DOUBTFUL).decision)
    desk.review(desk.propose(id="edited", **DOUBTFUL).decision, "edit", text="It takes a week.")
    desk.propose(id="expired", **DOUBTFUL)
    desk.credit(5, "cart/held-1")
    desk.wait(3_601)
    desk.propose(id="waiting", **DOUBTFUL)
    for id in ("right", "slipped", "caught", "passed", "edited", "expired"):
        desk.outcome(id, id in ("right", "passed", "expired"))
    assert reported(desk)["accuracy"] is None  # a draft that still waits is a draft too
    desk.outcome("waiting", False)
    it = reported(desk)
    assert (it["proposals"], it["automatic"], it["reviews"], it["unit"]) == (8, 2, 5, "EUR")
    assert (it["endings"]["refused"], it["endings"]["open"]) == (1, 1)
    assert it["costs"] == pytest.approx({"machines": 0, "reviews": 6, "reviewer_errors": 0.6, "declined": 20})
    assert (it["accuracy"], it["wrong_released"], it["wrong_stopped"]) == (
        exactly(3 / 7),
        exactly(1),
        exactly(2),
    )
    assert it["saving"] == exactly((1 + 20 + 20) - (1 + 6 + 0.6 + 20))
    assert (it["costliest"][0]["proposal_id"], it["worst"]["family"]) == ("expired", "chat")


def test_a_wrong_answer_that_a_person_approved_got_through(open_desk, reported):
    desk = open_desk(routes=ONLY_PEOPLE)
    desk.review(desk.propose(id="p", **DOUBTFUL).decision)
    desk.outcome("p", False, "review")
    it = reported(desk)
    assert (it["wrong_released"], it["wrong_stopped"], it["saving"]) == (exactly(1), exactly(0), exactly(-2))


@pytest.mark.parametrize(
    ("draft", "final", "avoided"), [(False, True, 5), (True, False, -5), (False, False, 0)]
)
def test_a_repair_saves_what_it_fixes_and_loses_what_it_spoils(open_desk, reported, draft, final, avoided):
    desk = open_desk(audit_rate=1, routes={"retrieve": {"cost": 0.2}}, max_rounds=1)
    sent = desk.propose(id="p", family="orders", confidence=0.6).decision
    assert desk.result(sent, text="It takes a week.", confidence=0.99).decision["route"] == "answer"
    desk.outcome("p", draft, final_correct=final)
    it = reported(desk)
    assert (it["saving"], it["wrong_released"]) == (exactly(avoided - 0.2), exactly(int(not final)))


def test_a_correction_replaces_a_label_and_a_complaint_is_none(open_desk, reported):
    desk = open_desk(audit_rate=1)
    desk.propose(id="p")
    desk.outcome("p", False, id="first")
    desk.outcome("p", True, supersedes="first")
    desk.outcome("p", False, "complaint")
    assert reported(desk)["accuracy"] == exactly(1)


def test_labels_that_are_too_few_are_said_to_be(desk, reported, gate, tmp_path):
    for _ in range(30):
        desk.propose()
    assert [reported(desk)[it] for it in ("accuracy", "wrong_released", "automatic")] == [None, None, 30]
    assert "Only 0 have been checked" in gate("report", tmp_path / "run.jsonl").stdout


def test_a_gate_that_costs_more_than_it_saves_names_the_price(open_desk, gate, tmp_path):
    desk = open_desk(routes=ONLY_PEOPLE, unit="EUR")
    for at in range(5):
        desk.review(desk.propose(id=at, **DOUBTFUL).decision)
    for at in range(5):
        desk.outcome(at, True, "review")
    said = gate("report", save(desk, tmp_path / "run")).stdout
    assert "cost about 11.00 EUR more than it saved" in said and "routes.human.cost" in said


def test_a_period_holds_its_proposals_with_their_later_labels(open_desk, reported):
    desk = open_desk(audit_rate=1)
    for id in ("before", "within", "after"):
        desk.propose(id=id, model=id)
        desk.wait(DAY)
    desk.outcome("within", False)
    it = reported(desk, "--since", "2027-01-16", "--until", "2027-01-17T00:00:00Z")
    assert (it["proposals"], it["accuracy"], it["without_start"]) == (1, exactly(0), 0)
    assert [part["name"] for part in reported(desk)["by"]["day"]] == [
        "2027-01-15",
        "2027-01-16",
        "2027-01-17",
    ]
    assert reported(desk, "--model", "after")["proposals"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since", "01/02/2027"], "such as 2027-01-15"),
        (["--since", "2027-01-15T08:00"], "no time zone"),
        (["--since", "1800000000000"], "not milliseconds"),
        (["--since", "2027-01-15", "--until", "2027-01-15"], "start of that day"),
        (["--family", "caht"], "of the family 'caht'"),
    ],
)
def test_a_bad_filter_is_named(desk, gate, tmp_path, options, message):
    desk.propose()
    for command in ("report", "evaluate"):
        result = gate(command, save(desk, tmp_path / "run"), *options)
        assert result.exit_code == 2 and message in result.output


def test_shadow_decisions_are_kept_apart(open_desk, reported, gate, tmp_path):
    desk = open_desk(shadow=True, routes=ONLY_PEOPLE)
    for _ in range(3):
        desk.propose(**DOUBTFUL)
    desk.set_policy(shadow=False)
    desk.propose()
    it = reported(desk)
    assert (it["proposals"], it["reviews"], it["costs"]["reviews"]) == (1, 0, 0)
    assert (it["shadow"]["proposals"], it["shadow"]["reviews"], it["costliest"]) == (3, 3, [])
    counts = [
        json.loads(gate("evaluate", tmp_path / "run.jsonl", "--json", *more).stdout)["overall"]["cases"]
        for more in ([], ["--shadow"])
    ]
    assert counts == [1, 3]


def test_a_gate_that_only_watched_says_what_it_would_have_done(open_desk, reported, gate, tmp_path):
    desk, page = open_desk(shadow=True, routes=ONLY_PEOPLE, audit_rate=1), tmp_path / "page.html"
    for id, (fields, is_right) in enumerate([({}, True), ({}, False), *[(DOUBTFUL, False)] * 2]):
        desk.propose(id=id, **fields)
        desk.outcome(id, is_right)
    it = reported(desk)
    shadow, in_status = it["shadow"], desk.status()["learning"]["models"]["default"]["shadow"]
    assert (it["proposals"], it["accuracy"], shadow["accuracy"]) == (0, None, exactly(0.25))
    assert (shadow["wrong_held"], shadow["wrong_released"]) == (exactly(2), exactly(1))
    assert all(shadow[name] == pytest.approx(value) for name, value in in_status.items())
    assert {part["name"]: part["reviews"] for part in shadow["by"]["family"]} == {"chat": 0, "orders": 2}
    said = gate("report", tmp_path / "run.jsonl", "--report", page).output
    for text in (said, page.read_text()):
        assert "only watched" in text and "would have held about 2 wrong ones" in text and "orders" in text
        assert "Losses avoided" not in text and "saved about" not in text


def test_two_units_do_not_add_up(open_desk, gate, tmp_path):
    desk = open_desk(unit="EUR")
    desk.propose()
    desk.set_policy(unit="USD")
    desk.propose()
    result = gate("report", save(desk, tmp_path / "run"))
    assert result.exit_code == 2 and "both EUR and USD" in result.output


def test_an_id_that_returns_after_the_retention_is_a_new_proposal(open_desk, reported):
    desk = open_desk(audit_rate=1, retention="1h")
    for correct in (True, False):
        desk.propose(id="p")
        desk.outcome("p", correct)
        desk.wait(DAY)
    assert reported(desk)["accuracy"] == exactly(0.5)


@pytest.fixture(scope="module")
def sampled():
    return simulate(
        2_500, seed=3, audit_rate=0.1, label=lambda _, routes: "human" in routes and "review", unit="EUR"
    )


def test_reviews_of_the_doubtful_do_not_drag_the_accuracy_down(sampled, gate):
    journal = Journal(Selection())
    for entry in entries_of(sampled.records):
        journal.add(entry)
    accuracy = statement_of(journal).accuracy
    journal.close()
    assert accuracy.low < sampled.correct.mean() < accuracy.high < accuracy.low + 0.1
    evaluated = json.loads(gate("evaluate", "-", "--json", stdin=sampled.lines()).stdout)
    assert evaluated["overall"]["accuracy"]["value"] == pytest.approx(accuracy.estimate)


def test_files_may_overlap_and_come_in_any_order(sampled, gate):
    lines = sampled.lines().splitlines(keepends=True)[:1_500]
    whole, mixed = (
        gate("report", "-", stdin=b"".join(it)).stdout for it in (lines, lines[::-1] + lines[:700])
    )
    assert "EUR" in whole and mixed == whole


def test_the_page_fetches_nothing_and_names_stay_text(open_desk, gate, tmp_path):
    families = {MARKUP: {"consequence": "low"}, "chat": {"consequence": "low"}}
    desk = open_desk(agents={MARKUP: {}}, families=families, audit_rate=1, unit="<b>[red]")
    for at, family in enumerate([MARKUP, "chat"] * 2):
        desk.propose(id=f"{MARKUP}{at}", agent=MARKUP, model=MARKUP, family=family)
        desk.outcome(f"{MARKUP}{at}", at > 0, agent=MARKUP)
        desk.wait(DAY)
    result = gate("report", save(desk, tmp_path / "run"), "--report", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert ("aria-label", "Saving each day") in page.attributes
    assert page.text.count(MARKUP) >= 5 and MARKUP in result.stdout and "<b>[red]" in result.stdout
    assert not re.search(r"url\(|@import|\bnan\b|\bNone\b", page.text)


@pytest.mark.browser
def test_the_page_fits_a_phone_and_has_a_dark_mode(sampled, gate, tmp_path, browser):
    gate("report", "-", "--report", tmp_path / "page.html", stdin=sampled.lines())
    browser.check_phone_and_dark_mode(tmp_path / "page.html")


def test_work_without_a_stake_is_not_said_to_be_right(open_desk, reported, gate, tmp_path):
    levels = {"consequences": {"none": 0, "low": 1}, "actions": {}, "grants": [], "denials": []}
    desk = open_desk(families={"chat": {"consequence": "none"}, "orders": {"consequence": "low"}}, **levels)
    desk.propose(family="chat")
    said = gate("report", save(desk, tmp_path / "run"), "--by", "family").stdout
    assert "Nothing was at stake in 1 of them" in said and said.count("no stake") == 3
    assert "wrong ones went out" not in said and "Answer the audits" not in said
    desk.propose(family="orders")
    assert (reported(desk)["proposals"], reported(desk)["without_stake"]) == (2, 1)
