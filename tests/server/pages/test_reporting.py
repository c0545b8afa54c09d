"""An agent's owner reads the figures, and goes from them to their cases."""

import re
import time

import pytest
from selenium.webdriver.support.select import Select

from gate.evaluation.selection import Selection
from gate.report import words
from tests.server.pages.test_standing import drift, holds
from tests.support.kafka import wait_until
from tests.support.trading import DAY, TRADING, reported, trade

OVERFLOW = (
    "return [...document.querySelectorAll('html,.card,.tile')].map(it => it.scrollWidth - it.clientWidth)"
)
# The least contrast of any text with what lies behind it, as WCAG reckons it.
CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
  .map((it) => ((it / 255 + 0.055) / 1.055) ** 2.4)
  .reduce((sum, it, at) => sum + it * [0.2126, 0.7152, 0.0722][at], 0.05);
const behind = (it) => getComputedStyle(it).backgroundColor.startsWith("rgba")
  ? behind(it.parentElement) : getComputedStyle(it).backgroundColor;
const ratios = [...document.querySelectorAll("main :is(a, p, h3, td, small, text, circle)")].map((it) =>
  light(getComputedStyle(it)[it instanceof SVGElement ? "fill" : "color"]) / light(behind(it)));
return [light(behind(document.body)), Math.min(...ratios.map((it) => Math.max(it, 1 / it)))];
"""


@pytest.fixture
def traded(new_office):
    office = new_office(**TRADING).open()
    office.desk.now = (time.time() // DAY - 3) * DAY
    trade(office.desk, 200, 4)
    return office


@pytest.mark.browser
def test_from_a_healthy_agents_figure_to_its_cases_and_current_without_a_reload(traded, browser):
    desk, driver = traded.desk, browser.driver
    expected = reported(desk.log, Selection(agent="bot"))
    browser.sign_in(traded, "on-call")
    driver.get(traded.url + "/agents")
    live, shadow = browser.find(".agent")
    assert words.value(expected.accuracy, "share") in live.text
    assert words.value(expected.saving, "money", "EUR") in live.text
    assert "in shadow mode" in shadow.text and "may answer" not in shadow.text

    browser.find(".agent summary")[1].click()
    browser.fill("note", "half typed")
    desk.control("withdraw", agent="bot", model="old", note="Trying new.")
    browser.shows("Trying new.")
    assert browser.value("note") == "half typed" and len(browser.find(".agent[open]")) == 1

    browser.click(".to-report")
    for line in (words.headline(expected), *words.findings(expected)):
        browser.shows(line.replace("`", ""))
    assert len(browser.find(".trends svg")) == 4 and len(browser.find(".trends .mark")) == 16
    browser.click(".presets a")
    today = reported(desk.log, Selection(since=desk.now, agent="bot"))
    browser.shows(f"Of {today.proposals} answers")
    desk.propose()
    browser.shows(f"Of {today.proposals + 1} answers")

    browser.click(".presets a", 1)
    browser.click("#live-model tbody tr:first-child a", 4)
    model = browser.value("model")
    rejected = {it["proposal_id"] for it in desk.log.on("declined") if it["proposal"]["model"] == model}
    assert {it.text for it in browser.find("[data-row]")} == rejected != set()
    Select(browser.find("[name=which]")[0]).select_by_value("automatic")
    browser.click(".period button")
    first = browser.find("[data-row]")[0].text
    browser.click(".pager a")
    assert first not in [it.text for it in browser.find("[data-row]")]
    browser.click("[data-row]")
    browser.shows("was released, and no person saw it.")
    assert driver.get_log("browser") == []
    fits_a_phone_and_can_be_read_in_the_dark(traded, browser)


def fits_a_phone_and_can_be_read_in_the_dark(traded, browser):
    name, driver = "<img src=x>" + "n" * 120, browser.driver
    traded.desk.review(traded.desk.propose(id=name, model=name, action={"name": name}).decision)
    for width, scheme in ((360, "dark"), (1280, "light")):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        for path in ("/report", "/agents", "/receipts/cases"):
            driver.get(traded.url + path)
            assert name in browser.find("main")[0].text or path == "/agents"
            page, contrast = driver.execute_script(CONTRAST)
            assert max(driver.execute_script(OVERFLOW)) == 0 and not browser.find("main img"), (path, width)
            assert (page < 0.1) == (scheme == "dark") and contrast >= 4.5, (path, scheme)


@pytest.mark.browser
def test_a_click_just_after_an_update_has_moved_the_buttons_ends_no_withdrawal(office, browser):
    office.desk.control("withdraw", agent="other-bot")
    browser.sign_in(office, "on-call")
    browser.driver.get(office.url + "/agents")
    browser.driver.execute_script(
        "new MutationObserver(() => window.wasSent = document.querySelector('.hold .quiet').dispatchEvent("
        "new MouseEvent('click', {detail: 1, bubbles: true, cancelable: true})))"
        ".observe(document.querySelector('#cards'), {childList: true})"
    )
    office.desk.control("withdraw", agent="bot")
    wait_until(lambda: browser.driver.execute_script("return window.wasSent === false"), "the click")
    assert len(holds(office.desk)) == 1 and office.caused == []


def test_a_query_that_cannot_be_read_says_why(office):
    visitor = office.visitor()
    for query, why in (
        ("/report?days=8", "must be one of"),
        ("/agents?from=15.1.2027", "Write a date"),
        ("/report?to=9999-12-31", "Write a date"),
        ("/report?from=2027-02-01&to=2027-01-01", "must not end before"),
        ("/receipts/cases?which=best", "no such list"),
        ("/receipts/cases?after=" + "9" * 30, "no such list"),
    ):
        page = visitor.get(query)
        assert page.code == 400 and why in page.text, query
    assert "has seen no proposal" in visitor.get("/report?agent=%00'&from=1970-01-01").text
    assert "no such case" in visitor.get("/receipts/cases?after=7&action=%ff").text


def test_manual_reinstatement_gets_one_advice(new_office):
    office = new_office(audit_rate=1, withdrawal={"reinstatement": "manual"}).open()
    drift(office.desk)
    text = office.visitor().get("/agents").text
    assert (
        "it will not end by itself" in text and "Keep labelling" not in text and "ends by itself" not in text
    )


def test_what_the_gate_shortened_or_reworded_stands_beside_its_draft(new_office):
    families = {"chat": {"consequence": "low", "partial": True}}
    families["worded"] = {"consequence": "low", "audience": "general", "reword": True}
    office = new_office(families=families, routes={"human": {"cost": 0.9}}, audit_rate=0).open()
    claims = [
        {"id": "a", "text": "We deliver.", "confidence": 0.99},
        {"id": "b", "text": "It is free.", "confidence": 0.3},
    ]
    assert office.desk.propose(id="part", claims=claims, subject="ann").decision["gaps"] == ["b"]
    office.desk.propose(id="worded", family="worded", text="It is definitely 12 euros.", confidence=0.8)
    visitor = office.visitor()
    part, worded = (visitor.get(f"/receipts?id={it}").text for it in ("part", "worded"))
    assert re.search(r"What was released, in part: its claims ?We deliver\. ?Left out.*Claim b, \d", part)
    assert "What was released, reworded It is probably 12 euros." in worded
    assert re.search(r"Left out ?It is free\.", part) and "The draft It is definitely" in worded
    assert "It is free." not in str(office.desk.log)
    office.desk.control("erase", subject="ann")
    assert "It is free." not in visitor.get("/receipts?id=part").text


def test_receipts_have_a_holds_scope_a_note_and_replaced_labels_and_a_complaint_can_be_labelled(office):
    desk, visitor = office.desk, office.visitor()
    desk.review(desk.credit(500, id="refund").decision, "reject", note="Too <b>much</b>.")
    assert "reviewer's noteToo <b>much</b>." in visitor.get("/receipts?id=refund").text

    desk.propose(id="said")
    desk.outcome("said", False, "complaint")
    for label, offer in (("wrong", "Label it"), ("right", "Correct its label")):
        assert offer in visitor.get("/receipts?id=said").text
        page = visitor.submit("/receipts?id=said", agent="bot", proposal_id="said", label=label)
        assert f"What was released was {label}, says a review by first" in page.text
    assert page.text.count("outcome replaced draft wrong") == page.text.count("it replaces the label") == 1

    desk.control("withdraw", agent="bot", model="m-1", family="chat")
    assert "of the automatic answer for the model m-1, the family chat" in visitor.get("/receipts").text
    for _ in range(50):
        desk.propose(agent="other-bot")
    assert "refund" not in visitor.get("/receipts").text and "refund" in visitor.get("/receipts?page=1").text
    assert len(visitor.get("/receipts/cases?agent=bot").rows) == 2
    assert len(visitor.get("/receipts/cases?action=credit").rows) == 1
