"""The pages of an agent's owner: what the gate did and saved over a period, and the cases behind a figure."""

import asyncio
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from gate.evaluation.page import axis
from gate.evaluation.receipts import EvidenceError
from gate.evaluation.selection import NO_ACTION
from gate.policy.fields import DAY
from gate.report import words
from gate.report.accounts import Dimension
from gate.report.statement import OTHERS
from gate.server.pages.forms import BadForm
from gate.server.pages.period import PRESETS, ChosenPeriod
from gate.server.pages.request import PageRequest
from gate.view import reports
from gate.view.index import PAGE_ROWS, Index
from gate.view.tallies import TALLIED, Mark

LISTS = {
    "all": ("All", Mark(0)),
    "automatic": ("Went out automatically", Mark.AUTOMATIC),
    "reviewed": ("Went to a person", Mark.REVIEWED),
    "checked": ("Checked by someone", Mark.CHECKED),
    "wrong": ("The draft was wrong", Mark.WRONG),
    "stopped": ("Wrong, and stopped", Mark.WRONG_STOPPED),
    "released": ("Wrong, and went out", Mark.WRONG_RELEASED),
    "costly": ("Cost something", Mark.COSTLY),
    "changed": ("Cost or saved something", Mark.COSTLY | Mark.WRONG_STOPPED),
}
_OF_COLUMNS = ("all", "automatic", "reviewed", "checked", "stopped", "released", "costly", "changed")
"""The list behind each of `words.COLUMNS`, and of `words.SHADOW_COLUMNS`."""
_BATCHES = 8


async def report(request: PageRequest) -> web.Response:
    index, agent = request.backend.index, request.http.query.get("agent") or None
    period = ChosenPeriod.of(request.http.query)

    def gather() -> dict[str, Any]:
        values = for_figures(index, period) | {"agents": reports.agents(index, period.days)}
        try:
            values["it"] = reports.statement(index, period.days, agent)
        except EvidenceError as error:
            return values | {"error": str(error).partition(";")[0]}
        return values | {"costliest": reports.costliest(index, period.days, agent)}

    return request.page("report", agent=agent, **await asyncio.to_thread(gather))


async def case_list(request: PageRequest) -> web.Response:
    index, query = request.backend.index, request.http.query
    period, which, after = ChosenPeriod.of(query), query.get("which", "all"), query.get("after", "")
    if which not in LISTS or not (after == "" or (after.isascii() and after.isdigit() and len(after) < 18)):
        raise BadForm("There is no such list of cases.")
    names: dict[Dimension, str] = {it: query[it] for it in TALLIED if query.get(it)}
    mode = query.get("mode", "")
    is_shadow = {"shadow": True, "live": False}.get(mode)

    def gather() -> dict[str, Any]:
        values = for_figures(index, period)
        wanted = reports.Wanted(names, LISTS[which][1], is_shadow)
        return values | {"found": reports.cases(index, period.days, wanted, int(after) if after else None)}

    values = await asyncio.to_thread(gather)
    kept_since = reports.kept_since(index)
    return request.page(
        "cases",
        **values,
        names=names,
        which=which,
        mode=mode,
        lists=LISTS,
        page_rows=PAGE_ROWS,
        no_action=NO_ACTION,
        kept_since=kept_since if kept_since > period.days.first * DAY else None,
    )


ROUTES = (("GET", "/report", report), ("GET", "/receipts/cases", case_list))


def for_figures(index: Index, period: ChosenPeriod) -> dict[str, Any]:
    """What every page with figures needs. It first counts the newest receipts, so call it in a thread."""

    def link(which: str | int, mode: str = "live", **names: str | None) -> str | None:
        """To the cases behind a figure, or behind the column of that number."""
        if OTHERS in names.values():
            return None
        day = names.pop("day", None)
        query = ({"from": day, "to": day} if day else period.query) | {k: v for k, v in names.items() if v}
        which = which if isinstance(which, str) else _OF_COLUMNS[which]
        return f"/receipts/cases?{urlencode(query | {'which': which, 'mode': mode})}"

    helpers = {"presets": PRESETS, "link": link, "words": words, "axis": axis}
    return helpers | {"period": period, "is_counted": index.count(_BATCHES)}
