"""What each later format wrote still opens, and its work goes on as format 1's does."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from gate import Gate
from gate.kafka.changelog import decode_change
from gate.state import FORMAT
from tests.upgrade import test_format_1 as first
from tests.upgrade.layout import STRUCTS, breaks, layout_of


@pytest.fixture(params=range(2, FORMAT + 1), ids="format-{}".format)
def fixture(request):
    return Path(__file__).parent / f"format-{request.param}"


@pytest.fixture
def facts(fixture):
    return json.loads((fixture / "facts.json").read_text())


def reopened(fixture, folder):
    return Gate.open(
        fixture / "policy.json", shutil.copytree(fixture / "state", folder / "state"), outbox=True
    )


def test_no_stored_struct_has_changed_incompatibly(fixture):
    layout = [line for kind, struct in STRUCTS.items() for line in layout_of(kind, struct)]
    assert breaks((fixture / "layout.txt").read_text().splitlines(), layout) == []


def test_the_changelog_holds_what_the_state_folder_does(fixture, tmp_path):
    lines = map(json.loads, gzip.decompress((fixture / "changelog.jsonl.gz").read_bytes()).splitlines())
    changes = {key: decode_change(key.encode(), value and bytes.fromhex(value)) for key, value in lines}
    stored = first.entries(shutil.copytree(fixture / "state", tmp_path / "state"))
    assert stored == {key: (it.value, it.due) for key, it in changes.items() if key in stored}


def test_an_embedded_gate_goes_on_from_the_state_folder(fixture, facts, tmp_path, monkeypatch):
    links = {f"for-{case}": link for case, link in facts["links"].items()}
    monkeypatch.setattr(first, "FACTS", facts)
    records = []
    with reopened(fixture, tmp_path) as gate:
        for topic, value in first.NEXT_INPUTS:
            own = {name: it for name, it in links.get(value["id"], {}).items() if name in value}
            records += gate.handle(topic, json.dumps(value | own), facts["time"])
    first.assert_work_went_on(first.emitted(records))


def test_the_outbox_budgets_and_subjects_go_on(fixture, facts, tmp_path):
    def send(topic, **value):
        return first.emitted(gate.handle(topic, json.dumps(value), facts["time"])).decisions[-1]

    with reopened(fixture, tmp_path) as gate:
        assert [it.key for it in gate.pending(["answer"])] == [b"released"]
        again = send("proposals", **first.SURE, id="again", subject="erased", action={"name": "note"})
        ended = send("control", id="e", operator="on-call", command="erase", subject="kept")
    assert (again["reason"], ended["proposal_id"], ended["reason"]) == (
        "budget_exceeded",
        "waiting-kept",
        "erased",
    )
