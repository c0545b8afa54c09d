import json
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

from gate import Gate
from gate.cli.main import app
from gate.files import read_policy
from tests.authority.shop import NOW, POLICY, end_of, message
from tests.support.kafka import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GATE_") and "TEST" not in name]:
        monkeypatch.delenv(name)


def gate(line, code=0, **options):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.output


def write(name, **changes):
    Path(name).write_text(json.dumps(POLICY | {"audit_seed": "s"} | changes, indent=1))


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def route_of_a_refund(name):
    with Gate.open("first.json", state="state") as embedded:
        return end_of(embedded.handle("proposals", message(name), NOW))["route"]


def test_the_starter_is_valid_and_passes_its_tests():
    gate("init")
    assert "warnings 0" in gate("policy check --strict")
    assert "5 passed, 0 failed" in gate("policy test policy.tests.yaml")


def test_init_draws_a_seed_and_never_overwrites():
    gate("init a")
    gate("init b")
    assert read_policy("a/policy.yaml").policy.audit_seed != read_policy("b/policy.yaml").policy.audit_seed
    Path("policy.tests.yaml").write_text("mine")
    assert "will not overwrite policy.tests.yaml" in gate("init", 2)
    assert not Path("policy.yaml").exists()


def test_the_schema_accepts_real_policies_and_catches_a_slip():
    gate("init")
    validator = jsonschema.Draft202012Validator(json.loads(gate("policy schema")))
    for path in ("policy.yaml", ROOT / "examples/airline/policy.yaml"):
        validator.validate(json.loads(read_policy(path).source))
    validator.validate(POLICY | {"agents": {"bot": None}, "reviewers": ["a"]})
    assert not validator.is_valid(json.loads(json.dumps(POLICY).replace("max_amount", "max_ammount")))
    assert not validator.is_valid(POLICY | {"agents": {"bot": {"famlies": []}}})


def test_check_tells_errors_from_warnings():
    gate("init")
    edit("policy.yaml", "agent: assistant", "agent: asistant")
    assert "(rule read-invoices): 'asistant' is not a listed agent" in gate("policy check")
    gate("policy check --strict", 1)
    edit("policy.yaml", "max_amount", "max_ammount")
    assert "did you mean 'max_amount'?" in gate("policy check", 2)
    assert "missing.yaml: No such file" in gate("policy check missing.yaml", 2)


def test_check_finds_a_monitor_that_is_not_installed():
    write("p.json", monitors={"plugins": {"absent": {}}})
    assert "absent" in gate("policy check p.json", 2)


def test_a_failing_example_names_its_line_and_what_happened():
    gate("init")
    edit("policy.yaml", "amount: 200", "amount: 150")
    output = gate("policy test policy.tests.yaml", 1)
    assert "policy.tests.yaml:27: tests[3].steps[0]: expected answer, got human" in output
    assert "(on turn 4 of 4)" in output
    assert "4 passed, 1 failed" in output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tests: []", "at least 1"),
        ("tests: [{name: a, proposal: {}}]", "needs either proposal and expect"),
        ("tests: [{name: a, proposal: {}, expect: anwser}]", "must be 'answer'"),
        ("tests: [{name: a, proposal: {}, expect: human, expect: answer}]", "given twice"),
    ],
)
def test_examples_that_could_not_fail_are_refused(text, words):
    write("policy.yaml")
    Path("t.yaml").write_text(text)
    assert words in gate("policy test t.yaml", 2)


def test_examples_need_no_keys_and_see_through_shadow_mode():
    gate("init")
    edit("policy.yaml", "  assistant: {}", f"  assistant: {{keys: '{gate('keys new a.key').strip()}'}}")
    edit("policy.yaml", "# shadow: true", "shadow: true")
    assert "5 passed" in gate("policy test policy.tests.yaml")


def test_a_key_is_private_and_never_overwritten():
    public = gate("keys new a.key")
    assert stat.S_IMODE(Path("a.key").stat().st_mode) == 0o600
    assert "never overwritten" in gate("keys new a.key", 2)
    assert gate("keys public a.key") == public
    Path("b.key").write_text(public)
    assert "not an unencrypted Ed25519 private key" in gate("keys public b.key", 2)


def test_the_gate_accepts_what_keys_sign_prints():
    write("p.json", agents={"bot": {"keys": gate("keys new a.key").strip()}})
    value = message(1, sent_at=NOW)
    name, signature = gate("keys sign - --key a.key", input=value + b"\n").strip().split(":")
    with Gate.open("p.json") as embedded:
        records = embedded.handle("proposals", value, NOW, [(name, signature.encode())])
    assert end_of(records)["route"] == "answer"
    line = gate("keys sign - --key a.key --line", input=message(2, sent_at=time.time()))
    command = [sys.executable, "-m", "gate", "run", "-", "--policy", "p.json"]
    output = subprocess.run(command, input=line, capture_output=True, text=True, check=True).stdout
    assert "answer" in [json.loads(record)["topic"] for record in output.splitlines()]


def test_apply_and_rollback_on_an_embedded_gate():
    write("first.json")
    write("second.json", revision=4, grants=[])
    assert "holds no embedded gate's state" in gate("policy apply second.json --state state", 2)
    assert route_of_a_refund(1) == "answer"
    assert "revision 4 is in force" in gate("policy apply second.json --state state")
    assert route_of_a_refund(2) == "human"
    assert "is not above revision 4" in gate("policy apply first.json --state state", 1)
    assert "kept there: 0, 4" in gate("policy rollback 3 --state state", 2)
    assert "revision 5 is in force" in gate("policy rollback 0 --state state")
    assert route_of_a_refund(3) == "answer"
    assert "revision 6 is in force" in gate("policy rollback second.json --state state --history elsewhere")
    assert route_of_a_refund(4) == "human"


def test_the_policy_in_force_decides_who_may_replace_it():
    write("first.json", operators={"ops": {"keys": gate("keys new ops.key").strip()}})
    write("second.json", revision=1, grants=[], operators={"ops": {"keys": gate("keys new b.key").strip()}})
    assert route_of_a_refund(1) == "answer"
    for flags in ("", "--key b.key"):
        assert "signature" in gate(f"policy apply second.json --state state --operator ops {flags}", 1)
    assert route_of_a_refund(2) == "answer"
    gate("policy apply second.json --state state --operator ops --key ops.key")
    assert route_of_a_refund(3) == "human"


def test_apply_and_rollback_through_kafka(kafka):
    operators = {"ops": {"keys": gate("keys new ops.key").strip()}}
    write("first.json", operators=operators)
    write("second.json", operators=operators, revision=4, grants=[])
    kafka.create_topics(2).worker(Path("first.json").absolute())
    flags = f"--bootstrap {kafka.bootstrap} --prefix {kafka.prefix} --operator ops --timeout 120"

    def revisions():
        return {it["policy"]["revision"] for it in kafka.workers[0].status()["partitions"].values()}

    assert "signature" in gate(f"policy apply second.json {flags}", 1)
    assert "revision 4 is in force" in gate(f"policy apply second.json {flags} --key ops.key")
    wait_until(lambda: revisions() == {4}, "every partition to adopt it")
    kafka.send("proposals", message(1))
    kafka.wait_for("human", proposal_id=1, reason="no_grant")
    assert "revision 5" in gate(f"policy rollback first.json {flags} --key ops.key --history elsewhere")
    wait_until(lambda: revisions() == {5}, "every partition to adopt it")
    kafka.send("proposals", message(2))
    kafka.wait_for("answer", proposal_id=2)
    assert "revision 6" in gate(f"policy rollback 4 {flags} --key ops.key")


def test_an_example_can_expect_the_ruling_alone():
    gate("init")
    credit = (
        "{agent: assistant, confidence: 0.01, action: {name: issue_credit, resource: invoice/1, amount: 900}}"
    )

    def run(expect, code):
        Path("t.yaml").write_text(f"tests: [{{name: a, proposal: {credit}, expect: {expect}}}]")
        return gate("policy test t.yaml", code)

    run("{authority: approval, reason: no_grant}", 0)
    assert "expected the ruling allow, got the ruling approval (no_grant)" in run("{authority: allow}", 1)
    run("{authority: approval, route: answer}", 1)
    assert "needs route, authority or both" in run("{reason: no_grant}", 2)


def test_check_says_when_every_family_raises_a_stake_of_0():
    free = {"consequences": {"none": 0, "high": 9}, "actions": {"look": {"consequence": "none"}}}
    base = {"version": 1, "routes": {}, "agents": {"bot": {}}, "audit_seed": "s"} | free
    Path("policy.yaml").write_text(json.dumps(base))
    assert "every family raises it" in gate("policy check --strict", 1)
    Path("policy.yaml").write_text(json.dumps(base | {"families": {"default": {"consequence": "none"}}}))
    gate("policy check --strict")
    assert "look, in default and within a grant, is always released" in gate("policy explain")
