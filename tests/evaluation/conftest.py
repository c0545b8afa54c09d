import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from tests.evaluation.world import simulate


@pytest.fixture(scope="session")
def run():
    """A fully audited run of the real core."""
    return simulate(2_000, seed=1, audit_rate=1)


@pytest.fixture(scope="session")
def receipts(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.jsonl"
    path.write_bytes(b"".join(run.lines().splitlines(keepends=True)[:900]))
    return path


@pytest.fixture
def gate(monkeypatch):
    for name in ("GATE_POLICY", "GATE_BOOTSTRAP"):
        monkeypatch.delenv(name, raising=False)

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return invoke
