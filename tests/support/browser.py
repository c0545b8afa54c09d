"""Real Chromium, and a person at its keyboard."""

import os
import shutil

import pytest

from tests.support.kafka import missing, wait_until

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
)
ENTER, ESCAPE, TAB, CONTROL = "\ue007", "\ue00c", "\ue004", "\ue009"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(*keys).perform()

    def send(self):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).key_down(CONTROL).send_keys(ENTER).key_up(CONTROL).perform()

    def sign_in(self, office, name="first"):
        self.driver.get(f"{office.url}/sign-in#{office.tokens[name]}")
        self.find("#token")[0].send_keys(ENTER)
        self.shows("Review queue")

    def value(self, name):
        return self.find(f"[name={name}]:not([type=hidden])")[0].get_property("value")

    def fill(self, name, text):
        [box] = self.find(f"[name={name}]:not([type=hidden])")
        box.clear()
        box.send_keys(text)

    def click(self, selector, at=0):
        """For a button that loads a page. Returns when it has."""
        self.driver.execute_script("window.isOld = true")
        self.find(selector)[at].click()
        script = "return !window.isOld && document.readyState === 'complete'"
        wait_until(lambda: self.driver.execute_script(script), "the next page")

    def check_phone_and_dark_mode(self, page):
        driver, backgrounds = self.driver, set()
        screen = {"width": 375, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        driver.get(page.as_uri())
        boxes = "[...document.querySelectorAll('html, section, .wide')]"
        assert max(driver.execute_script(f"return {boxes}.map(it => it.scrollWidth - it.clientWidth)")) <= 1
        for scheme in ("light", "dark"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            backgrounds.add(driver.execute_script("return getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

    def shows(self, text):
        script = "return document.readyState === 'complete' ? document.body.innerText : ''"
        read = lambda: self.driver.execute_script(script)  # noqa: E731
        return wait_until(lambda: text in read(), lambda: f"{text!r} in {read()!r}", 45)


def start_chromium(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.fixture
def browser(tmp_path):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        missing("chromium and chromedriver (Debian: apt install chromium chromium-driver)")
    with start_chromium(tmp_path / "profile") as driver:
        yield Browser(driver)
