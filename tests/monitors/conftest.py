import pytest

from tests.support.panel import Bench


@pytest.fixture(scope="module")
def bench():
    return Bench(families={"prose": {"split_sentences": True}, "cited": {"requires_evidence": True}})
