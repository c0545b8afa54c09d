"""How the API refuses."""

from gate.transport.errors import Refused


class ApiError(Exception):
    """503 says that the request was not taken, and 504 that this is unknown."""

    def __init__(self, status: int, error: str) -> None:
        super().__init__(error)
        self.status, self.error = status, error


def refusal(refused: Refused) -> ApiError:
    return ApiError(409 if refused.error.startswith("id: was used before") else 422, refused.error)
