"""A report that work is done is not released without its proof, and says what proof is missing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gate.learning.features import Signal
from gate.messages.content import Evidence
from gate.messages.inputs import Proposal
from gate.monitors.base import NOTHING, Finding, Report, Subject, excerpt
from gate.monitors.completion.assertions import AssertingText, mentions
from gate.monitors.completion.proofs import Proven, shown_by
from gate.monitors.completion.shorthand import spelt_out
from gate.monitors.completion.tables import EVERYDAY_ROWS, FAILURE_MODES, NOT_SOFTWARE, PROOFS, SOFTWARE_WORDS
from gate.monitors.sources import Cited, Sources
from gate.monitors.text.words import NEGATIONS, Phrases
from gate.policy.model import Policy
from gate.policy.monitoring import ProofRule

_RUNS = frozenset(("test_output", "command_output"))
_ANY_WORK = ""
_SOFTWARE, _NOT_SOFTWARE = Phrases(SOFTWARE_WORDS), Phrases(NOT_SOFTWARE)
_ANY_PROOF = "a test run, a command's output, a readback or the result itself, cited as evidence"


class _ProofRow(NamedTuple):
    name: str
    rule: ProofRule
    claims: Phrases
    proof_phrases: Phrases
    not_proof: Phrases


class _Proved(NamedTuple):
    rows: frozenset[str]
    failure: str | None


class Completion:
    signals = {"completion_proof": Signal(1)}

    def __init__(self, policy: Policy, sources: Sources) -> None:
        settings = policy.monitors.completion
        self._everyday_rows = () if _codes_or_acts(policy) else EVERYDAY_ROWS
        self._sources = sources
        self._pasted_output = settings.pasted_output
        self._rows = [
            _ProofRow(name, rule, Phrases(rule.claims), Phrases(rule.proof_phrases), Phrases(rule.not_proof))
            for name, rule in {**PROOFS, **settings.proofs}.items()
            if rule is not None
        ]
        self._modes = [
            (name, mode, Phrases(mode.phrases))
            for name, mode in {**FAILURE_MODES, **settings.failure_modes}.items()
            if mode is not None
        ]
        # Nearly all text is no report: one look at these settles that.
        self._cues = Phrases(
            [phrase for row in self._rows if row.rule.evident for phrase in row.rule.claims]
            + [phrase for _, mode, _ in self._modes if not mode.reports_only for phrase in mode.phrases]
        )

    def read(self, claim: Subject) -> Report:
        kind, cues, text = claim.fields.kind, self._cues, spelt_out(claim.text)
        if (
            kind not in ("completion", "code")
            and text == claim.text
            and not (cues.may_occur_in(text) and mentions(cues, claim.words))
        ):
            return NOTHING
        statement = AssertingText(text)
        rows = [row for row in self._rows if statement.asserts(row.claims)]
        evident = {row.name for row in rows if row.rule.evident}
        if evident and kind != "code" and not _speaks_of_software(claim.words):
            evident.difference_update(self._everyday_rows)
        is_report = kind == "completion" or bool(evident)
        proved = self._proved(claim)
        if kind != "completion" and not any(_rests_on_runs(row.rule) for row in rows):
            proved = proved._replace(failure=None)  # a failing test does not refute "I pushed it"
        needed = {row.name: row.rule.needs for row in rows} or {_ANY_WORK: _ANY_PROOF}
        missing = [needs for name, needs in needed.items() if name not in proved.rows]
        findings = list(self._failure_modes(claim, is_report or kind == "code", not missing))
        if not is_report:
            return Report(findings=findings)
        if proved.failure is not None:
            detail = f"its own evidence shows a failure: {excerpt(proved.failure)}"
            findings.append(Finding("completion", "failing_evidence", "code", True, detail))
        elif missing:
            detail = f"missing: {'; '.join(missing[:3])}"
            if not self._pasted_output and claim.context.once("shown", claim.whole, shown_by).proofs & _RUNS:
                detail += "; output counts in evidence, not in the text"
            findings.append(Finding("completion", "unproven_completion", "unproven", True, detail))
        share = 0.0 if proved.failure else 1 - len(missing) / len(needed)
        return Report({"completion_proof": share}, findings)

    def _failure_modes(self, claim: Subject, is_report: bool, is_proven: bool) -> Iterator[Finding]:
        for name, mode, phrases in self._modes:
            if (mode.reports_only and not is_report) or (mode.unless_proven and is_proven):
                continue
            if mode.max_words and len(claim.whole.split(maxsplit=mode.max_words)) > mode.max_words:
                continue
            for start, end in phrases.spans(claim.words):
                if not _is_denied(claim.words, start):
                    detail = f"{excerpt(' '.join(claim.words[start:end]))}: {mode.advice}"
                    yield Finding("completion", name, mode.doubt, mode.blocks, detail)
                    break

    def _proved(self, claim: Subject) -> _Proved:
        context, proposal = claim.context, claim.context.proposal
        evidence = claim.fields.evidence or proposal.evidence
        if claim.position is None and claim.fields.kind is None and proposal.claims:
            evidence = context.once("all evidence", proposal, _all_evidence)  # text often rewords a claim
        cited = context.once("proof", self._sources.weigh(evidence, context), self._in_evidence)
        parts = [context.once("pasted", text, self._in_text) for text in (claim.whole, proposal.text) if text]
        # A run that is cited as evidence outranks what the text says of earlier runs.
        failures = [cited.failure] if cited.rows else [it.failure for it in (cited, *parts)]
        return _Proved(cited.rows.union(*(it.rows for it in parts)), next(filter(None, failures), None))

    def _in_text(self, text: str) -> _Proved:
        shown = shown_by(text)
        proofs = shown.proofs if self._pasted_output else shown.proofs - _RUNS
        rows = [row.name for row in self._rows if not proofs.isdisjoint(row.rule.proof)]
        return _Proved(frozenset([*rows, _ANY_WORK] if proofs & _RUNS else rows), shown.failure)

    def _in_evidence(self, cited: list[Cited]) -> _Proved:
        rows: set[str] = set()
        crash = None
        last_runs: dict[str | None, str | None] = {}
        for item in (it.item for it in cited if it.is_live):
            shown = shown_by(item.text or "", item)
            if shown.failure or shown.proofs & _RUNS:
                last_runs[item.source] = shown.failure
            crash = crash or shown.crash
            if shown.failure or shown.crash or item.stance in ("contradicts", "neutral"):
                continue
            if item.kind in ("statement", "acknowledgement"):
                continue
            if not shown.proofs & _RUNS and shown.is_opinion:
                continue
            rows.update(row.name for row in self._rows if _proves(shown, item, row))
            if shown.proofs & _RUNS or (item.source and _has_content(shown.words)):
                rows.add(_ANY_WORK)
        return _Proved(frozenset(rows), next(filter(None, last_runs.values()), None if rows else crash))


def _rests_on_runs(rule: ProofRule) -> bool:
    return bool(rule.proof_kinds) or not _RUNS.isdisjoint(rule.proof)


def _codes_or_acts(policy: Policy) -> bool:
    tables = [policy.repairs, *(it.repairs for it in policy.families.values())]
    return bool(
        policy.actions
        or policy.grants
        or "completion" in policy.monitors.model_fields_set
        or any(doubt in table for table in tables for doubt in ("code", "unproven", "effect"))
        or any(re.search(r"cod(?:e|ing)", name.lower()) for name in (*policy.families, *policy.agents))
    )


def _speaks_of_software(words: list[str]) -> bool:
    return len(_SOFTWARE.spans(words)) > len(_NOT_SOFTWARE.spans(words))


def _has_content(words: list[str]) -> bool:
    return not {"done", "ok", "complete", "completed", "finished", "it", "works", "."}.issuperset(words)


def _proves(shown: Proven, item: Evidence, row: _ProofRow) -> bool:
    if row.not_proof.first(shown.words):
        return False
    return (
        not shown.proofs.isdisjoint(row.rule.proof)
        or (item.kind in row.rule.proof_kinds and _has_content(shown.words))
        or row.proof_phrases.first(shown.words) is not None
    )


def _all_evidence(proposal: Proposal) -> list[Evidence]:
    return [item for part in (*(proposal.claims or ()), proposal) for item in part.evidence or ()]


def _is_denied(words: Sequence[str], start: int) -> bool:
    before = [word for word in words[max(0, start - 3) : start] if word not in ("all", "the", "of")]
    return bool(before) and before[-1] in NEGATIONS
