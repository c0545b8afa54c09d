import pytest

from tests.registry.mock import MockRegistry


@pytest.fixture
def registry():
    with MockRegistry() as running:
        yield running
