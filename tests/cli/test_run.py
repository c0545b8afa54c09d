import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from gate.cli.main import COMMANDS, app

EXAMPLES = Path(__file__).parents[2] / "examples"
PROPOSALS = (EXAMPLES / "proposals.jsonl").read_text()


def run(content, *options, file="-"):
    result = CliRunner().invoke(
        app, ["run", str(file), "--policy", str(EXAMPLES / "policy.yaml"), *options], content
    )
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def topics(lines):
    return [line["topic"] for line in lines if line["topic"] not in ("receipts", "audit")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_example_takes_four_routes_however_the_file_was_saved(tmp_path, encoding):
    file = tmp_path / "proposals.jsonl"
    file.write_bytes(("\r\n" + PROPOSALS.replace("\n", "\r\n\r\n")).encode(encoding))
    result, lines = run(None, file=file)
    assert (result.exit_code, topics(lines)) == (0, ["answer", "retrieve", "human", "declined"])


def test_a_case_goes_on_in_a_later_run_and_a_bare_time_fires_timers(tmp_path):
    state = ("--state", str(tmp_path))
    proposals = map(json.loads, PROPOSALS.splitlines())
    _, lines = run(
        "\n".join(json.dumps({"topic": "proposals", "value": it, "time": 1_000}) for it in proposals), *state
    )
    asked = next(line["value"] for line in lines if line["topic"] == "human")
    review = {name: asked[name] for name in ("agent", "decision_id", "digest")}
    review |= {"id": "v", "reviewer": "desk", "verdict": "approve"}
    later = [{"topic": "reviews", "value": review, "time": 1_010}, {"time": "1970-01-02T00:00:00Z"}]
    _, lines = run("\n".join(map(json.dumps, later)), *state)
    # The retrieval times out and goes to a person, who does not answer either.
    assert topics(lines) == ["answer", "alerts", "human", "alerts", "declined"]


@pytest.mark.parametrize(
    "line", ["{oops", '{"topic": "proposals", "value": {}, "tme": 1}', '{"value": {}}', '{"time": "x"}']
)
def test_a_bad_line_is_a_dead_letter_and_the_rest_is_decided(line):
    result, lines = run(line + "\n" + PROPOSALS)
    assert topics(lines)[:2] == ["dead-letter", "answer"]
    assert "from line 1" in result.stderr


def test_a_pretty_printed_document_is_refused_with_the_remedy():
    result, lines = run(json.dumps([json.loads(line) for line in PROPOSALS.splitlines()], indent=2))
    assert (result.exit_code, lines) == (2, [])
    assert "one object on each line" in result.stderr


def test_a_missing_file_is_named_without_a_traceback(tmp_path):
    result, _ = run(None, file=tmp_path / "absent.jsonl")
    assert result.exit_code == 2 and "absent.jsonl" in result.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    result = CliRunner().invoke(app, [name, "--help"])
    assert result.exit_code == 0 and f" {name} " in result.stdout
    assert typer.main.get_command(app).get_command(None, name).help
