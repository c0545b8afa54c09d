"""Runs `gate` in this process, which spares each command its imports."""

from typer.testing import CliRunner

from gate.cli.main import app


def gate(kafka, *arguments):
    """With the variables that the cluster gives its commands."""
    variables = {name: value for name, value in kafka.environment.items() if name.startswith("GATE_")}
    return CliRunner().invoke(app, [*map(str, arguments)], env=variables, catch_exceptions=False)
