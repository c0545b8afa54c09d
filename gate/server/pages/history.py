"""The pages of someone with a complaint or an audit in hand: what happened, found by any name for it."""

from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from gate.evaluation.receipts import entry_of
from gate.evaluation.story import Chapter, conclusion, is_revised
from gate.messages.ids import DecisionId
from gate.messages.jsontext import encode
from gate.server.pages import forms
from gate.server.pages.forms import BadForm
from gate.server.pages.labelling import send_label
from gate.server.pages.request import Notice, PageRequest
from gate.view import cases, intake
from gate.view.index import PAGE_ROWS, Index
from gate.view.packing import Json


class Story(NamedTuple):
    agent: str | None
    proposal_id: str | int | None
    receipts: list[Json]
    conclusion: list[str]
    versions: dict[str, Json]
    """By the decision that first had each."""
    is_revised: bool


async def receipts(request: PageRequest) -> web.Response:
    return history_page(request, request.http.query.get("id", "").strip())


def history_page(request: PageRequest, wanted: str, *notices: Notice, code: int = 200) -> web.Response:
    index, page = request.backend.index, request.page_number
    if not wanted:
        return request.page("receipts", *notices, wanted="", receipts=cases.latest_receipts(index))
    grouped: dict[tuple[str | None, str], list[Json]] = {}
    for receipt in cases.receipts(index, wanted):
        grouped.setdefault((receipt.get("agent"), str(receipt.get("proposal_id"))), []).append(receipt)
    related = cases.about(index, wanted, page)
    values = {"stories": [_story(index, it) for it in grouped.values()], "related": related[:PAGE_ROWS]}
    helpers = {"summary": intake.summary, "step_of": lambda id: DecisionId.parse(id).step}
    pager = {"page": page, "page_rows": PAGE_ROWS, "total": page * PAGE_ROWS + len(related)}
    return request.page("receipts", *notices, code=code, wanted=wanted, **helpers, **values, **pager)


async def relabel(request: PageRequest) -> web.Response:
    wanted = request.http.query.get("id", "")
    if not request.signed_in.may_review:
        return request.refuse(403, "Only a reviewer may label.")
    try:
        outcome = forms.correction_of(request.form)
    except BadForm as error:
        return history_page(request, wanted, Notice("bad", str(error)), code=422)
    return request.redirect(
        f"/receipts?{urlencode({'id': wanted})}", await send_label(request, outcome, corrects=True)
    )


ROUTES = (("GET", "/receipts", receipts), ("POST", "/receipts", relabel))


def _story(index: Index, found: list[Json]) -> Story:
    agent, proposal_id = found[0].get("agent"), found[0].get("proposal_id")
    chapters = [it for it in map(_chapter, found) if it]
    versions: dict[str, Json] = {}
    for decision in cases.versions(index, agent or "", str(proposal_id)).values():
        if not decision["proposal"].get("erased"):
            versions.setdefault(decision["digest"], decision)
    by_decision = {it["decision_id"]: it["proposal"] for it in versions.values()}
    return Story(agent, proposal_id, found, conclusion(chapters), by_decision, is_revised(chapters))


def _chapter(receipt: Json) -> Chapter | None:
    try:
        entry = entry_of("receipts", msgspec.Raw(encode(receipt)))
    except ValueError:  # a refusal
        return None
    return entry if isinstance(entry, Chapter) else None
