import pytest

from tests.helm.control_plane import control_plane
from tests.kafka.secure_broker import secure_broker


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    """A broker with TLS and ACLs, and the SCRAM users that the guide names."""
    with secure_broker(tmp_path_factory.mktemp("secured"), ["admin"]) as broker:
        for user in ("admin", "gate", "gate-server", "gate-monitors"):
            broker.scram(user, 512)
        yield broker
