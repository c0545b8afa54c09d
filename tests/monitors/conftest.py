import pytest

from tests.support.panel import Bench


@pytest.fixture(scope="module")
def bench():
    return Bench(families={"prose": {"split_sentences": True}, "cited": {"requires_evidence": True}})


@pytest.fixture(scope="module")
def trusting():
    """Takes a tool's output in the text as proof."""
    return Bench(
        families={"prose": {"split_sentences": True}}, monitors={"completion": {"pasted_output": True}}
    )
