"""The table of roles, and the commands that are printed from it."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from gate.kafka.acls import ROLES, acls_of
from gate.kafka.manifest import INPUTS, TOPICS
from gate.kafka.settings import Settings
from tests.support.kafka import ROOT


def acls(*arguments):
    return CliRunner().invoke(app, ["acls", *arguments])


def test_only_the_gate_writes_outputs_and_it_writes_no_input():
    writers = {
        topic.name: [name for name, it in ROLES.items() if topic.name in it.writes] for topic in TOPICS
    }
    assert {topic: writers.pop(topic) for topic in INPUTS} == {
        "proposals": ["agent", "server"],
        "results": ["worker", "executor", "server"],
        "reviews": ["reviewer", "console", "server"],
        "outcomes": ["auditor", "console", "server"],
        "control": ["operator", "console", "server"],
        "monitor-replies": ["monitor"],
    }
    assert all(names == ["gate"] for names in writers.values())


def test_the_printed_script_grants_the_table_and_keeps_a_name_as_text(tmp_path):
    name = "CN=bot, O='x' $(echo y);"
    (tool := tmp_path / "kafka-acls.sh").write_text('#!/bin/sh\nprintf "%s\\t" "$@"; echo\n')
    tool.chmod(0o755)
    script = acls("print", f"gate={name}", "--prefix", "p.").stdout
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    calls = subprocess.run(
        ["sh", "-s", "--", "--extra"], input=script, env=variables, capture_output=True, text=True
    )
    granted = set()
    for call in calls.stdout.splitlines():
        _, add, *flags, extra = call.removesuffix("\t").split("\t")
        assert (add, extra) == ("--add", "--extra")
        (_, principal), (_, operation), (_, pattern), *resources = (it[2:].split("=", 1) for it in flags)
        granted |= {(principal, operation, *resource, pattern) for resource in resources}
    assert granted == set(acls_of(Settings(prefix="p."), "gate", f"User:{name}"))


@pytest.mark.parametrize(
    ("grant", "message"),
    [("agent", "ROLE=PRINCIPAL"), ("agnet=bot", "'agent'"), ("agent=*", "everyone"), ("agent=a\nb", "ROLE=")],
)
def test_a_bad_grant_is_refused(grant, message):
    done = acls("print", grant)
    assert done.exit_code == 2 and message in done.stderr


def test_a_broker_without_an_authorizer_is_not_passed_off_as_secured(kafka):
    done = acls("apply", "agent=bot", "--bootstrap", kafka.bootstrap, "--prefix", kafka.prefix)
    assert done.exit_code == 1 and "no authorizer" in done.stderr


def test_the_docs_have_the_present_table():
    assert acls("roles").stdout in (ROOT / "docs/reference/security.md").read_text()
