"""Sends a person's label, and says truly whether it counts."""

from gate.messages.inputs import superseded
from gate.server.pages.notices import Notice
from gate.server.pages.request import PageRequest, trouble
from gate.server.pages.text import words
from gate.view import cases
from gate.view.packing import Json

_JUDGED = ("correct", "final_correct")


async def send_label(request: PageRequest, outcome: Json, *, corrects: bool = False) -> Notice:
    """The first word on a case stands. People may replace their own, and another's with `corrects`."""
    person = request.signed_in
    reports = cases.receipts_of(request.backend.index, outcome["agent"], outcome["proposal_id"], "outcome")
    gone = superseded((str(it["id"]), it["supersedes"]) for it in reports)
    opposed = [
        it
        for it in reports
        if it["source"] in ("audit", "review") and str(it["id"]) not in gone
        if any(name in outcome and it[name] not in (None, outcome[name]) for name in _JUDGED)
    ]
    standing = [it for it in opposed if not corrects and it.get("reporter") != person.name]
    answer: Json = {}
    for earlier in [None] if standing or not opposed else opposed:
        replaces = {"supersedes": earlier["id"], "source": earlier["source"]} if earlier else {}
        answer = await request.send("outcomes", outcome | replaces | {"reporter": person.name})
        if answer.get("kind") != "outcome":
            return trouble(answer, "label")
    if standing:
        who = standing[0].get("reporter") or f"an earlier {standing[0]['source']}"
        return Notice(
            "warn", f"Your label does not count: {who} said the opposite first. Correct that under Receipts."
        )
    if opposed:
        return Notice("good", "Your label replaces the earlier one.")
    return Notice("good", f"Your label is recorded: {words(answer['status'])}.")
