"""A held call as its reviewer meets it, in a real browser."""

import json

import pytest

from gate.server.pages.arguments import shown
from tests.server.served import Served
from tests.support.browser import ENTER, ESCAPE
from tests.support.kafka import wait_until
from tests.support.office import path_of

MARKUP = '<img src=x onerror="document.title=1">'
OLD = "def total(cart):\n    return sum(cart)\n\n\ndef tax():\n\treturn 0"
NEW = OLD.replace("sum(cart)", f"sum(cart) * 2  # {MARKUP}\u202e")


def test_many_edits_are_not_compared_only_to_be_shown_whole(monkeypatch):
    compared = []
    monkeypatch.setattr("difflib.SequenceMatcher.get_opcodes", lambda it: compared.append(it) or [])
    edits = [{"old_string": "a\n" * 300, "new_string": "a\nb\n" * 99}] * 150
    assert [it.value for it in shown({"edits": edits})] == [edits] and not compared


def held(desk, **arguments):
    action = {"name": "credit", "resource": "cart/1", "amount": 500, "arguments": arguments}
    return desk.propose(action=action).decision


def texts(browser, selector):
    return [it.get_property("textContent") for it in browser.find(selector)]


@pytest.mark.browser
def test_a_call_reads_as_what_it_does_and_on_a_phone_its_verdict_is_at_hand(office, browser):
    content = "\n".join(f"line {it}" for it in range(300))
    command = f"cat > x <<E\n{MARKUP}\nE"
    case = held(office.desk, file_path="a.py", old_string=OLD, new_string=NEW, command=command, text=content)
    driver = browser.driver
    browser.sign_in(office)
    driver.get(office.url + path_of(case))
    assert texts(browser, ".diff-form del") == ["    return sum(cart)"]
    assert texts(browser, ".diff-form ins") == [f"    return sum(cart) * 2  # {MARKUP}U+202E"]
    assert texts(browser, ".command-form > *") == command.split("\n")
    assert texts(browser, ".text-form > *") == content.split("\n")
    assert browser.find("main img, .action a") == []
    [first] = texts(browser, "#left")
    wait_until(lambda: texts(browser, "#left") != [first], "the countdown")

    phone = {"width": 390, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    is_in_sight = "const it = arguments[0].getBoundingClientRect(); return it.top >= 0 && it.bottom <= 740"
    reject = browser.find(".choice.bad")[0]
    assert driver.execute_script(is_in_sight, reject)
    reject.click()
    assert driver.execute_script(is_in_sight, browser.find("[data-send]")[0])
    assert driver.execute_script("return [scrollY, document.documentElement.scrollWidth]") == [0, 390]
    browser.click("[data-send]")
    assert office.caused.one("declined")["reason"] == "rejected"


@pytest.mark.browser
def test_a_typo_brings_the_form_back_and_an_edit_opens_its_new_version(office, browser):
    case = held(office.desk, note="a\nb")
    for _ in range(3):
        office.desk.credit(900, consequence="high")
    browser.sign_in(office)
    browser.driver.get(office.url + path_of(case))
    action = case["proposal"]["action"] | {"amount": 400, "arguments": {"note": "a\nc"}}

    def edit(**changes):
        browser.fill("action", json.dumps(action | changes))
        browser.click("[data-send]")

    browser.press("e")
    edit(resource="cart/held-1")
    browser.shows("the policy would decline this version")
    assert "cart/held-1" in browser.value("action") and not office.caused.on("declined")
    edit(arguments={"noet": "a"})
    browser.shows("You added the argument “noet”")
    edit()
    assert browser.driver.current_url.endswith(path_of(office.caused.one("human")))
    assert texts(browser, ".edit .diff-form > *") == ["a", "b", "c"]


@pytest.mark.browser
def test_a_note_outlives_its_session(browser, tmp_path):
    with Served(tmp_path / "gate") as server:
        case = server.propose({"family": "chat", "action": {"name": "erase", "resource": "user/1"}}).body
        browser.sign_in(server)
        browser.driver.get(server.url + path_of(case))
        browser.press("r", "Ask the owner first.", ESCAPE)
        browser.driver.delete_all_cookies()
        browser.send()
        browser.shows("Nothing was sent: sign in first.")
        browser.find("#token")[0].send_keys(server.tokens["first"], ENTER)
        browser.shows("May this action go ahead?")
        browser.click("[data-send]")
        assert server.fetch(case["proposal_id"]).body["detail"] == "Ask the owner first."


def test_every_argument_is_shown_whatever_its_form():
    edits = [{"oldText": "a", "newText": "b", "all": True}, {}]
    parts = shown({"edits": edits, "patch": "--- a\n+x", "command": ["ls"], "old_string": "alone"})
    assert [(it.name, it.form) for it in parts] == [
        ("edits[0].all", "json"),
        ("edits[1]", "json"),
        ("command", "json"),
        ("old_string", "json"),
        ("edits[0].oldText → newText", "diff"),
        ("patch", "text"),
    ]
    [long] = shown({"content": "\n" * 100_000})
    assert [it.text for it in long.lines] == ["\n" * 100_000]
