"""The jobs of a reviewer, the person on call and an auditor, in a real browser."""

import threading
import time
from contextlib import suppress

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from gate.client import Client, Declined
from tests.server.pages.test_standing import drift, holds
from tests.support.browser import ENTER
from tests.support.desk import POLICY
from tests.support.kafka import wait_until
from tests.support.office import path_of

pytestmark = pytest.mark.browser

ERASE = {"name": "erase", "resource": "user/7"}
GUARDED = {"gate.guarded": True}


def test_a_reviewer_filters_keeps_the_place_and_sees_the_queue_live(office, browser):
    desk = office.desk
    cases = [
        desk.credit(500, id=f"c{at}", confidence=0.5 + at / 10, text=f"For Zoë {at}.").decision
        for at in range(4)
    ]
    desk.credit(500, id="not-this", text="For someone else.")
    desk.propose(id="nor-this", action=ERASE, text="For Zoë.")
    browser.sign_in(office)
    browser.press("s", "ZOË", ENTER)
    wait_until(lambda: "search=" in browser.driver.current_url, "the search")
    Select(browser.find("[name=action]")[0]).select_by_value("credit")
    wait_until(
        lambda: "action=credit" in browser.driver.current_url and len(browser.find("[data-row]")) == 4,
        "the filter",
    )
    office.visitor("second").get(path_of(cases[2]))
    browser.shows("second has it open")
    browser.click("[data-row]", 1)
    for verdict, next_case in (
        ("a", "c3 by bot"),
        ("r", "c0 by bot"),
    ):  # past the one that is open, and round
        browser.press(verdict)
        browser.send()
        browser.shows(next_case)
    desk.review(cases[0], reviewer="second")
    browser.shows("This case is no longer open.")
    browser.click("#back")
    desk.credit(500, id="late", text="For Zoë again.")
    browser.shows("late")
    assert len(browser.find("[data-row]")) == 2 and browser.driver.get_log("browser") == []


def test_a_link_survives_signing_in_and_a_case_shows_its_sources_and_edits(office, browser):
    turns = [
        {"role": "user", "content": "Refund order K7781."},
        {"role": "tool", "name": "find", "content": '{"card": "V-99120"}'},
    ]
    action = ERASE | {"arguments": {"order_id": "K7781", "card_id": "V-99120", "user_id": "U-55555"}}
    first = office.desk.propose(action=action, conversation=turns).decision
    case = office.desk.review(
        first, "edit", reviewer="second", action=action | {"resource": "user/8"}
    ).decision
    browser.driver.get(office.url + path_of(case))
    browser.find("#token")[0].send_keys(office.tokens["first"], ENTER)
    browser.shows("May this action go ahead?")
    sources = {it.text for it in browser.find("#sources .tag")}
    assert sources == {"the user, turn 1", "a field of find, turn 2", "not in the conversation"}
    assert [browser.find(f".edit {it}")[0].text for it in ("bdi", "del", "ins")] == [
        "SECOND",
        '"user/7"',
        '"user/8"',
    ]
    assert office.visitor().get("/sign-in?next=//example.org").path == "/"


def test_an_approved_case_leaves_ones_own_queue_until_the_approval_lapses(new_office, browser):
    office = new_office(routes={"human": {"cost": 2, "approval_ttl": 4}}).open()
    office.desk.propose(action=ERASE)
    browser.sign_in(office)
    browser.press(ENTER)
    browser.shows("Approvals: 0 of 2")
    browser.press("a")
    browser.send()
    browser.shows("1 that you approved")
    assert browser.find("[data-row]") == []
    wait_until(lambda: browser.find("[data-row]"), "the lapse")
    browser.click("[data-row]")
    browser.shows("Approvals: 0 of 2")


def test_a_guarded_call_shows_what_really_came_of_it(new_office, browser):
    office = new_office()
    office.desk.now -= 60
    orphan = office.desk.credit(500, id="orphan", metadata=GUARDED).decision
    office.desk.restart()
    browser.sign_in(office.open())
    browser.shows("caller has gone")
    browser.driver.get(office.url + path_of(orphan))
    browser.press("a")
    browser.send()
    browser.shows("orphan has not run")
    with Client.embedded(office.desk.gate, name="bot") as client:

        def call():
            with suppress(Declined):
                client.guard(name="credit", resource="cart/1", family="chat")(lambda amount: None)(500)

        for edit, said in (
            (None, "and it ran"),
            ('{"name": "credit", "resource": "cart/1", "amount": 9}', "had no effect"),
        ):
            (caller := threading.Thread(target=call)).start()
            wait_until(lambda: browser.find("[data-row]"), "the case")
            browser.click("[data-row]")
            browser.press("e" if edit else "a")
            if edit:
                browser.fill("action", edit)
                browser.send()
                browser.shows("You removed the argument")
                browser.find("[name=meant]")[0].click()
            browser.send()
            browser.shows(said)
            caller.join()


def test_labels_count_only_as_meant_and_the_story_tells_of_what_was_released(new_office, browser):
    office = new_office(audit_rate=1).open(index=None)
    desk = office.desk
    case = desk.credit(500, id="unsure", claims=[{"text": "One."}, {"text": "Two."}]).decision
    repair = desk.propose(
        id="spoilt", family="orders", confidence=0.6, subject="ann", thread="chat-1"
    ).decision
    desk.result(repair, text="Delivery takes nine days.", confidence=0.999)
    office.close()
    desk.restart()
    browser.sign_in(office.open(index=None))
    assert office.visitor().get("/audits").rows  # it has outlived the restart
    browser.driver.get(office.url + path_of(case))
    browser.press("a", "2")
    browser.find(".ticks input")[0].click()
    browser.press("0")
    browser.send()
    browser.shows("Released unsure.")
    assert "outcome" not in [it["kind"] for it in office.caused.on("receipts")]

    late = desk.credit(500, id="twice").decision
    desk.outcome("twice", False, reporter="grader")
    browser.driver.get(office.url + path_of(late))
    browser.press("a", "1")
    browser.send()
    browser.shows("Your label does not count: grader said the opposite first.")

    desk.outcome("spoilt", True, final_correct=False, reporter="grader")
    for wanted in ("chat-1", "ann"):
        browser.driver.get(f"{office.url}/receipts?id={wanted}")
        browser.shows("Delivery takes nine days.")
    browser.click("#related [data-row]")
    browser.shows(
        "A revised version was released, and no person saw it. "
        "What was released was wrong, says an audit by grader."
    )
    browser.shows("Delivery takes two days.")
    browser.find(".correction summary")[0].click()
    for choice in browser.find(".correction .choice")[::2]:
        choice.click()
    browser.click(".correction button:not([hidden])")
    browser.shows("What was released was right, says an audit by first.")


def test_trouble_comes_first_with_its_evidence_and_a_double_click_ends_one_withdrawal(new_office, browser):
    office = new_office(audit_rate=1, agents={f"calm-{it}": {} for it in range(13)} | POLICY["agents"]).open()
    drift(office.desk)
    browser.sign_in(office, "on-call")
    browser.driver.get(office.url + "/agents")
    [card] = browser.find(".agent[open]")
    assert card == browser.find(".agent")[0] and browser.find(".agent[open] .plot polyline.observed")
    assert all(
        it in card.text
        for it in ("wrong more often than the gate predicted", "of recent labels were wrong", "What to do.")
    )
    for model in ("one", "two"):
        office.desk.control("withdraw", agent="calm-0", model=model)
    before = len(holds(office.desk))
    browser.driver.refresh()
    ActionChains(browser.driver).move_to_element(browser.find(".hold .quiet")[-2]).perform()
    place = browser.driver.execute_script(
        "return arguments[0].getBoundingClientRect()", browser.find(".hold .quiet")[-2]
    )
    event = {"x": place["x"] + 5, "y": place["y"] + 5, "button": "left", "clickCount": 2}
    for kind in ("mousePressed", "mouseReleased"):
        browser.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event | {"type": kind})
    time.sleep(0.3)
    assert office.caused == [] and len(holds(office.desk)) == before
    browser.click(".hold .quiet", -2)
    assert len(office.desk.status("calm-0")["learning"]["holds"]) == 1


def test_long_names_and_the_editor_fit_a_phone(new_office, browser):
    name = "n" * 150
    office = new_office(agents={name: {}}, grants=[], audit_rate=1).open()
    case = office.desk.propose(
        agent=name,
        id=name,
        model=name,
        thread=name,
        action={"name": name, "arguments": {name: name}},
        conversation=[{"role": "user", "content": name}],
    ).decision
    office.desk.propose(agent=name, model=name)
    office.desk.control("withdraw", agent=name, model=name, note=name)
    browser.sign_in(office, "on-call")
    script = "return [...document.querySelectorAll('html, .card, .scroll')]"
    script += ".map(it => it.scrollWidth - it.clientWidth)"
    for width in (360, 1280):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        for path in ("/", "/audits", "/agents", "/receipts", f"/receipts?id={name}", path_of(case)):
            browser.driver.get(office.url + path)
            if path == path_of(case):
                browser.press("e")
            assert max(browser.driver.execute_script(script)) == 0, (width, path)
