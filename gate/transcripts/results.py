"""What a trial found, summed up from the archive's decisions."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from gate.evaluation.reasons import because
from gate.messages.jsontext import encode
from gate.messages.receipts import REPAIR_ROUTES
from gate.policy.fields import DAY
from gate.transcripts.archive import Archive, LogProblem
from gate.transcripts.playing import PlayedCall

_MOST_ROWS = 200
_COUNTS = f"""
count(*), total(route = 'answer'), total(route = 'human'), total(route IN {REPAIR_ROUTES}),
total(route = 'declined'), total(authority = 'allow'), total(NOT correct),
total(NOT correct AND route != 'answer'), total(correct), total(correct AND route != 'answer')
"""
_BECAUSE = {
    "malformed": "the gate could not read it",
    "least_loss": "the risk of releasing it was too high",
}
_SHOWN = ("thread", "action", "route", "reason", "authority", "detail", "p_correct", "correct")


class CallCounts(msgspec.Struct):
    total: int
    released: int
    reviewed: int
    repaired: int
    declined: int
    granted: int
    wrong: int
    wrong_caught: int
    right: int
    right_held: int


class Cause(msgspec.Struct):
    route: str
    reason: str
    count: int


class Load(msgspec.Struct):
    reviews_per_day: float
    days: float
    busiest_day: int | None
    """None where the logs have no times."""
    assumed_conversations_per_day: float | None


class TrialSummary(msgspec.Struct):
    conversations: int
    unreadable: int
    passed_over: dict[str, int]
    tool_calls: CallCounts
    final_answers: CallCounts
    tools: dict[str, CallCounts]
    causes: list[Cause]
    load: Load
    notes: list[str]


def summary_of(archive: Archive, per_day: float, notes: list[str]) -> TrialSummary:
    def counts(rows: str) -> CallCounts:
        return CallCounts(
            *map(int, archive.db.execute(f"SELECT {_COUNTS} FROM decided WHERE {rows}").fetchone())
        )

    most = f"ORDER BY count(*) DESC LIMIT {_MOST_ROWS}"
    tools = f"SELECT action, {_COUNTS} FROM decided WHERE action NOT NULL GROUP BY action {most}"
    causes = f"SELECT route, reason, count(*) FROM decided WHERE route != 'answer' GROUP BY 1, 2 {most}"
    return TrialSummary(
        archive.threads,
        archive.unreadable,
        dict(archive.passed_over),
        counts("action NOT NULL"),
        counts("action IS NULL"),
        {name: CallCounts(*map(int, rest)) for name, *rest in archive.db.execute(tools)},
        [Cause(*it) for it in archive.db.execute(causes)],
        _load(archive, per_day),
        notes,
    )


def _load(archive: Archive, per_day: float) -> Load:
    reviews = archive.value("SELECT count(*) FROM decided WHERE route = 'human'")
    if archive.untimed_threads:
        return Load(reviews / archive.threads * per_day, archive.threads / per_day, None, per_day)
    # An hour of logs says little of the night, so less than a day is not scaled up.
    days = (archive.value("SELECT max(time) - min(time) FROM decided") or 0) / DAY
    by_day = f"SELECT count(*) FROM decided WHERE route = 'human' GROUP BY CAST(time / {DAY} AS INTEGER)"
    return Load(reviews / max(days, 1), days, archive.value(f"{by_day} ORDER BY 1 DESC") or 0, None)


def decisions(archive: Archive, rows: str, *parameters: Any) -> Iterator[PlayedCall]:
    for row in archive.db.execute(f"SELECT * FROM decided WHERE {rows} ORDER BY rowid", parameters):
        it = PlayedCall(*row)
        yield it._replace(correct=None if it.correct is None else bool(it.correct))


def as_json(archive: Archive, summary: TrialSummary) -> Iterator[bytes]:
    """In pieces, with a line for each call, so that it is never held whole."""

    def shown(rows: str) -> Iterator[dict[str, Any]]:
        return ({name: getattr(it, name) for name in _SHOWN} for it in decisions(archive, rows))

    yield msgspec.json.format(msgspec.json.encode(summary), indent=1).removesuffix(b"\n}")
    lists = {
        "unreadable_records": map(LogProblem._asdict, archive.problems()),
        "calls": shown("action NOT NULL"),
        "answers": shown("action IS NULL"),
    }
    for name, items in lists.items():
        yield f',\n "{name}": ['.encode()
        yield from (b"," * bool(at) + b"\n  " + encode(it) for at, it in enumerate(items))
        yield b"\n ]"
    yield b"\n}\n"


def headline(it: TrialSummary) -> str:
    calls = it.tool_calls if it.tool_calls.total else it.final_answers
    kind = "tool calls" if it.tool_calls.total else "answers"
    return f"The gate would have held {calls.total - calls.released:,} of {calls.total:,} {kind}"


def findings(it: TrialSummary) -> Iterator[str]:
    """In sentences, for the terminal and the page alike."""
    kinds = {"tool calls": it.tool_calls, "answers": it.final_answers}
    for kind, of in kinds.items():
        ways = {"go to a person": of.reviewed, "go to a repair": of.repaired, "be declined": of.declined}
        rest = "".join(f", {count:,} would {way}" for way, count in ways.items() if count)
        if of.total:
            yield f"Of {of.total:,} {kind}, {of.released:,} would pass{rest}."
    yield load_in_words(it.load)
    for kind, of in kinds.items():
        if of.wrong or of.right:
            yield (
                f"Of the labelled {kind}, it catches {of.wrong_caught:,} of {of.wrong:,} wrong ones, "
                f"and holds {of.right_held:,} of {of.right:,} right ones."
            )
    if any(of.wrong or of.right for of in kinds.values()):
        yield "The gate learned each label after its conversation. A live gate gets fewer, and learns later."
    else:
        yield "With no --labels, the gate has learned nothing, and cannot say which calls were wrong."


def load_in_words(load: Load) -> str:
    count = round(load.reviews_per_day)
    reviews = f"{count:,} {'review' if count == 1 else 'reviews'}"
    if pace := load.assumed_conversations_per_day:
        assumed = f"{pace:,.10g} conversations (the logs lack times; see --per-day)"
        return f"That is {reviews} a day, if a day has {assumed}."
    if load.days < 1:
        return f"That is {reviews}, in logs that span less than a day."
    return f"That is {reviews} a day over {load.days:,.1f} days, and {load.busiest_day:,} on the busiest."


def reason_in_words(reason: str) -> str:
    return _BECAUSE.get(reason) or because(reason)


def first_problems(archive: Archive, most: int) -> Iterator[str]:
    yield from (f"{it.place}: {it.problem}" for it in islice(archive.problems(), most))
    if (rest := archive.unreadable - most) > 0:
        yield f"and {rest:,} more, which `gate trial --json` names"
