"""The reviewer's pages: the queue, a case, and the audits."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web

from gate.messages.fields import read_instant
from gate.messages.jsontext import canonical, digest_of
from gate.server.callers import Role
from gate.server.pages import forms
from gate.server.pages.arguments import lines_changed
from gate.server.pages.claims import (
    claims_of,
    edits_of,
    is_first_draft,
    listed_claims,
    scored_claims,
    sources_of,
)
from gate.server.pages.doubts import doubts_about
from gate.server.pages.forms import BadForm
from gate.server.pages.history import history_page
from gate.server.pages.labelling import send_label
from gate.server.pages.notices import Notice
from gate.server.pages.request import PageRequest, trouble
from gate.server.pages.text import words
from gate.transport.errors import ClientError
from gate.view import cases, work
from gate.view.index import PAGE_ROWS
from gate.view.intake import DUE_SOON_SECONDS, is_guarded
from gate.view.packing import Json
from gate.view.queue import Filter, OpenCase, Queue

EFFECT_SECONDS = 3.0
_READING_SECONDS = 10.0
_CLOSED = "This case is no longer open: it was decided, edited or has expired."
_CLOSED_OR_ANOTHERS = "This case is no longer open, or is not about one of your agents."
_ASKS_FIRST = "Nothing was sent yet. Change your verdict, or tick the box beside it and send it again."
_NOT_A_REVIEWER = "Only a reviewer may give a verdict or a label."


async def queue(request: PageRequest) -> web.Response:
    only, shown, page = Filter.of(request.http.query), _queue(request), request.page_number
    values: Json = {
        "rows": shown.page(page),
        "total": shown.count(),
        "mine": shown.approved_by_me(),
        "facets": shown.facets(),
    }
    helpers: Json = {
        "readers": lambda id: _other_readers(request, id),
        "is_lost": request.backend.has_lost_its_caller,
        "may_come_back": lambda id: (case := shown.case(id)) and case.is_resumable,
    }
    return request.page(
        "queue", only=only, page=page, page_rows=PAGE_ROWS, soon=DUE_SOON_SECONDS, **values, **helpers
    )


async def show_case(request: PageRequest) -> web.Response:
    id, name = request.http.match_info["decision"], request.signed_in.name
    case = _queue(request).case(id)
    if case:
        await _note_reader(request, id, name, _READING_SECONDS)
    if request.is_refresh:
        return request.page("case_news", **_news(request, case))
    if case:
        return _case_page(request, case)
    why = _CLOSED_OR_ANOTHERS if request.signed_in.is_limited else _CLOSED
    return history_page(request, id, Notice("warn", why), code=404)


async def decide_case(request: PageRequest) -> web.Response:
    person, id, before = request.signed_in, request.http.match_info["decision"], _queue(request)
    if Role.REVIEWER not in person.roles:
        return request.refuse(403, _NOT_A_REVIEWER)
    case, place = before.case(id), before.place_of(id)
    if case is None:
        return history_page(request, id, Notice("bad", f"Your verdict was not sent. {_CLOSED}"), code=409)
    try:
        review = forms.review_of(request.form, case.decision)
        label = None if case.is_effect else forms.label_of(request.form, case.decision)
    except BadForm as error:
        return _case_page(request, case, Notice("bad", str(error)), code=422)
    if doubts := doubts_about(review, label, case.decision["proposal"]):
        # The answer holds for this very verdict, so a form that was changed since is asked about afresh.
        meant = digest_of(canonical([review, label]))
        if request.form.get("meant") != meant:
            return _case_page(
                request, case, Notice("warn", _ASKS_FIRST), code=422, doubts=doubts, meant=meant
            )
    answer = await request.send("reviews", review | {"reviewer": person.name})
    if "error" in answer:
        return _case_page(request, case, trouble(answer, "verdict"), code=409)
    notices = [await _verdict_notice(request, case, answer)]
    if label:
        notices.append(await send_label(request, label))
    await _note_reader(request, id, person.name, 0)
    following = _new_version(request, case) if review["verdict"] == "edit" else None
    following = following or next(
        (it for it in _queue(request).after(place) if it != id and not _other_readers(request, it)), None
    )
    return request.redirect(
        f"{f'/cases/{following}' if following else '/'}{Filter.of(request.http.query).query}", *notices
    )


async def audits(request: PageRequest) -> web.Response:
    page = request.page_number
    return request.page(
        "audits", rows=work.audits(request.backend.index, page), page=page, page_rows=PAGE_ROWS
    )


async def audit(request: PageRequest) -> web.Response:
    id = request.http.match_info["decision"]
    asked = work.audit(request.backend.index, id)
    if asked is None:
        unsent = "Your label was not sent. " * (request.http.method == "POST")
        return history_page(request, id, Notice("warn", f"{unsent}This audit is no longer open."), code=404)
    last = asked["proposal"]
    draft = asked.get("draft") or last
    values: Json = {"audit": asked, "draft": draft, "claims": claims_of(draft, asked["claims"])}
    values["last_claims"] = claims_of(last, list(listed_claims(last)))
    if request.http.method == "GET":
        return request.page("audit", **values)
    if not request.signed_in.has(Role.REVIEWER, asked["agent"]):
        return request.refuse(403, _NOT_A_REVIEWER)
    try:
        outcome = forms.audit_of(request.form, asked)
    except BadForm as error:
        return request.page("audit", Notice("bad", str(error)), code=422, **values)
    notice = await send_label(request, outcome)
    if notice.tone == "bad":
        return request.page("audit", notice, code=409, **values)
    following = next((row[2] for row in work.audits(request.backend.index) if row[2] != id), None)
    return request.redirect(f"/audits/{following}" if following else "/audits", notice)


ROUTES = (
    ("GET", "/", queue),
    ("GET", "/cases/{decision}", show_case),
    ("POST", "/cases/{decision}", decide_case),
    ("GET", "/audits", audits),
    ("GET", "/audits/{decision}", audit),
    ("POST", "/audits/{decision}", audit),
)


def _queue(request: PageRequest) -> Queue:
    return Queue(request.backend.index, time.time(), request.signed_in.name, Filter.of(request.http.query))


def _new_version(request: PageRequest, case: OpenCase) -> str | None:
    """If it waits for a review too."""
    latest = cases.progress(request.backend.index, case.decision["agent"], case.decision["proposal_id"])
    id = str(latest.id) if latest else ""
    return id if id != case.decision["decision_id"] and _queue(request).case(id) else None


async def _note_reader(request: PageRequest, decision: str, name: str, seconds: float) -> None:
    with suppress(ClientError, TimeoutError):  # the page matters more
        await asyncio.wait_for(request.backend.claim(f"reader {decision} {name}", name, seconds), 1.0)


def _other_readers(request: PageRequest, decision: str) -> list[str]:
    return [
        it
        for it in work.holders(request.backend.index, f"reader {decision} ", time.time())
        if it != request.signed_in.name
    ]


def _news(request: PageRequest, case: OpenCase | None) -> Json:
    """What may change while the page is open."""
    id = request.http.match_info["decision"]
    is_lost = (
        case
        and not case.is_effect
        and is_guarded(case.decision)
        and request.backend.has_lost_its_caller(case.receipt)
    )
    return {"case": case, "id": id, "readers": _other_readers(request, id), "is_lost": is_lost}


def _case_page(
    request: PageRequest, case: OpenCase, *notices: Notice, code: int = 200, **values: object
) -> web.Response:
    decision, index = case.decision, request.backend.index
    about = decision["agent"], decision["proposal_id"]
    return request.page(
        "case",
        *notices,
        code=code,
        **values,
        **case._asdict(),
        **_news(request, case),
        only=Filter.of(request.http.query),
        is_effect=case.is_effect,
        seconds_left=round(read_instant(decision["expires_at"]) - time.time()),
        lines_changed=lines_changed,
        claims=scored_claims(decision),
        is_draft=is_first_draft(decision),
        boxes=forms.editable(decision["proposal"]),
        sources=sources_of(decision["proposal"]),
        edits=edits_of(cases.versions(index, *about), cases.receipts_of(index, *about, "review")),
    )


async def _verdict_notice(request: PageRequest, case: OpenCase, answer: Json) -> Notice:
    """What came of it, which need not be what was asked: an approval never overrides a denial."""
    if answer["kind"] != "review":
        return trouble(answer, "verdict")
    decision, index = case.decision, request.backend.index
    name, verdict = decision["proposal_id"], answer["verdict"]
    if case.is_effect:
        return Notice("good", f"Recorded that {name} {'took' if verdict == 'approve' else 'had no'} effect.")
    last = next(reversed(cases.receipts_of(index, decision["agent"], name, "decision")), None)
    if last is None or last["decision_id"] == decision["decision_id"]:
        if verdict == "approve":
            return Notice("good", f"Approved {name}: {answer['approvals']} of {answer['approvals_needed']}.")
        return Notice("good", f"Your verdict on {name} is recorded.")
    if last["route"] == "declined":
        if verdict == "reject":
            return Notice("good", f"Rejected {name}.")
        return Notice("bad", f"The gate declined {name} all the same: {words(last['reason'])}.")
    if last["route"] == "answer" or "authority" not in last:  # or it is past the release already
        return await _release_notice(request, case)
    if last["route"] == "human":
        return Notice("warn", f"The new version of {name} is in the queue: {words(last['reason'])}.")
    return Notice("warn", f"{name} is not released yet: it goes to {last['route']} first.")


async def _release_notice(request: PageRequest, case: OpenCase) -> Notice:
    """A guarded call is run by its caller, who may have gone, or may refuse an edit."""
    agent, name = case.decision["agent"], case.decision["proposal_id"]
    if not (is_guarded(case.decision) and "action" in case.decision["proposal"]):
        return Notice("good", f"Released {name}.")
    is_lost = request.backend.has_lost_its_caller(case.receipt)
    effects = await request.backend.until(
        lambda: cases.receipts_of(request.backend.index, agent, name, "effect"),
        0 if is_lost else EFFECT_SECONDS,
        str(name).encode(),
    )
    status = effects[-1]["status"] if effects else "lost" if is_lost else None
    if status == "confirmed":
        return Notice("good", f"Released {name}, and it ran.")
    if status == "failed":
        return Notice(
            "bad",
            f"{name} had no effect: its caller refused the release, had stopped waiting, or the tool failed.",
        )
    if status == "lost" and case.is_resumable:
        return Notice("warn", f"{name} is released, and runs when its agent comes back to it.")
    if status == "lost":
        return Notice("bad", f"{name} has not run: it is released, but its caller has gone.")
    return Notice("warn", f"{name} is released, but its caller has not confirmed that it ran. See Receipts.")
