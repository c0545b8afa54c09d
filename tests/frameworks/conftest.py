from tests.client.conftest import client, gate, open_client, open_gate, reviewing  # noqa: F401
