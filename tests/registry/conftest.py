import pytest

from gate.kafka.registry import writers
from tests.registry.mock import MockRegistry


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(writers, "_TRY_SECONDS", 0)
    with MockRegistry() as running:
        yield running
