"""Compares times in three-valued logic.

A value stands for every instant that it could mean. A date is a whole day, and a time without a zone may be
in any zone, unless the condition names one. A comparison is true or false only if it is so for all of them.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from gate.policy.fields import HOUR
from gate.policy.moments import written_time

Time = date | datetime | float
_FURTHEST_EAST, _FURTHEST_WEST = 14 * HOUR, 12 * HOUR
_UNIX_SECONDS = (1e9, 1e11)  # 20270115 and milliseconds lie outside


def time_of(value: Any) -> Time | None:
    if type(value) in (int, float, Decimal):
        return float(value) if _UNIX_SECONDS[0] <= value < _UNIX_SECONDS[1] else None
    return written_time(value) if type(value) is str else None


def compare(
    holds: Callable[[Any, Any], bool], one: Time | None, other: Time | None, zone: tzinfo | None
) -> bool | None:
    if one is None or other is None:
        return None
    if type(one) is date and type(other) is date:
        return holds(one, other)
    if zone is None and _is_local(one) and _is_local(other):
        zone = UTC  # any will do, as both are read in the same
    answers = {holds(a, b) for a in _extremes(one, zone) for b in _extremes(other, zone)}
    return answers.pop() if len(answers) == 1 else None


def _is_local(value: Time) -> bool:
    return value.tzinfo is None if isinstance(value, datetime) else isinstance(value, date)


def _extremes(value: Time, zone: tzinfo | None) -> list[float]:
    if isinstance(value, datetime):
        if value.tzinfo:
            return [value.timestamp()]
        ends = [value]
    elif isinstance(value, date):
        ends = [datetime.combine(value, it) for it in (time.min, time.max)]
    else:
        return [value]
    # When the clocks go back, an hour comes twice.
    instants = [it.replace(tzinfo=zone or UTC, fold=fold).timestamp() for it in ends for fold in (0, 1)]
    return instants if zone else [min(instants) - _FURTHEST_EAST, max(instants) + _FURTHEST_WEST]
