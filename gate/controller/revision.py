"""Makes a proposal's next version: from a result, from an edit, or from the claims that may go out."""

from typing import Any

from pydantic import ValidationError

from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.messages import limits
from gate.messages.confidence import read_confidence
from gate.messages.decode import Refusal
from gate.messages.inputs import REVISABLE, Content, Proposal
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.problems import problems_of, suggest
from gate.monitors.splitting import uncovered
from gate.monitors.text.meaning import normalise

Fields = dict[str, Any]

_SCORES = ("confidence", "logprobs", "samples", "interpretations", "evidence", "signals")
_TRAILING = ". \r\n"
_KINDS_THAT_NEED_PROOF = ("completion", "effect")


def check_against_policy(ctx: Context, agent: str, content: Content) -> None:
    """Refuse a confidence that is off the agent's scale, and a level that the policy lacks."""
    entry, levels = ctx.policy.agents.get(agent), ctx.policy.consequences
    if entry is None:
        return  # it is declined, whatever it says
    for at, claim in enumerate((content, *(content.claims or ())), -1):
        try:
            field = "confidence"
            if claim.confidence is not None:
                read_confidence(claim.confidence, entry.confidence_scale)
            field = "consequence"
            if (level := claim.consequence) is not None and level not in levels:
                raise ValueError(f"{level!r} is not one of {', '.join(levels)}{suggest(level, levels)}")
        except ValueError as error:
            raise Refusal(f"claims[{at}].{field}: {error}" if at >= 0 else f"{field}: {error}") from None


def revised(ctx: Context, case: Case, sent: Fields) -> tuple[Proposal, bytes]:
    """The current version with the revisable fields of `sent`. Changes nothing; may refuse."""
    fields = read_trusted(case.proposal)
    changes = {name: value for name, value in sent.items() if name in REVISABLE}
    old_claims = fields.get("claims", [])
    if (
        "status" in sent
        and "claims" in changes
        and changes.get("text", fields.get("text")) == fields.get("text")
    ):
        text = _following_claims(fields.get("text", ""), old_claims, changes["claims"])
        changes |= {"text": text} if text != fields.get("text", "") else {}
    if "action" in changes:
        changes["action"] = _with_old_key(changes["action"], fields.get("action", {}))
    is_new = {name for name in ("text", "action") if name in changes and changes[name] != fields.get(name)}
    if "text" in is_new and changes["text"].rstrip(_TRAILING) == fields.get("text", "").rstrip(_TRAILING):
        is_new.remove("text")  # a dropped full stop must not void the evidence against it
    if is_new:
        for name in _SCORES:
            fields.pop(name, None)
    if "claims" in changes:
        changes["claims"] = _with_old_kinds(changes["claims"], old_claims)
        _make_way(ctx, fields, changes, old_claims)
    elif "text" in is_new:
        fields.pop("claims", None)
        _inherit(ctx, fields, old_claims)
    if "text" not in is_new and fields.get("kind") in _KINDS_THAT_NEED_PROOF:
        changes.pop("kind", None)
    if "consequence" in changes and "consequence" in fields:
        changes["consequence"] = ctx.higher(fields["consequence"], changes["consequence"])
    fields.update(changes)
    form = canonical(fields)
    if len(form) > limits.MESSAGE_BYTES:
        raise Refusal(f"the revised proposal has {len(form):,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
    try:
        conversation = {"conversation": read_trusted(case.conversation)} if case.conversation else {}
        return Proposal.model_validate(fields | conversation), form
    except ValidationError as error:
        raise Refusal(f"the revised proposal is not valid: {problems_of(error, Proposal)[0]}") from None


def check_edit(before: Proposal, after: Proposal) -> None:
    """The text is what goes out, so an edit must leave the text and the claims saying the same."""
    if not (after.text and before.claims and after.claims is not None):
        return
    old, new = _wordings(before), _wordings(after)
    added = [text for text in new.values() if text not in old.values()]
    rest = uncovered(after.text, list(new.values()))
    for name, text in old.items():
        if text in new.values():
            if _quotes(before.text, text) and not _quotes(after.text, text):
                raise Refusal(
                    f"the text no longer says what claim {name!r} does; change or remove the claim too"
                )
        elif _quotes(rest, text) or (
            after.text == before.text
            and rest
            and not (added and all(_quotes(after.text, it) for it in added))
        ):
            raise Refusal(
                f"claim {name!r} has changed, but the text still says the same; change the text too"
            )


def _wordings(proposal: Proposal) -> dict[str, str]:
    claims = enumerate(proposal.claims or (), 1)
    return {str(at if it.id is None else it.id): it.text for at, it in claims if it.text}


def _quotes(text: str | None, claim: str) -> bool:
    return uncovered(text or "", [claim]) != uncovered(text or "", [])


def _following_claims(text: str, old_claims: list[Fields], claims: list[Fields]) -> str:
    """The text with each claim that a worker has corrected in its new words."""
    old = {str(it.get("id", at)): it.get("text", "").rstrip(_TRAILING) for at, it in enumerate(old_claims, 1)}
    new = {str(it.get("id", at)): it.get("text", "").rstrip(_TRAILING) for at, it in enumerate(claims, 1)}
    for name, words in new.items():
        was = old.get(name)
        is_replaced = bool(words) and was not in new.values()
        if was and is_replaced and text.count(was) == 1 and _quotes(text, was) and not _quotes(text, words):
            text = text.replace(was, words)
    return text


def without_gaps(ctx: Context, case: Case, proposal: Proposal, gaps: list[str]) -> bytes:
    """The version that a partial answer releases. Nothing of a claim that is left out remains in it."""
    fields, left_out = read_trusted(case.proposal), set(gaps)
    readings = [
        it for it in ctx.panel.read(proposal, ctx.now, is_draft=False).readings if it.id not in left_out
    ]
    listed = fields.get("claims")
    fields["claims"] = [
        {**(listed[it.position] if it.position is not None else {"text": it.text}), "id": it.id}
        for it in readings
    ]
    if "text" in fields:
        fields["text"] = " ".join(it.text for it in readings)
    for name in _SCORES:
        fields.pop(name, None)
    return canonical(fields)


def replace_version(ctx: Context, case: Case, form: bytes) -> None:
    if form == case.proposal:
        return
    ctx.authority.free(current_version(case))
    if case.draft is None and case.trace and case.trace.audited:
        case.draft = case.proposal
    case.proposal, case.digest, case.approvals = form, digest_of(form), {}


def _with_old_key(action: Fields, old_action: Fields) -> Fields:
    """A revision that shed the key would let the agent's retry be released as well."""
    key = old_action.get("idempotency_key")
    if key is None:
        return action
    if str(action.get("idempotency_key", key)) != str(key):
        raise Refusal("action.idempotency_key: a revision cannot change it; leave it out to keep it")
    return action | {"idempotency_key": key}


def _with_old_kinds(claims: list[Fields], old_claims: list[Fields]) -> list[Fields]:
    """A claim is known by its wording, or else by its id. A report in the same words is still a report."""
    by_id = {str(it.get("id", at)): it for at, it in enumerate(old_claims, 1)}
    by_wording = {normalise(it["text"]): it for it in old_claims if it.get("text")}
    kept = []
    for at, claim in enumerate(claims, 1):
        same = by_wording.get(normalise(claim["text"])) if claim.get("text") else None
        kind = (same or by_id.get(str(claim.get("id", at)), {})).get("kind")
        is_binding = "kind" not in claim or (same is not None and kind in _KINDS_THAT_NEED_PROOF)
        kept.append(claim | {"kind": kind} if kind and is_binding else claim)
    return kept


def _make_way(ctx: Context, fields: Fields, changes: Fields, old_claims: list[Fields]) -> None:
    """Fit the top-level fields to a new list of claims."""
    claims, text = changes["claims"], changes.get("text", fields.get("text")) or ""
    if rest := uncovered(text, [it["text"] for it in claims if it.get("text")]):
        words = f" {normalise(rest)} "
        _inherit(ctx, fields, [it for it in old_claims if f" {normalise(it.get('text', ''))} " in words])
    elif claims and "action" not in fields:
        # Else the draft's failed run or obsolete source would go on blocking what has replaced it.
        for name in _SCORES:
            if all(name in claim for claim in claims):
                fields.pop(name, None)


def _inherit(ctx: Context, fields: Fields, claims: list[Fields]) -> None:
    """Claims that live on only in the text must not shed their stakes or their need for proof."""
    if kinds := [it["kind"] for it in claims if it.get("kind") in _KINDS_THAT_NEED_PROOF]:
        fields["kind"] = kinds[0]
    if levels := [it["consequence"] for it in (fields, *claims) if "consequence" in it]:
        fields["consequence"] = ctx.level(max(levels, key=ctx.stake))
