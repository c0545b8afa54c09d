import pytest

from tests.support.browser import ENTER, TAB

WITHDRAW, REINSTATE = "#standing [value=withdraw]", "#standing [value=reinstate]"


def holds(desk):
    return [(it["cause"] == "operator", it["model"]) for it in desk.status()["learning"]["holds"]]


def drift(desk):
    for number in range(400):
        desk.propose(id=number, model="shop-model", confidence=0.999)
        desk.outcome(number, number < 60)
        if holds(desk):
            return
    raise AssertionError("no withdrawal for drift")


@pytest.mark.browser
def test_reinstate_ends_its_own_row_and_asks_first_about_drift(new_office, browser):
    office = new_office(audit_rate=1)
    desk = office.desk
    drift(desk)
    [hold] = desk.status()["learning"]["holds"]
    same = {"agent": "bot", "model": "shop-model", "family": hold["family"]}
    desk.control("withdraw", **same)
    desk.control("withdraw", agent="bot")
    browser.sign_in(office.open(), "on-call")
    browser.driver.get(office.url + "/agents")
    browser.click(".hold .quiet", 2)
    assert holds(desk) == [(False, "shop-model"), (True, "shop-model")]
    browser.click(".hold .quiet", 1)
    browser.fill("agent", "bot")
    browser.click(REINSTATE)
    assert holds(desk) == [(False, "shop-model")]

    desk.control("withdraw", **same)
    browser.driver.get(office.url + "/agents")
    browser.click(".hold .quiet")
    browser.shows("End the gate's own withdrawal?")
    browser.press(TAB, ENTER, " ", "yes", ENTER)
    browser.click("main a")
    assert len(holds(desk)) == 2
    browser.click(".hold .quiet")
    browser.click("[name=confirmed]")
    assert holds(desk) == [(True, "shop-model")]


@pytest.mark.browser
def test_of_two_holds_with_one_scope_a_row_accepts_only_its_own(new_office, browser):
    families = {"chat": {"consequence": "low", "min_accuracy": 0.8}}
    office = new_office(audit_rate=1, families=families, withdrawal={"min_outcomes": 20})
    desk = office.desk
    for number in range(200):
        desk.propose(id=number, model="shop-model", confidence=0.999)
        desk.outcome(number, number < 100)
    first, second = desk.status()["learning"]["holds"]
    assert (first["model"], first["family"]) == (second["model"], second["family"])
    browser.sign_in(office.open(), "on-call")
    browser.driver.get(office.url + "/agents")
    browser.shows("or an operator accepts the new level")
    browser.click(".hold .quiet", 1)
    browser.shows(f"This ends the hold {second['id']}")
    browser.click("[name=confirmed]")
    browser.shows("Other holds that stay in force: 1.")
    assert [it["id"] for it in desk.status()["learning"]["holds"]] == [first["id"]]


@pytest.mark.browser
def test_a_name_is_understood_or_refused(office, browser):
    desk = office.desk
    desk.propose(model="shop-model")
    browser.sign_in(office, "on-call")
    browser.driver.get(office.url + "/agents")
    offered = [it.get_attribute("value") for it in browser.find("datalist option")]
    assert offered == ["bot", "other-bot", "shop-model", "chat"]
    browser.fill("agent", "bot")
    browser.fill("note", "Wrong prices")
    browser.fill("model", "all")
    browser.click(WITHDRAW)
    browser.shows("leave the model out to withdraw them all")
    assert (browser.value("model"), browser.value("note"), holds(desk)) == ("all", "Wrong prices", [])
    browser.fill("model", "shop-model ")
    browser.click(WITHDRAW)
    browser.shows("Withdrew bot, shop-model.")
    assert desk.propose(model="shop-model").verdict == ("human", "review", "withdrawn")


def test_what_the_gate_does_not_know_is_never_shown_as_withdrawn(office):
    office.desk.propose(model="shop-model")
    operator = office.visitor("on-call")
    models = ("*", "ALL", " ", "shop-model, x")
    families = ("all", "*", "Chat", "chat ", "ch\u0430t", "chat\u200b")
    for scope in [{"model": it} for it in models] + [{"family": it} for it in families] + [{"agent": "bot "}]:
        page = operator.submit("/agents", **{"command": "withdraw", "agent": "bot"} | scope)
        assert page.code in (409, 422) and "Withdrew" not in page.text and holds(office.desk) == [], scope

    text = operator.submit("/agents", command="withdraw", agent="bot", model="next-model").text
    assert "The models in use still answer" in text
    assert "bot may answer" in text and "Holds nothing back" in text and "Withdrawn" not in text
    operator.submit("/agents", command="reinstate", agent="bot", model="next-model")
    assert holds(office.desk) == []
