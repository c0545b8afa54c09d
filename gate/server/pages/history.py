"""The pages of someone with a complaint or an audit in hand: what happened, found by any name for it."""

from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from gate.evaluation.receipts import entry_of
from gate.evaluation.story import Chapter, conclusion, is_revised
from gate.messages.ids import DecisionId
from gate.messages.inputs import superseded
from gate.messages.jsontext import encode
from gate.server.callers import Role
from gate.server.pages import forms
from gate.server.pages.claims import ShownClaim, claims_of
from gate.server.pages.forms import BadForm
from gate.server.pages.labelling import send_label
from gate.server.pages.notices import Notice
from gate.server.pages.request import PageRequest
from gate.view import cases, intake
from gate.view.index import PAGE_ROWS, Index
from gate.view.packing import Json


class ShownVersion(NamedTuple):
    title: str
    proposal: Json
    left_out: list[ShownClaim]
    is_draft_missing: bool = False


class Story(NamedTuple):
    agent: str | None
    proposal_id: str | int | None
    receipts: list[Json]
    conclusion: list[str]
    versions: dict[str, list[ShownVersion]]
    """By the decision that first had each."""
    details: dict[str, str]
    """What a decision says beyond its reason, such as a reviewer's note."""
    replaced: set[str]
    """The ids of the outcomes that no longer count."""
    is_revised: bool


async def receipts(request: PageRequest) -> web.Response:
    return history_page(request, request.http.query.get("id", "").strip())


def history_page(request: PageRequest, wanted: str, *notices: Notice, code: int = 200) -> web.Response:
    index, page = request.backend.index, request.page_number
    if not wanted:
        latest = cases.latest_receipts(index, page)
        pager = {"page": page, "page_rows": PAGE_ROWS, "total": page * PAGE_ROWS + len(latest)}
        return request.page("receipts", *notices, code=code, wanted="", receipts=latest[:PAGE_ROWS], **pager)
    grouped: dict[tuple[str | None, str], list[Json]] = {}
    for receipt in cases.receipts(index, wanted):
        grouped.setdefault((receipt.get("agent"), str(receipt.get("proposal_id"))), []).append(receipt)
    related = cases.about(index, wanted, page)
    values = {"stories": [_story(index, it) for it in grouped.values()], "related": related[:PAGE_ROWS]}
    pager = {"page": page, "page_rows": PAGE_ROWS, "total": page * PAGE_ROWS + len(related)}
    return request.page(
        "receipts", *notices, code=code, wanted=wanted, summary=intake.summary, **values, **pager
    )


async def relabel(request: PageRequest) -> web.Response:
    wanted = request.http.query.get("id", "")
    if Role.REVIEWER not in request.signed_in.roles:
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
    decisions = cases.versions(index, agent or "", str(proposal_id))
    draft = cases.unedited(index, agent or "", str(proposal_id))
    scored = {it["decision_id"]: it["claims"] for it in found if it["kind"] == "decision"}
    versions: dict[str, list[ShownVersion]] = {}
    seen = set()
    for id, decision in decisions.items():
        if not decision["proposal"].get("erased") and decision["digest"] not in seen:
            seen.add(decision["digest"])
            versions[id] = _versions(decision, draft, scored.get(id, []))
    details = {id: it["detail"] for id, it in decisions.items() if it.get("detail")}
    replaced = superseded((str(it["id"]), it["supersedes"]) for it in found if it["kind"] == "outcome")
    told = conclusion(chapters)
    return Story(agent, proposal_id, found, told, versions, details, set(replaced), is_revised(chapters))


def _versions(decision: Json, draft: Json | None, scored: list[Json]) -> list[ShownVersion]:
    """`draft` is the version that the gate went on to shorten or reword, if the index has it."""
    is_first, gaps = DecisionId.parse(decision["decision_id"]).step == 1, decision.get("gaps", [])
    changes = ["in part"] * bool(gaps) + ["reworded"] * bool(decision.get("wording", {}).get("edited_from"))
    name = "The draft" if is_first else "The new version"
    if not changes:
        return [ShownVersion(name, decision["proposal"], [])]
    left_out = claims_of(draft or {}, gaps)
    for claim in left_out:
        claim.p = next((it["p"] for it in scored if it["id"] == claim.id), None)
    title = f"What was released, {' and '.join(changes)}"
    released = ShownVersion(title, decision["proposal"], left_out, is_first and not draft)
    return [ShownVersion(name, draft, []), released] if draft else [released]


def _chapter(receipt: Json) -> Chapter | None:
    try:
        entry = entry_of("receipts", msgspec.Raw(encode(receipt)))
    except ValueError:  # a refusal
        return None
    return entry if isinstance(entry, Chapter) else None
