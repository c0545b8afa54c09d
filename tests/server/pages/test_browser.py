import pytest

from tests.support.browser import ENTER, ESCAPE
from tests.support.office import path_of

pytestmark = pytest.mark.browser

MARKUP = (
    '</textarea><img src=x onerror="document.title=1"><script>document.title=1</script><b id=bold>{{7*7}}'
)


def test_a_reviewer_works_through_the_queue_by_keyboard(office, browser):
    desk, driver = office.desk, browser.driver
    good = desk.credit(500, id="good", text="\nTwo\r\nlines.", consequence="high", confidence=0.5).decision
    evidence = [{"source": MARKUP, "text": MARKUP, "stance": "supports"}]
    claims = [{"id": "<i>", "text": MARKUP, "evidence": evidence}]
    desk.credit(500, id="marked-up", text=MARKUP, claims=claims)
    desk.credit(500, id="reworded", text="Done.")

    driver.get(office.url + path_of(good))
    browser.shows("Sign in to review")
    browser.find("#token")[0].send_keys(office.tokens["first"], ENTER)
    browser.shows("good by bot")

    # The form is on the screen, but its session is gone.
    driver.get(office.url + path_of(good))
    driver.delete_all_cookies()
    browser.press("a")
    browser.send()
    browser.shows("Nothing was sent: sign in first.")
    assert office.caused == [] and "401" in driver.get_log("browser")[0]["message"]

    driver.get(f"{office.url}/sign-in#{office.tokens['first']}")
    browser.find("#token")[0].send_keys(ENTER)
    browser.shows("Review queue")
    browser.press("j", "k", ENTER)
    browser.shows("good by bot")
    browser.send()  # no verdict is chosen for the reviewer
    browser.press("a", "1")
    browser.send()
    browser.shows("Released good.")
    assert office.caused.one("answer")["digest"] == good["digest"]

    browser.shows("marked-up by bot")
    assert browser.find(".claim .prose")[0].text == MARKUP and driver.title == "marked-up · gate"
    assert browser.find("main img, main script, main i, #bold") == []
    browser.press("2", "r")
    browser.send()
    browser.shows("Rejected marked-up.")
    assert office.caused.one("declined")["proposal_id"] == "marked-up"

    browser.shows("reworded by bot")
    browser.press("e", "are 12 ", ESCAPE)  # shortcuts are off while typing
    browser.send()
    browser.shows("The new version of reworded is in the queue")
    assert "are 12" in office.caused.one("human")["proposal"]["text"]

    labels = [it["correct"] for it in office.caused.on("receipts") if it["kind"] == "outcome"]
    assert labels == [True, False]
    assert driver.get_log("browser") == []  # nothing broke the content security policy


def test_nothing_hides_to_the_right_on_a_phone(office, browser):
    case = office.desk.credit(500, text="A long word: " + "x" * 200).decision
    driver = browser.driver
    driver.get(f"{office.url}/sign-in#{office.tokens['on-call']}")
    browser.find("#token")[0].send_keys(ENTER)
    browser.shows("Review queue")
    screen = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    boxes = "[...document.querySelectorAll('html, .card, .scroll')]"
    script = f"return {boxes}.map(it => it.scrollWidth - it.clientWidth)"
    for path in (
        "/",
        path_of(case),
        "/audits",
        "/agents",
        "/receipts",
        f"/receipts?id={case['decision_id']}",
    ):
        driver.get(office.url + path)
        assert max(driver.execute_script(script)) == 0, path
