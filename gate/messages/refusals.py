"""Why a message becomes a dead letter, as a code for programs to go by."""

from enum import StrEnum

NEVER_RAN = ("cancelled", "erased", "unprocessable")
"""The reasons for which work does not go ahead even in shadow mode."""


class RefusalCode(StrEnum):
    MALFORMED = "malformed"
    UNAUTHORIZED = "unauthorized"
    ID_REUSED = "id_reused"
    UNKNOWN_REVISION = "unknown_revision"
    STALE_REVISION = "stale_revision"
    NOT_APPLICABLE = "not_applicable"
    UNPROCESSABLE = "unprocessable"
