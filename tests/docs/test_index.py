import re

from tests.support.kafka import ROOT

DOCS = ROOT / "docs"


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]+)", (DOCS / "index.md").read_text(encoding="utf-8")))
    pages = {it.relative_to(DOCS).as_posix() for it in DOCS.rglob("*.md")} - {"index.md"}
    assert sorted(pages - linked) == []


def test_every_picture_is_shown_on_some_page():
    text = "".join(it.read_text(encoding="utf-8") for it in (ROOT / "README.md", *DOCS.rglob("*.md")))
    assert set(re.findall(r"images/([\w.-]+)\)", text)) == {it.name for it in (DOCS / "images").iterdir()}
