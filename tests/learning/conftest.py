import pytest

from tests.learning.traffic import Traffic


@pytest.fixture
def open_traffic(tmp_path):
    """Keyword arguments replace the test policy's top-level keys."""
    opened = []

    def open_one(**changes):
        opened.append(Traffic(tmp_path / str(len(opened)), **changes))
        return opened[-1]

    yield open_one
    for traffic in opened:
        traffic.gate.close()


@pytest.fixture
def traffic(open_traffic):
    return open_traffic()
