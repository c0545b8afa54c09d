"""Turns a proposal into the claims that are scored. No text and no top-level field goes unscored."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from gate.messages import limits
from gate.messages.confidence import Scale, read_confidence
from gate.messages.content import Claim, ClaimFields
from gate.monitors.base import Subject, Surroundings
from gate.monitors.text.sentences import says_something
from gate.monitors.text.sentences import sentences as sentences

_MATERIAL = ("kind", "logprobs", "samples", "interpretations", "evidence", "signals")
_MOST_SEARCHES = 4 * limits.CLAIMS  # beyond this, repeats of a claim stay uncovered
_SPACES = re.compile(r"\s+")


def split(context: Surroundings, scale: Scale) -> list[Subject]:
    proposal = context.proposal
    text = proposal.text or ""
    if not proposal.claims:
        if context.family.split_sentences and len(parts := sentences(text)) > 1:
            return [Subject(str(at), part, proposal, context, whole=text) for at, part in enumerate(parts, 1)]
        name = "text" if proposal.action is None or says_something(text) else "action"
        return [Subject(name, text, proposal, context)]

    overall = {"confidence": proposal.confidence}
    claims = [
        it.model_copy(update=overall) if it.confidence is None and proposal.confidence is not None else it
        for it in proposal.claims
    ]
    ids = [str(at if claim.id is None else claim.id) for at, claim in enumerate(claims, 1)]
    last: tuple[str, str, ClaimFields] | None = None
    if rest := uncovered(text, [claim.text for claim in claims if claim.text]):
        last = "text", rest, proposal
    elif proposal.action is not None:
        last = "action", "", proposal
    else:
        claims = _with_overall_confidence(claims, proposal, scale)
        given = {name: value for name in _MATERIAL if (value := getattr(proposal, name)) is not None}
        if proposal.kind and all(claim.kind in (None, proposal.kind) for claim in claims):
            kind = {"kind": given.pop("kind")}  # each report then stands or falls by its own proof
            claims = [claim.model_copy(update=kind) for claim in claims]
        if given and len(claims) == 1 and all(getattr(claims[0], name) is None for name in given):
            claims = [claims[0].model_copy(update=given)]
        elif given:
            # They speak of the whole answer, so it is scored as one more claim.
            stated = [claim.confidence for claim in claims if claim.confidence is not None]
            least = min(stated, key=lambda it: read_confidence(it, scale), default=None)
            whole = text or "\n".join(claim.text or "" for claim in claims)
            last = "text", whole, ClaimFields.model_construct(confidence=least, **given)
    subjects = [Subject(ids[at], claim.text or "", claim, context, at) for at, claim in enumerate(claims)]
    if last is not None:
        name, text, fields = last
        subjects.append(Subject(_unused(name, ids), text, fields, context))
    return subjects


def _unused(name: str, ids: list[str]) -> str:
    taken, unique, count = set(ids), name, 1
    while unique in taken:
        count += 1
        unique = f"{name}-{count}"
    return unique


def _with_overall_confidence(claims: list[Claim], top: ClaimFields, scale: Scale) -> list[Claim]:
    """The weakest claim is no surer than the whole."""
    if top.confidence is None:
        return claims
    stated = [read_confidence(it.confidence, scale) for it in claims if it.confidence is not None]
    if (least := min(stated)) > read_confidence(top.confidence, scale):
        at = stated.index(least)
        claims[at] = claims[at].model_copy(update={"confidence": top.confidence})
    return claims


def _fold(text: str) -> str:
    lower = text.lower()
    return (lower if len(lower) == len(text) else text).replace("\u2019", "'")


def _stands_alone(text: str, start: int, end: int) -> bool:
    """ "safe" does not cover "unsafe", nor "5" "-5", "2.5" or "5%"."""
    before, first, last, after = text[start - 1 : start], text[start], text[end - 1], text[end : end + 1]
    if any(a.isalnum() and b.isalnum() and max(a, b) < "\u2e80" for a, b in ((before, first), (last, after))):
        return False  # scripts from U+2E80 on put no spaces between words
    if first.isdigit() and before in ("-", ".", ","):
        return False
    return not (last.isdigit() and (after == "%" or (after in ".," and text[end + 1 : end + 2].isdigit())))


def uncovered(text: str, claims: Sequence[str]) -> str:
    """What is left of `text` without the claims that it quotes, in any case and spacing."""
    if not text or not claims:
        return text.strip() if says_something(text) else ""
    if text == " ".join(claims):
        return ""
    flat = _fold(_SPACES.sub(" ", text))
    spans: list[tuple[int, int]] = []
    searches = 0
    for needle in dict.fromkeys(_fold(" ".join(claim.split())).rstrip(".!?,;: ") for claim in claims):
        start = flat.find(needle) if needle else -1
        while start >= 0 and searches < _MOST_SEARCHES:
            searches += 1
            end = start + len(needle)
            if _stands_alone(flat, start, end):
                spans.append((start, end))
            start = flat.find(needle, end)
    if not spans:
        return text.strip() if says_something(text) else ""

    # Positions in `flat` fall behind those in `text` at each run of white space.
    marks, shifts = [0], [0]
    if len(flat) < len(text):
        for run in _SPACES.finditer(text):
            if len(run[0]) > 1:
                shifts.append(shifts[-1] + len(run[0]) - 1)
                marks.append(run.end() - shifts[-1])
    pieces, at = [], 0
    for start, end in [*sorted(spans), (len(flat), len(flat))]:
        if start > at:
            first, last = (it + shifts[bisect_right(marks, it) - 1] for it in (at, start))
            pieces.append(text[first:last])
        at = max(at, end)
    return " ".join(piece.lstrip(".!?,;:").strip() for piece in pieces if says_something(piece))
