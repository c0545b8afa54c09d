"""Tells what happened to one proposal, from its receipts."""

from collections.abc import Iterator, Mapping
from typing import Any

from gate.evaluation.losses import differences
from gate.evaluation.reasons import because
from gate.evaluation.receipts import LoggedOutcome
from gate.evaluation.wording import duration, moment
from gate.messages.ids import DecisionId
from gate.messages.inputs import superseded
from gate.messages.jsontext import encode
from gate.messages.receipts import ClaimEntry, DecisionReceipt, EffectReceipt, FindingEntry, ReviewReceipt

Chapter = DecisionReceipt | ReviewReceipt | EffectReceipt | LoggedOutcome

_DONE = {
    "release": "Released",
    "partial": "Released in part",
    "review": "Sent to a person for review",
    "approve": "Sent to people for approval",
    "resolve": "Sent to a person to resolve",
    "deny": "Denied",
    "reject": "Declined",
    "expire": "Declined",
    "abstain": "Declined",
    "clarify": "Sent back with a question",
}
_LEARNED = {
    "learned": "The gate learned from it.",
    "corrected": "The gate corrected what it had learned.",
    "complaint": "Complaints are a biased sample, so the gate only counted it.",
    "judged": "A judge's verdict counts only as far as audits have shown that judge to be right.",
    "not_sampled": "This case was no fair sample, so the gate did not learn from it.",
    "repeated": "It changed nothing: the first word on each point stands, unless it is superseded.",
}


def tell(chapters: list[Chapter], contents: Mapping[str, Mapping[str, Any]] | None = None) -> Iterator[str]:
    """The lines of the story. The receipts are one proposal's, in any order. `contents` are by digest."""
    end = max(it.time or 0.0 for it in chapters)
    chapters = sorted(chapters, key=lambda it: end if it.time is None else it.time)
    decisions = sorted((it for it in chapters if isinstance(it, DecisionReceipt)), key=lambda it: it.step)
    start = chapters[0].time or end
    yield f"Proposal {chapters[0].proposal_id} of {chapters[0].agent}, at {moment(start)}"
    if decisions:
        first = decisions[0]
        facts = {"model": first.model, "family": first.family, "level": first.level, "action": first.action}
        yield ", ".join(f"{name} {value}" for name, value in facts.items() if value)
        yield f"policy revision {first.policy.revision} ({first.policy.digest[:19]})"
    if not decisions or decisions[0].step > 1:
        yield "Its first decision is not among these receipts."
    untold = dict(contents or {})
    for chapter in chapters:
        heading, *details = _lines(chapter)
        if isinstance(chapter, DecisionReceipt) and chapter.digest in untold:
            details = [*_content(untold.pop(chapter.digest)), *details]
        yield ""
        yield f"{'later' if chapter.time is None else '+' + duration(chapter.time - start):>10}  {heading}"
        yield from (f"{'':12}{line}" for line in details)
    yield ""
    yield from conclusion(chapters)


def conclusion(chapters: list[Chapter]) -> list[str]:
    """How it ended, and what is known of what was released."""
    decisions = sorted((it for it in chapters if isinstance(it, DecisionReceipt)), key=lambda it: it.step)
    ending = next((it for it in decisions if it.route in ("answer", "declined") or it.shadow), None)
    if ending is None:
        return [f"It has not ended: it waits on {decisions[-1].route}."] if decisions else []
    if ending.shadow or ending.route == "declined":
        return [
            "Nothing was released"
            + (": the gate was in shadow mode." if ending.shadow else f", because {because(ending.reason)}.")
        ]
    seen = (
        f"with the approval of {' and '.join(ending.approved_by)}"
        if ending.approved_by
        else "and no person saw it"
    )
    said = [f"{'A revised version' if is_revised(chapters) else 'The draft'} was released, {seen}."]
    effects = [it for it in chapters if isinstance(it, EffectReceipt)]
    if ending.action:
        said.append(f"Its effect is {effects[-1].status if effects else 'not reported'}.")
    return [
        *said,
        _verdict_on_release([it for it in chapters if isinstance(it, LoggedOutcome)], is_revised(chapters)),
    ]


def is_revised(chapters: list[Chapter]) -> bool:
    """A decision's id holds the end of its draft's digest. A change of wording alone does not count."""
    last = max(
        (it for it in chapters if isinstance(it, DecisionReceipt)), key=lambda it: it.step, default=None
    )
    if last is None:
        return False
    digest = (last.wording and last.wording.edited_from) or last.digest
    return not DecisionId.split(last.decision_id).is_of(digest)


def _verdict_on_release(outcomes: list[LoggedOutcome], is_revision: bool) -> str:
    replaced = superseded((str(it.id), it.supersedes) for it in outcomes)
    said = []
    for sources in (("audit", "review"), ("complaint",)):
        for it in (it for it in outcomes if it.source in sources and str(it.id) not in replaced):
            is_draft_meant = it.final_correct is None and (not is_revision or it.source == "complaint")
            if (verdict := it.correct if is_draft_meant else it.final_correct) is not None:
                said.append(f"{'right' if verdict else 'wrong'}, says {_reporter(it)}")
                break
    return f"What was released was {'; '.join(said)}." if said else "No person has judged what was released."


def _reporter(outcome: LoggedOutcome) -> str:
    article = "an" if outcome.source == "audit" else "a"
    return f"{article} {outcome.source}" + (f" by {outcome.reporter}" if outcome.reporter else "")


def _content(proposal: Mapping[str, Any]) -> Iterator[str]:
    if "text" in proposal:
        yield f"it says: {proposal['text']}"
    yield from (f"it claims: {it['text']}" for it in proposal.get("claims", ()) if "text" in it)
    if "action" in proposal:
        yield f"its action: {encode(proposal['action']).decode()}"


def _lines(chapter: Chapter) -> Iterator[str]:
    if isinstance(chapter, DecisionReceipt):
        yield from _decision(chapter)
    elif isinstance(chapter, ReviewReceipt):
        verb = {"approve": "approved", "reject": "rejected", "edit": "edited"}[chapter.verdict]
        count = f" ({chapter.approvals} of {chapter.approvals_needed} needed)" if chapter.approvals else ""
        yield f"The reviewer {chapter.reviewer} {verb} it{count}."
    elif isinstance(chapter, EffectReceipt):
        yield f"The {chapter.reported_by} reported the action's effect as {chapter.status}."
    else:
        labels = {"the draft": chapter.correct, "the last version": chapter.final_correct}
        if len(chapter.claims or ()) > 1 or chapter.correct is None:
            labels |= {f"claim {name}": it for name, it in (chapter.claims or {}).items()}
        said = [f"{what} was {'right' if it else 'wrong'}" for what, it in labels.items() if it is not None]
        said += [f"a score of {chapter.score:g}"] if chapter.score is not None else []
        reporter = f", by {chapter.reporter}" if chapter.reporter else ""
        yield f"Outcome {chapter.id} ({chapter.source}{reporter}): {', '.join(said)}."
        if chapter.supersedes is not None:
            yield f"It replaces outcome {chapter.supersedes}, and any earlier correction of that."
        if chapter.status in _LEARNED:
            yield _LEARNED[chapter.status]


def _decision(decision: DecisionReceipt) -> Iterator[str]:
    done = _DONE.get(decision.operation, f"Sent to {decision.route} ({decision.operation})")
    shadow = "In shadow mode, so not carried out: " if decision.shadow else ""
    yield f"{shadow}{done}, because {because(decision.reason)}."
    if (ruling := decision.authority) and ruling.reason != "no_action":
        rules = f", by {', '.join(ruling.rules)}" if ruling.rules else ""
        yield f"authority: {ruling.verdict} ({ruling.reason}){rules}"
        if ruling.unmet:
            yield f"why no grant applied: {ruling.unmet}"
    if decision.verified is not None:
        yield f"the checker {'passed' if decision.verified else 'did not pass'} this version"
    for name, fact in decision.facts.items():
        yield f"the fact {name} was {'unknown' if fact is None else encode(fact).decode()}"
    if decision.is_weighed:
        for claim in decision.claims:
            yield from _claim(claim)
        yield from map(_finding, decision.findings)
        yield from (f"the monitor {name} failed" for name in decision.failed_monitors)
        if decision.operation == "partial":
            yield f"left out: {', '.join(decision.terms['answer'].claims)}"
        yield "expected loss of each route:"
        for route, loss in sorted(decision.losses.items(), key=lambda it: it[1]):
            barred = f"barred: {decision.barred[route]}" if route in decision.barred else ""
            yield f"  {route:9}{loss:10,.3f}  {'<- taken' if route == decision.route else barred}".rstrip()
    if wording := decision.wording:
        yield f"in words: {wording.phrase} ({wording.band[0]:.0%} to {wording.band[1]:.0%})"
        if wording.edited_from:
            yield f"reworded to sound that sure, from the version {wording.edited_from[:19]}"
    if decision.step == 1 and decision.audited:
        yield f"drawn for an audit, with probability {decision.audit_probability:.3g}"
    yield f"decision {decision.decision_id}"
    yield from (f"THIS RECEIPT DOES NOT ADD UP: {problem}" for problem in differences(decision))


def _claim(claim: ClaimEntry) -> Iterator[str]:
    before = ""
    if claim.p_before is not None:
        effect = (
            "changed it"
            if claim.changed
            else "left it as it was"
            if claim.changed is False
            else "gave no text"
        )
        before = f" (was {claim.p_before:.1%}; the repair {effect})"
    chance = f"{claim.p:.1%} likely to be right{before}"
    yield f"claim {claim.id}: {chance}, stake {claim.stake:g}, doubt {claim.doubt}"
    if claim.signals:
        yield "  " + ", ".join(f"{name} {value:.3g}" for name, value in claim.signals.items())
    yield from (f"  {_finding(it)}" for it in claim.findings)


def _finding(finding: FindingEntry) -> str:
    return f"{finding.monitor} found {finding.code}{', which blocks the answer' if finding.blocks else ''}"
