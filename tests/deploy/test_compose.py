"""The Compose file has only commands, flags and variables that exist."""

import pytest
import typer
import yaml

from gate.cli.main import app
from gate.kafka.settings import WorkerSettings
from tests.support.kafka import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def parse(arguments, variables, monkeypatch):
    """The command's options. Raises for an unknown command, flag or variable, or a bad or missing value."""
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    command, arguments = typer.main.get_command(app), list(arguments)
    while hasattr(command, "get_command") and not arguments[0].startswith("-"):
        command = command.get_command(None, arguments.pop(0))
    known = {it.envvar for it in command.params} | {
        f"GATE_{name.upper()}" for name in WorkerSettings.model_fields
    }
    assert variables.keys() - known <= {"GATE_WORKERS"}  # which is for `gate status`
    return command.make_context("gate", arguments).params


@pytest.mark.parametrize("name", [name for name, service in SERVICES.items() if "build" in service])
def test_the_commands_in_compose_are_real(name, monkeypatch):
    options = parse(SERVICES[name]["command"], SERVICES[name]["environment"], monkeypatch)
    assert (
        f"CONTAINERS://{options['bootstrap']},"
        in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    )
