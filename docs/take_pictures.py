"""Takes docs/images in Chromium: `python -m docs.take_pictures [console] [report] [trial]`."""

import base64
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.browser import ENTER, Browser, start_chromium

ROOT = Path(__file__).parents[1]
GATE = (sys.executable, "-m", "gate")
WIDTH, MOST_HEIGHT = 1_240, 1_500
HEIGHT = """
    const whole = document.documentElement.scrollHeight, most = arguments[0];
    const sections = [...document.querySelectorAll("main > section, .card")];
    const ends = sections.map(it => it.getBoundingClientRect().bottom + 10);
    return Math.round(whole <= most ? whole : Math.max(most / 2, ...ends.filter(it => it <= most)));
"""


def save(browser: Browser, name: str) -> None:
    """The whole page, or as many whole sections of a long one as fit."""

    def resize(height: int) -> None:
        size = {"width": WIDTH, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    resize(600)
    resize(browser.driver.execute_script(HEIGHT, MOST_HEIGHT))
    picture = browser.driver.execute_cdp_cmd("Page.captureScreenshot", {})
    (ROOT / f"docs/images/{name}.png").write_bytes(base64.b64decode(picture["data"]))


def console(browser: Browser, folder: Path) -> None:
    with subprocess.Popen(
        [*GATE, "demo", "--serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            link = next(it for it in demo.stdout or () if "/sign-in#" in it).split()[-1]
            browser.driver.get(link)
            browser.find("#token")[0].send_keys(ENTER)
            browser.shows("Review queue")
            url = link.partition("/sign-in")[0]
            browser.driver.get(f"{url}/?search=stopped+working")  # the case that fills every part of its page
            browser.click("a[href^='/cases/']")
            browser.shows("Approve")
            save(browser, "console")
            browser.driver.get(f"{url}/agents")
            save(browser, "incident")
        finally:
            demo.terminate()


def written_page(browser: Browser, page: Path, *command: str) -> None:
    subprocess.run([*GATE, *command, "--report", page], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    browser.driver.get(page.as_uri())
    save(browser, page.stem)


def report(browser: Browser, folder: Path) -> None:
    written_page(browser, folder / "report.html", "demo")


def trial(browser: Browser, folder: Path) -> None:
    files = ("--policy", "examples/trial/policy.yaml", "--labels", "examples/trial/labels.csv")
    written_page(browser, folder / "trial.html", "trial", "examples/trial/logs.jsonl", *files)


if __name__ == "__main__":
    takers = {it.__name__: it for it in (console, report, trial)}
    with TemporaryDirectory() as folder, start_chromium(Path(folder, "profile")) as driver:
        driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        for name in sys.argv[1:] or takers:
            takers[name](Browser(driver), Path(folder))
