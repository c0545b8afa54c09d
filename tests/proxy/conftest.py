from tests.server.conftest import embedded  # noqa: F401
