"""Makes a proposal's next version: from a result, from an edit, or from the claims that may go out."""

from typing import Any

from pydantic import ValidationError

from gate.controller.case import Case
from gate.controller.context import Context, current_version
from gate.messages import limits
from gate.messages.confidence import read_confidence
from gate.messages.decode import Refused
from gate.messages.inputs import REVISABLE, Content, Proposal
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.problems import problems_of, suggest

_SCORES = ("confidence", "logprobs", "samples", "interpretations", "evidence", "signals")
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
            raise Refused(f"claims[{at}].{field}: {error}" if at >= 0 else f"{field}: {error}") from None


def revised(ctx: Context, case: Case, sent: dict[str, Any]) -> tuple[Proposal, bytes]:
    """The current version with the revisable fields of `sent`. Changes nothing; may refuse."""
    fields = read_trusted(case.proposal)
    changes = {name: value for name, value in sent.items() if name in REVISABLE}
    old_claims = fields.get("claims", [])
    if "action" in changes:
        changes["action"] = _with_old_key(changes["action"], fields.get("action", {}))
    is_new = {name for name in ("text", "action") if name in changes and changes[name] != fields.get(name)}
    if is_new:
        for name in _SCORES:
            fields.pop(name, None)
    if "claims" in changes:
        changes["claims"] = _with_old_kinds(changes["claims"], old_claims)
    elif "text" in is_new:
        fields.pop("claims", None)
        # Rewording a report that work is done must not shed its need for proof.
        kinds = [claim["kind"] for claim in old_claims if claim.get("kind") in _KINDS_THAT_NEED_PROOF]
        if kinds:
            fields["kind"] = kinds[0]
    if "consequence" in changes and "consequence" in fields:
        changes["consequence"] = ctx.higher(fields["consequence"], changes["consequence"])
    fields.update(changes)
    form = canonical(fields)
    if len(form) > limits.MESSAGE_BYTES:
        raise Refused(f"the revised proposal has {len(form):,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
    try:
        return Proposal.model_validate(fields), form
    except ValidationError as error:
        raise Refused(f"the revised proposal is not valid: {problems_of(error, Proposal)[0]}") from None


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


def _with_old_key(action: dict[str, Any], old_action: dict[str, Any]) -> dict[str, Any]:
    """A revision that shed the key would let the agent's retry be released as well."""
    key = old_action.get("idempotency_key")
    if key is None:
        return action
    if str(action.get("idempotency_key", key)) != str(key):
        raise Refused("action.idempotency_key: a revision cannot change it; leave it out to keep it")
    return action | {"idempotency_key": key}


def _with_old_kinds(claims: list[dict[str, Any]], old_claims: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kinds = {str(it.get("id", at)): it["kind"] for at, it in enumerate(old_claims, 1) if "kind" in it}
    return [
        {"kind": kinds[name], **claim} if (name := str(claim.get("id", at))) in kinds else claim
        for at, claim in enumerate(claims, 1)
    ]
