import re
from html.parser import HTMLParser

import pytest

from gate.evaluation.page import render
from gate.evaluation.summary import evaluate
from tests.evaluation.world import cases_of, records_of, save

MARKUP = '<script>alert("[bold]x")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def write_report(records, path):
    evaluation = evaluate(cases_of(records))
    path.write_text(render(evaluation), encoding="utf-8")
    return evaluation.verdict


def test_the_report_has_the_verdict_and_charts_and_fetches_nothing(run, tmp_path):
    verdict = write_report(run.records, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert all(reason.text in page.text for reason in verdict.reasons)
    charts = {value for name, value in page.attributes if name == "aria-label"}
    assert {"Reliability diagram", "Risk against coverage", "Errors and routes over time"} <= charts
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href"} & {name for name, _ in page.attributes}
    assert not re.search(r"url\(|@import|\bnan\b|\bNone\b", page.text + str(page.attributes))


def test_names_stay_text_in_the_report_and_the_terminal(open_desk, gate, tmp_path):
    families = {MARKUP: {"consequence": "low"}, "chat": {"consequence": "low"}}
    desk = open_desk(agents={MARKUP: {}}, families=families, audit_rate=1)
    for at, family in enumerate([MARKUP, "chat"] * 2):
        desk.propose(id=at, agent=MARKUP, model=MARKUP, family=family)
        desk.outcome(at, at < 2, agent=MARKUP)
    desk.control("withdraw", agent=MARKUP, model=MARKUP)
    desk.propose(agent=MARKUP, model=MARKUP)
    result = gate("evaluate", save(desk, tmp_path / "run"), "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags
    assert page.text.count(MARKUP) >= 5 and "withdrawn: operator" in page.text
    assert MARKUP in result.stdout


def test_one_unlabelled_proposal_is_enough_for_a_report(desk, tmp_path):
    desk.propose(confidence=None)
    assert write_report(records_of(desk), tmp_path / "report.html").exit_code == 3
    assert "no fair label yet" in Page(tmp_path / "report.html").text


@pytest.mark.browser
def test_the_report_fits_a_phone_and_has_a_dark_mode(run, tmp_path, browser):
    write_report(run.records, tmp_path / "report.html")
    browser.check_phone_and_dark_mode(tmp_path / "report.html")
