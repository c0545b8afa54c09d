import pytest

from gate.messages.decode import decode
from gate.policy import slow
from gate.scorers import http
from gate.scorers.local import LocalMonitors
from tests.scorers.service import Service, request


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0.01,) * len(http.PAUSES))


@pytest.fixture
def service():
    running = Service()
    yield running
    running.close()


@pytest.fixture
def monitors(service):
    local = LocalMonitors(known=[slow.Service(url=service.url, token_env="GATE_SCORER_TOKEN_JUDGE")])
    yield local
    local.close()


@pytest.fixture
def ask(monitors):
    """One request's reply, read as the gate reads it."""

    def ask(settings, claims=None):
        (reply,) = monitors.answer([request(settings, claims)])
        inbound = decode("monitor-replies", reply)
        assert inbound.error is None
        return inbound.message

    return ask
