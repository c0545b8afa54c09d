"""The reviewer's pages: the queue, a case, and the audits."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web

from gate.console import forms
from gate.console.claims import claims_of, edits_of, is_first_draft, listed_claims, scored_claims, sources_of
from gate.console.doubts import doubts_about
from gate.console.errors import BadForm
from gate.console.history import history_page
from gate.console.index import PAGE_ROWS
from gate.console.intake import DUE_SOON_SECONDS, Json, is_guarded
from gate.console.labelling import send_label
from gate.console.link import send, soon
from gate.console.queue import Filter, OpenCase, Queue
from gate.console.text import words
from gate.console.visit import Notice, Visit, trouble
from gate.messages.jsontext import canonical, digest_of
from gate.transport.errors import ClientError

EFFECT_SECONDS = 3.0
_READING_SECONDS = 10.0
_CLOSED = "This case is no longer open: it was decided, edited or has expired."
_ASKS_FIRST = "Nothing was sent yet. Change your verdict, or tick the box beside it and send it again."
_NOT_A_REVIEWER = "Only a reviewer may give a verdict or a label."


async def queue(visit: Visit) -> web.Response:
    only, shown, page = Filter.of(visit.request.query), _queue(visit), visit.page_number
    values: Json = {
        "rows": shown.page(page),
        "total": shown.count(),
        "mine": shown.approved_by_me(),
        "facets": shown.facets(),
    }
    helpers: Json = {
        "readers": lambda id: _other_readers(visit, id),
        "is_lost": visit.link.has_lost_its_caller,
    }
    return visit.page(
        "queue", only=only, page=page, page_rows=PAGE_ROWS, soon=DUE_SOON_SECONDS, **values, **helpers
    )


async def show_case(visit: Visit) -> web.Response:
    id, name = visit.request.match_info["decision"], visit.signed_in.name
    case = _queue(visit).case(id)
    if case:
        await _note_reader(visit, id, name, _READING_SECONDS)
    if visit.is_refresh:
        return visit.page("case_news", **_news(visit, case))
    return _case_page(visit, case) if case else history_page(visit, id, Notice("warn", _CLOSED), code=404)


async def decide_case(visit: Visit) -> web.Response:
    person, id, before = visit.signed_in, visit.request.match_info["decision"], _queue(visit)
    if not person.may_review:
        return visit.refuse(403, _NOT_A_REVIEWER)
    case, place = before.case(id), before.place_of(id)
    if case is None:
        return history_page(visit, id, Notice("bad", f"Your verdict was not sent. {_CLOSED}"), code=409)
    try:
        review = forms.review_of(visit.form, case.decision)
        label = None if case.is_effect else forms.label_of(visit.form, case.decision)
    except BadForm as error:
        return _case_page(visit, case, Notice("bad", str(error)), code=422)
    if doubts := doubts_about(review, label, case.decision["proposal"]):
        # The answer holds for this very verdict, so a form that was changed since is asked about afresh.
        meant = digest_of(canonical([review, label]))
        if visit.form.get("meant") != meant:
            return _case_page(visit, case, Notice("warn", _ASKS_FIRST), code=422, doubts=doubts, meant=meant)
    answer = await send(visit.link, person, "reviews", review | {"reviewer": person.name})
    if "error" in answer:
        return _case_page(visit, case, trouble(answer, "verdict"), code=409)
    notices = [await _verdict_notice(visit, case, answer)]
    if label:
        notices.append(await send_label(visit, label))
    await _note_reader(visit, id, person.name, 0)
    following = next(
        (it for it in _queue(visit).after(place) if it != id and not _other_readers(visit, it)), None
    )
    return visit.redirect(
        f"{f'/cases/{following}' if following else '/'}{Filter.of(visit.request.query).query}", *notices
    )


async def audits(visit: Visit) -> web.Response:
    page = visit.page_number
    return visit.page("audits", rows=visit.link.index.audits(page), page=page, page_rows=PAGE_ROWS)


async def audit(visit: Visit) -> web.Response:
    id = visit.request.match_info["decision"]
    request = visit.link.index.audit(id)
    if request is None:
        unsent = "Your label was not sent. " * (visit.request.method == "POST")
        return history_page(visit, id, Notice("warn", f"{unsent}This audit is no longer open."), code=404)
    last = request["proposal"]
    draft = request.get("draft") or last
    values: Json = {"audit": request, "draft": draft, "claims": claims_of(draft, request["claims"])}
    values["last_claims"] = claims_of(last, list(listed_claims(last)))
    if visit.request.method == "GET":
        return visit.page("audit", **values)
    if not visit.signed_in.may_review:
        return visit.refuse(403, _NOT_A_REVIEWER)
    try:
        outcome = forms.audit_of(visit.form, request)
    except BadForm as error:
        return visit.page("audit", Notice("bad", str(error)), code=422, **values)
    notice = await send_label(visit, outcome)
    if notice.tone == "bad":
        return visit.page("audit", notice, code=409, **values)
    following = next((row[2] for row in visit.link.index.audits() if row[2] != id), None)
    return visit.redirect(f"/audits/{following}" if following else "/audits", notice)


ROUTES = (
    ("GET", "/", queue),
    ("GET", "/cases/{decision}", show_case),
    ("POST", "/cases/{decision}", decide_case),
    ("GET", "/audits", audits),
    ("GET", "/audits/{decision}", audit),
    ("POST", "/audits/{decision}", audit),
)


def _queue(visit: Visit) -> Queue:
    return Queue(visit.link.index, time.time(), visit.signed_in.name, Filter.of(visit.request.query))


async def _note_reader(visit: Visit, decision: str, name: str, seconds: float) -> None:
    with suppress(ClientError, TimeoutError):  # the page matters more
        await asyncio.wait_for(visit.link.claim(f"reader {decision} {name}", name, seconds), 1.0)


def _other_readers(visit: Visit, decision: str) -> list[str]:
    return [
        it
        for it in visit.link.index.holders(f"reader {decision} ", time.time())
        if it != visit.signed_in.name
    ]


def _news(visit: Visit, case: OpenCase | None) -> Json:
    """What may change while the page is open."""
    id = visit.request.match_info["decision"]
    is_lost = (
        case
        and not case.is_effect
        and is_guarded(case.decision)
        and visit.link.has_lost_its_caller(case.receipt)
    )
    return {"case": case, "id": id, "readers": _other_readers(visit, id), "is_lost": is_lost}


def _case_page(
    visit: Visit, case: OpenCase, *notices: Notice, code: int = 200, **values: object
) -> web.Response:
    decision, index = case.decision, visit.link.index
    about = decision["agent"], decision["proposal_id"]
    return visit.page(
        "case",
        *notices,
        code=code,
        **values,
        **case._asdict(),
        **_news(visit, case),
        only=Filter.of(visit.request.query),
        is_effect=case.is_effect,
        claims=scored_claims(decision),
        is_draft=is_first_draft(decision),
        boxes=forms.editable(decision["proposal"]),
        sources=sources_of(decision["proposal"]),
        edits=edits_of(index.versions(*about), index.receipts_of(*about, "review")),
    )


async def _verdict_notice(visit: Visit, case: OpenCase, answer: Json) -> Notice:
    """What came of it, which need not be what was asked: an approval never overrides a denial."""
    if answer["kind"] != "review":
        return trouble(answer, "verdict")
    decision, index = case.decision, visit.link.index
    name, verdict = decision["proposal_id"], answer["verdict"]
    if case.is_effect:
        return Notice("good", f"Recorded that {name} {'took' if verdict == 'approve' else 'had no'} effect.")
    last = next(reversed(index.receipts_of(decision["agent"], name, "decision")), None)
    if last is None or last["decision_id"] == decision["decision_id"]:
        if verdict == "approve":
            return Notice("good", f"Approved {name}: {answer['approvals']} of {answer['approvals_needed']}.")
        return Notice("good", f"Your verdict on {name} is recorded.")
    if last["route"] == "declined":
        if verdict == "reject":
            return Notice("good", f"Rejected {name}.")
        return Notice("bad", f"The gate declined {name} all the same: {words(last['reason'])}.")
    if last["route"] == "answer" or "authority" not in last:  # or it is past the release already
        return await _release_notice(visit, case)
    if last["route"] == "human":
        return Notice("warn", f"The new version of {name} is in the queue: {words(last['reason'])}.")
    return Notice("warn", f"{name} is not released yet: it goes to {last['route']} first.")


async def _release_notice(visit: Visit, case: OpenCase) -> Notice:
    """A guarded call is run by its caller, who may have gone, or may refuse an edit."""
    agent, name = case.decision["agent"], case.decision["proposal_id"]
    if not (is_guarded(case.decision) and "action" in case.decision["proposal"]):
        return Notice("good", f"Released {name}.")
    is_lost = visit.link.has_lost_its_caller(case.receipt)
    effects = await soon(
        lambda: visit.link.index.receipts_of(agent, name, "effect"), 0 if is_lost else EFFECT_SECONDS
    )
    status = effects[-1]["status"] if effects else "lost" if is_lost else None
    if status == "confirmed":
        return Notice("good", f"Released {name}, and it ran.")
    if status == "failed":
        return Notice(
            "bad",
            f"{name} had no effect: its caller refused the release, had stopped waiting, or the tool failed.",
        )
    if status == "lost":
        return Notice("bad", f"{name} has not run: it is released, but its caller has gone.")
    return Notice("warn", f"{name} is released, but its caller has not confirmed that it ran. See Receipts.")
