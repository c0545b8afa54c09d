"""Puts a decision's probability into words, and an automatic answer's text into line with them.

Only what the gate releases on its own is edited, and only as it leaves. Workers, reviewers and auditors see
the agent's words: an approval releases what was shown, and no wording tells an auditor the score.
"""

from math import prod
from typing import Any

from gate.controller.case import Case, Scored
from gate.controller.context import Context
from gate.controller.pricing import Choice
from gate.learning.features import logit, sigmoid
from gate.messages import limits
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.monitors.splitting import sentences, uncovered
from gate.policy.audiences import Term, term_for
from gate.wording.editor import Stretch, apply, edits_for

# In advice, code and reports of work, "probably" and "definitely" are part of what is said.
_EDITABLE_KINDS = ("fact", "calculation")
_MARGIN_SDS = 2


def put_into_words(ctx: Context, case: Case, choice: Choice) -> None:
    """A rule or a finding that overrode the probability, such as a withdrawal, leaves it without a phrase."""
    family = ctx.policy.family_of(case.family)[1]
    if family.audience is None or choice.path == "rule" or choice.options["answer"].barred:
        return
    gaps = choice.claims if choice.operation == "partial" else ()
    claims = [it for it in case.claims if it.id not in gaps]
    if any(found.blocks for claim in claims for found in claim.findings):
        return
    audience = ctx.policy.audience(family.audience)
    term = term_for(audience, prod(it.look.p for it in claims))
    choice.wording = {"phrase": term.phrase, "band": term.band}
    if family.reword and choice.route == "answer" and (form := _reworded(ctx, case, claims, audience)):
        choice.wording["edited_from"] = case.digest
        choice.reworded, case.digest = form, digest_of(form)


def _reworded(ctx: Context, case: Case, claims: list[Scored], audience: list[Term]) -> bytes | None:
    fields = read_trusted(case.proposal)
    if "action" in fields or fields.get("kind", "fact") not in _EDITABLE_KINDS:
        return None
    if fields.get("claims"):
        _reword_listed(fields, claims, audience)
    else:
        text = fields["text"]
        parts = sentences(text) if len(claims) > 1 else [text]
        if len(parts) != len(claims):  # it was scored under another policy
            return None
        spans, end = [], 0
        for part, claim in zip(parts, claims, strict=True):
            start = text.index(part, end)
            end = start + len(part)
            if claim.kind in _EDITABLE_KINDS:
                spans.append(Stretch(start, end, *_terms(audience, [claim])))
        fields["text"] = apply(text, edits_for(text, spans))
    form = canonical(fields)
    is_usable = form != case.proposal and len(form) <= limits.MESSAGE_BYTES
    return form if is_usable and _passes_monitors(ctx, fields) else None


def _passes_monitors(ctx: Context, fields: dict[str, Any]) -> bool:
    """Without its hedge, a sentence may be a report that needs proof."""
    found = ctx.panel.read(Proposal.model_validate(fields), ctx.now, is_draft=False)
    findings = [*found.findings, *(it for reading in found.readings for it in reading.findings)]
    return not found.failed and not any(it.blocks for it in findings)


def _reword_listed(fields: dict[str, Any], claims: list[Scored], audience: list[Term]) -> None:
    """A claim and the text change together or not at all, so the text must quote it exactly, and once."""
    text, scored = fields.get("text"), {it.id: it for it in claims}
    found = [(it, scored.pop(str(it.get("id", at)), None)) for at, it in enumerate(fields["claims"], 1)]
    listed = [(it, claim) for it, claim in found if claim and it.get("text")]
    # What is left over is either uncovered text, or a score for the whole, which bounds every claim.
    overall = [] if uncovered(text or "", [it["text"] for it, _ in listed]) else list(scored.values())
    spans, placed, kept = [], [], []
    for it, claim in listed:
        own, terms = it["text"], _terms(audience, [claim, *overall])
        quoted = own.rstrip(". ")
        if claim.kind not in _EDITABLE_KINDS:
            kept.append(own)
        elif text is None:
            it["text"] = apply(own, edits_for(own, [Stretch(0, len(own), *terms)]))
        elif quoted and text.count(quoted) == 1:
            start = text.index(quoted)
            spans.append(Stretch(start, start + len(quoted), *terms))
            placed.append((it, start, len(quoted)))
        else:
            kept.append(own)
    if text and (edits := edits_for(text, spans)):
        edited = apply(text, edits)
        if any(_times_quoted(own, text) != _times_quoted(own, edited) for own in kept):
            return  # the words also belong to a claim that stays as it is
        fields["text"] = edited
        for it, start, length in placed:
            it["text"] = apply(it["text"][:length], edits, start) + it["text"][length:]


def _times_quoted(claim: str, text: str) -> int:
    return text.lower().count(claim.lower().rstrip(". ") or ".")


def _terms(audience: list[Term], claims: list[Scored]) -> tuple[Term, Term]:
    """The margin keeps a gate that has seen few outcomes from taking away an agent's hedge."""
    least = min(sigmoid(logit(it.look.p) - _MARGIN_SDS * it.look.sd) for it in claims)
    return term_for(audience, min(it.look.p for it in claims)), term_for(audience, least)
