"""How the API refuses."""

from gate.messages.jsontext import encode
from gate.messages.refusals import RefusalCode
from gate.transport.errors import Refused


class ApiError(Exception):
    """503 says that the request was not taken, and 504 that this is unknown."""

    def __init__(self, status: int, error: str, code: str | None = None, revision: int | None = None) -> None:
        super().__init__(error)
        self.status = status
        parts = {
            "error": error.encode(errors="backslashreplace").decode(),
            "code": code,
            "revision": revision,
        }
        self.body = encode({name: it for name, it in parts.items() if it is not None})


def refusal(refused: Refused) -> ApiError:
    return ApiError(
        409 if refused.code == RefusalCode.ID_REUSED else 422, refused.error, refused.code, refused.revision
    )
