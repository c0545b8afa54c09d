"""Times as conditions name them, and as arguments and facts hold them."""

import re
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from gate.policy.fields import duration

_RELATIVE = re.compile(r"now(?: ?([+-]) ?(.+))?")
_OFFSET = re.compile(r"([+-])(0[0-9]|1[0-4]):([0-5][0-9])")
_ISO = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?)?"
)


class FromNow(NamedTuple):
    seconds: float


def written_time(text: str) -> date | datetime | None:
    """ISO 8601 alone, since 01/02/2027 is two different days."""
    if not _ISO.fullmatch(text := text.upper()):
        return None
    try:
        return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    except ValueError:
        return None


def moment_of(value: Any) -> FromNow | date | datetime:
    if isinstance(value, str) and (found := _RELATIVE.fullmatch(value)):
        return FromNow(0.0 if found[1] is None else duration(found[2]) * (-1 if found[1] == "-" else 1))
    if isinstance(value, str) and (written := written_time(value)):
        return written
    raise ValueError(
        "must be now, now - 30d, now + 2h, a time such as 2027-01-15T08:00:00Z, a date or a fact"
    )


def zone_of(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch("+00:00" if name == "UTC" else name):
        return timezone(timedelta(hours=int(found[2]), minutes=int(found[3])) * int(f"{found[1]}1"))
    try:
        return ZoneInfo(name if "/" in name else "")  # `localtime` would differ from host to host
    except (KeyError, ValueError, OSError):
        raise ValueError("must be UTC, an offset such as +01:00, or a zone such as Europe/Paris") from None
