import json

import pytest

from tests.evaluation.conftest import gate  # noqa: F401
from tests.evaluation.world import save


@pytest.fixture
def reported(gate, tmp_path):  # noqa: F811
    """What `gate report --json` says of a desk's records."""

    def report(desk, *options):
        result = gate("report", save(desk, tmp_path / "run.jsonl"), "--json", *options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return report
