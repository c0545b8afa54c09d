import json

from typer.testing import CliRunner

from gate.cli.run import app
from tests.support.kafka import ROOT

LINES = (ROOT / "examples/proposals.jsonl").read_text().splitlines()


def run(text):
    done = CliRunner().invoke(app, ["-", "--policy", str(ROOT / "examples/policy.yaml")], input=text.encode())
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_old_mac_line_ends_separate_messages():
    records, errors = run("\r".join(LINES))
    assert ([it["value"]["proposal_id"] for it in records if it["topic"] == "receipts"], errors) == (
        ["p-1", "p-2", "p-3", "p-4"],
        "",
    )


def test_a_code_fence_is_named_and_the_rest_is_decided():
    records, errors = run(f"```json\n{LINES[0]}\n```")
    assert "code fence" in records[0]["value"]["error"]
    assert (records[1]["value"]["proposal_id"], "line 1, 3" in errors) == ("p-1", True)


def test_a_misspelt_family_is_pointed_out_once():
    _, errors = run("\n".join(LINES).replace('"delivery"', '"Delivery"'))
    [warning] = errors.splitlines()
    assert warning.endswith("'Delivery', so it gets the highest level; did you mean 'delivery'?")


def test_standard_error_says_why_lines_were_refused_and_that_there_were_none():
    _, errors = run("\n".join([LINES[0], *[LINES[2].replace("400", '"400"')] * 12]))
    assert "12 dead letter(s), from line 2, 3, " in errors
    assert "11, ...; the first: action.amount: must be a number" in errors
    assert run("\n") == ([], "gate: standard input holds no message\n")
