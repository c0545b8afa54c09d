"""The days that a reader has picked, in the query of a page."""

import time
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple, Self

from gate.policy.fields import DAY
from gate.report.accounts import day_of
from gate.server.pages.forms import BadForm
from gate.view.reports import Days

PRESETS = {"1": "Today", "7": "7 days", "30": "30 days", "90": "90 days", "365": "A year"}

_USUAL = "7"
_EPOCH = date(1970, 1, 1)


class ChosenPeriod(NamedTuple):
    days: Days
    query: dict[str, str]
    """What picks it again. A preset moves on at midnight."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        """Raises BadForm."""
        today = int(time.time() // DAY)
        if not (dates := {it: query[it] for it in ("from", "to") if query.get(it)}):
            if (preset := query.get("days", _USUAL)) not in PRESETS:
                raise BadForm(f"The number of days must be one of {', '.join(PRESETS)}. Or give two dates.")
            return cls(Days(today + 1 - int(preset), today), {"days": preset})
        days = Days(
            _day(dates["from"]) if "from" in dates else 0, _day(dates["to"]) if "to" in dates else today
        )
        if days.first > days.last:
            raise BadForm("The period must not end before it begins.")
        return cls(days, dates)

    @property
    def dates(self) -> list[str]:
        return [day_of(it * DAY) for it in self.days]


def _day(text: str) -> int:
    try:
        if 1970 <= (day := date.fromisoformat(text)).year < 9999:
            return (day - _EPOCH).days
    except ValueError:
        pass
    raise BadForm("Write a date as 2027-01-15.")
