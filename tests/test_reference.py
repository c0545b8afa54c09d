"""The reference says what the code does, and the command line leads people to it."""

import ast
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml
from typer.testing import CliRunner

from gate import Gate, __version__
from gate.cli.main import COMMANDS, JOBS, app
from gate.evaluation.reasons import REASONS
from gate.messages import receipts
from gate.refusals import refusal

ROOT = Path(__file__).parents[1]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
POLICY = """
version: 1
consequences: {low: 1}
routes: {human: {cost: 2}}
agents: {bot: {}}
actions: {refund: {}}
grants: [{id: euros, agent: bot, action: refund, when: {argument: currency, equals: EUR}}]
"""


def gate(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def state(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    proposal = {"id": "p-1", "agent": "bot", "action": {"name": "refund", "arguments": {"currency": "XTS"}}}
    with Gate.open(tmp_path / "policy.yaml", receipts=tmp_path / "receipts.jsonl") as opened:
        opened.handle("proposals", json.dumps(proposal).encode())
    return tmp_path


def test_the_generated_pages_are_current():
    stale = [page.name for page, text in GENERATOR["pages"]().items() if page.read_text("utf-8") != text]
    assert stale == [], "run `make docs`"


def test_an_entry_without_a_description_stops_the_generator():
    with pytest.raises(ValueError, match="`new_key`: write a description"):
        GENERATOR["_table"]("Key, Meaning", [("`old_key`", "Old."), ("`new_key`", "")])


def test_every_reason_code_that_the_source_gives_is_described():
    places = {"Choice": 2, "Ruling": 1, "Finding": 1, "Unreadable": 0}
    parts = ("authority", "controller", "monitors", "scorers")
    sources = [file for part in parts for file in (ROOT / "gate" / part).rglob("*.py")]
    nodes = [node for file in sources for node in ast.walk(ast.parse(file.read_bytes()))]
    calls = [it for it in nodes if isinstance(it, ast.Call) and getattr(it.func, "id", "") in places]
    codes = [code for it in calls for code in it.args[places[it.func.id] :][:1]]
    given = {it.value for it in codes if isinstance(it, ast.Constant)}
    assert len(given) > 30 and given - REASONS.keys() == set()
    assert REASONS.keys() - {it.value for it in nodes if isinstance(it, ast.Constant)} == set()


def test_every_field_of_a_receipt_is_described():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/receipts.md").read_text("utf-8")))
    structs = [
        it for it in vars(receipts).values() if isinstance(it, type) and issubclass(it, msgspec.Struct)
    ]
    structs.remove(receipts.WordingEntry)  # described with the decision
    assert {field for it in structs for field in it.__struct_fields__} - named == set()


def test_help_lists_the_commands_by_job_without_importing_them():
    command = [sys.executable, "-X", "importtime", "-m", "gate", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert [it for it in re.findall(r"─ ([\w ]+) ─", run.stdout) if it in JOBS] == list(JOBS)
    assert all(f" {name} " in run.stdout for name in COMMANDS)
    assert "gate.cli.main" in run.stderr and "gate.controller" not in run.stderr


def test_the_command_and_the_deployment_name_one_version():
    assert gate("--version").stdout == f"gate {__version__}\n"
    chart = yaml.safe_load((ROOT / "deploy/helm/Chart.yaml").read_text())
    guide = (ROOT / "docs/guides/kubernetes.md").read_text("utf-8")
    assert {chart["version"], chart["appVersion"], *re.findall(r"metagate:(\d[\d.]+)", guide)} == {
        __version__
    }


def test_a_state_folder_stands_for_its_receipts(state):
    assert gate("report", state).stdout == gate("report", state / "receipts.jsonl").stdout != ""
    assert "would be overwritten" in gate("report", state, "--report", state / "receipts.jsonl").output
    (state / "receipts.jsonl").unlink()
    assert "is a folder without a receipts.jsonl" in gate("report", state).output


def test_explain_names_the_condition_that_failed_and_receipts_keep_no_value(state):
    assert "euros does not allow this value of arguments.currency" in gate("explain", "p-1", state).stdout
    assert "XTS" not in (state / "receipts.jsonl").read_text()


def test_a_report_on_one_proposal_speaks_of_it_in_the_singular(state):
    assert "Of 1 answer or action proposed" in gate("report", state).stdout


def test_a_policy_test_that_lets_a_review_expire_logs_nothing(state, caplog):
    step = {"proposal": {"agent": "bot", "action": {"name": "refund"}}, "expect": "human"}
    suite = {"tests": [{"name": "a day later", "steps": [step, step | {"after": "25h"}]}]}
    (state / "tests.json").write_text(json.dumps(suite))
    assert (
        "1 passed" in gate("policy", "test", state / "tests.json", "--policy", state / "policy.yaml").stdout
    )
    assert caplog.messages == []


@pytest.mark.parametrize("reason", ["model_not_allowed", "too_many_open_cases", "unprocessable", "erased"])
def test_a_model_is_not_told_to_seek_an_approval_that_would_not_help(reason):
    assert "approval" not in refusal("refund", {"reason": reason})
