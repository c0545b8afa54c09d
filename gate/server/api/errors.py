"""How the API refuses."""


class ApiError(Exception):
    """503 says that the request was not taken, and 504 that this is unknown."""

    def __init__(self, status: int, error: str) -> None:
        super().__init__(error)
        self.status, self.error = status, error


def refusal(error: str) -> ApiError:
    """For the text of a dead letter."""
    return ApiError(409 if error.startswith("id: was used before") else 422, error)
