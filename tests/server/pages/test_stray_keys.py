from random import Random

import pytest

from tests.support.browser import DOWN, ENTER, ESCAPE, LEFT, RIGHT, TAB, UP
from tests.support.desk import POLICY
from tests.support.office import path_of

pytestmark = pytest.mark.browser

WORDS = ["not valid", "a", "bad data", "y", "n", "1", "2", "3", "4", "a1", "e", "r", "are you sure?", "bot"]
KEYS = [ENTER, ENTER, ENTER, TAB, TAB, TAB, ESCAPE, " ", " ", UP, DOWN, LEFT, RIGHT]
# Notes what each form would send, and stays on the page, so that every key lands on it.
RECORD = """
window.sent = [];
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target, event.submitter));
  const changes = (event.submitter?.formMethod || event.target.method) === "post";
  if (changes && event.target.getAttribute("action") !== "/sign-out") sent.push(fields);
}, true);
document.addEventListener("click", (event) => event.target.closest("a") && event.preventDefault(), true);
"""


def opened(browser, office, path):
    browser.driver.get(office.url + path)
    browser.driver.execute_script(RECORD)
    return lambda: browser.driver.execute_script("return sent")


def test_reject_takes_the_cursor_to_the_note(office, browser):
    first, second = (office.desk.credit(500, id=name).decision for name in ("one", "two"))
    browser.sign_in(office)
    browser.driver.get(office.url + path_of(first))
    browser.press("r", "not valid", ENTER)
    browser.shows("Rejected one.")
    assert office.caused.one("declined")["detail"] == "not valid"

    sent = opened(browser, office, path_of(second))
    browser.press("r", DOWN, DOWN, ENTER)
    browser.shows("Nothing was sent.")
    assert sent() == [] and browser.find("[value=reject]:checked")
    browser.press(ESCAPE, "2", "r", "with a label", ENTER)
    assert sent() == []

    browser.press(ESCAPE, "a", "bad data")  # believing that the cursor is in the note
    browser.shows("typing outside a box")
    browser.send()
    assert sent() == []

    browser.press(ESCAPE, "a")
    held = {"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": True}
    for modifiers in (0, 2):
        browser.driver.execute_cdp_cmd("Input.dispatchKeyEvent", held | {"modifiers": modifiers})
    assert sent() == []
    browser.send()
    assert [it["verdict"] for it in sent()] == ["approve"]


def test_random_prose_and_arrows_send_nothing_but_rejections(new_office, browser):
    office = new_office(audit_rate=1, routes={"human": POLICY["routes"]["human"]}).open()
    desk, rng = office.desk, Random(12)
    case = desk.credit(500, text="Done.").decision
    effect = desk.result(desk.credit(5).one("answer"), "unknown").one("human")
    desk.propose(confidence=0.9999)
    desk.control("withdraw", agent="bot")
    browser.sign_in(office, "on-call")

    def type_at_random():
        """Starting from each control of the page in turn."""
        controls = "[...document.querySelectorAll('main :is(input, button, select, textarea)')]"
        controls += ".filter(it => it.offsetParent)"
        for at in range(browser.driver.execute_script(f"return {controls}.length")):
            browser.driver.execute_script(f"{controls}[{at}]?.focus()")
            browser.press(
                rng.choice([ENTER, " ", DOWN]),
                *(rng.choice(rng.choice([WORDS, KEYS, KEYS])) for _ in range(14)),
            )

    sent = opened(browser, office, path_of(case))
    browser.press("a", ENTER, "r", "no", ENTER, ESCAPE)
    type_at_random()
    assert {(it["verdict"], it.get("label", "")) for it in sent()} == {("reject", "")}

    for path, keys in ((path_of(effect), "y"), (office.visitor().get("/audits").rows[0], "1")):
        sent = opened(browser, office, path)
        browser.press(keys, ENTER)
        type_at_random()
        assert sent() == [], path

    sent = opened(browser, office, "/agents")
    browser.fill("agent", "bot")
    browser.press(ENTER)
    type_at_random()
    assert sent() == [] and office.caused == []
    browser.driver.execute_script("document.querySelector('.hold .quiet').focus()")
    browser.send()
    assert [it["command"] for it in sent()] == ["reinstate"]


def test_enter_in_a_field_sends_nothing_where_no_script_runs(office, browser):
    case = office.desk.credit(500, id="one").decision
    browser.sign_in(office, "on-call")
    browser.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    browser.driver.get(office.url + "/agents")
    browser.fill("agent", "bot" + ENTER)
    browser.driver.get(office.url + path_of(case))
    browser.find(".choice.bad")[0].click()
    browser.press(DOWN, DOWN, ENTER)
    assert browser.find("[value=approve]:checked")
    browser.find(".choice.bad")[0].click()
    browser.find("[data-send]")[0].click()
    browser.shows("Rejected one.")
    assert [it["kind"] for it in office.caused.on("receipts")] == ["review", "decision"]
