import pytest

from gate.server.pages.doubts import doubts_about
from tests.support.browser import ESCAPE
from tests.support.office import path_of

TEXT = "We open at nine. Returns take 30 days."
CLAIMS = [{"text": "We open at nine."}, {"text": "Returns take 30 days."}]


@pytest.mark.browser
def test_an_edit_that_leaves_the_text_behind_is_refused_and_kept(office, browser):
    case = office.desk.credit(500, id="p", text=TEXT, claims=CLAIMS).decision
    browser.sign_in(office)
    browser.driver.get(office.url + path_of(case))
    browser.press("2", "e")
    browser.fill("claims", browser.value("claims").replace("30", "14"))
    browser.click("[data-send]")
    browser.shows("change the text too")
    assert "14 days" in browser.value("claims") and browser.find("[value=wrong]:checked")
    assert office.caused.on("answer") == []

    browser.fill("text", TEXT.replace("30", "14"))
    browser.click("[data-send]")
    assert office.caused.one("human")["proposal"]["text"] == "We open at nine. Returns take 14 days."


@pytest.mark.browser
def test_an_approval_after_a_rejections_note_asks_first(office, browser):
    case = office.desk.credit(500, id="p").decision
    browser.sign_in(office)
    browser.driver.get(office.url + path_of(case))
    browser.press("r", "wrong cart", ESCAPE, "a")
    browser.send()
    browser.shows("You wrote the note “wrong cart”")
    browser.click("[data-send]")
    assert office.caused == [] and browser.value("note") == "wrong cart"
    browser.find("[name=meant]")[0].click()
    browser.click("[data-send]")
    assert office.caused.one("answer")["proposal_id"] == "p"


@pytest.mark.browser
def test_an_edit_of_an_amount_that_the_text_names_asks_first(office, browser):
    case = office.desk.credit(500, id="p", text="I have credited 500 EUR.").decision
    browser.sign_in(office)
    browser.driver.get(office.url + path_of(case))
    browser.press("e")
    browser.fill("action", browser.value("action").replace("500", "50"))
    browser.send()
    browser.shows("You changed “500” in the action's amount, but the text still has it.")
    assert office.caused == []
    browser.fill("text", "I have credited 50 EUR.")
    browser.click("[data-send]")
    assert office.caused.decision["proposal"]["text"] == "I have credited 50 EUR."


def test_an_answer_holds_only_for_the_verdict_that_was_asked_about(office):
    path, visitor = path_of(office.desk.credit(500).decision), office.visitor()
    asked = visitor.submit(path, verdict="approve", label="wrong")
    assert "You labelled it wrong" in asked.text
    visitor.submit(path, verdict="approve", label="wrong", note="No.", meant=asked.field("meant"))
    assert office.caused == []
    assert (
        "Released" in visitor.submit(path, verdict="approve", label="wrong", meant=asked.field("meant")).text
    )


@pytest.mark.parametrize(
    ("text", "old", "edit", "asks"),
    [
        ("Sent 1,500.00 EUR.", {"amount": 1500}, {"action": {"amount": 15}}, True),
        ("Es sind 1.500,50 €.", {"amount": 1500.5}, {"action": {"amount": 15}}, True),
        ("Voici 1 500 €.", {"amount": 1500}, {"action": {"amount": 15}}, True),
        ("Sent $500.", {"amount": 500}, {"text": "Sent $50."}, True),
        ("Sent to Ann.", {"arguments": {"to": "ann"}}, {"action": {"arguments": {"to": "bob"}}}, True),
        ("Order K7 is off.", {"resource": "order/K7"}, {"action": {"resource": "order/K8"}}, True),
        (
            "Done.",
            {"amount": 5, "arguments": {"sum": 5}},
            {"action": {"amount": 4, "arguments": {"sum": 5}}},
            True,
        ),
        ("Sent 500.", {"amount": 500}, {"action": {"amount": 50}, "text": "Sent 50."}, False),
        ("Order 5001 is paid.", {"amount": 500}, {"action": {"amount": 50}}, False),
        ("Sent 500.", {"amount": 500}, {"text": "We have sent you 500."}, False),
        ("Planned.", {"arguments": {"to": "ann"}}, {"action": {"arguments": {"to": "bob"}}}, False),
    ],
)
def test_a_value_that_an_edit_leaves_behind_is_found_however_it_is_written(text, old, edit, asks):
    assert bool(doubts_about({"verdict": "edit", **edit}, None, {"text": text, "action": old})) == asks
