"""Puts the whole evaluation together. `--json` prints this structure, and the report shows it."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from gate.evaluation import promises
from gate.evaluation.accuracy import accuracies
from gate.evaluation.cases import UNKNOWN, Cases
from gate.evaluation.contributions import Blocker, SignalWorth, blockers, signal_worths
from gate.evaluation.counterfactuals import route_losses
from gate.evaluation.ledger import MOST_SIGNALS
from gate.evaluation.operations import Fraction, Operations, operations
from gate.evaluation.questions import Answers, Rows, answer
from gate.evaluation.rivals import Thresholds
from gate.evaluation.sampling import Sample, draft_sample
from gate.evaluation.timeline import Timeline, timeline
from gate.evaluation.verdict import ReleaseVerdict, judge


class Basis(Struct):
    source: Literal["receipts", "table"]
    receipts: int
    agents: list[str]
    policies: list[str]
    audits_answered: Fraction
    biased_labels: int
    """Left out, as are the complaints."""
    complaints: int
    thresholds: dict[str, float]
    notes: list[str]


class Evaluation(Struct):
    verdict: ReleaseVerdict
    evidence: Basis
    overall: Answers
    families: dict[str, Answers]
    signals: list[SignalWorth]
    blockers: list[Blocker]
    operations: Operations
    timeline: Timeline
    format: int = 1


def evaluate(cases: Cases, thresholds: Thresholds | None = None) -> Evaluation:
    thresholds = thresholds or Thresholds()
    drafts = draft_sample(cases)
    weight, work = drafts.weight, operations(cases)
    names, family = cases.families()
    members = np.split(np.argsort(family, kind="stable"), np.cumsum(np.bincount(family))[:-1])
    parts: list[Rows] = [slice(None), *members]
    overall, *by_family = answer(cases, weight, route_losses(cases, drafts), thresholds, parts)
    if not cases.is_table:
        shared = accuracies(cases, family)
        for answers, accuracy in zip((overall, *by_family), shared, strict=True):
            answers.accuracy = accuracy or answers.accuracy
    families = dict(sorted(zip(names, by_family, strict=True), key=lambda it: -it[1].cases))
    evidence = _evidence(cases, drafts, thresholds)
    return Evaluation(
        verdict=judge(overall, families, work, evidence.audits_answered, promises.reasons(cases)),
        evidence=evidence,
        overall=overall,
        families=families,
        signals=signal_worths(cases, weight),
        blockers=blockers(cases, weight),
        operations=work,
        timeline=timeline(cases, weight),
    )


def _evidence(cases: Cases, drafts: Sample, thresholds: Thresholds) -> Basis:
    is_labelled = cases["correct"] != UNKNOWN
    is_asked = cases["audited"] & (cases["ending"] != UNKNOWN)
    return Basis(
        source="table" if cases.is_table else "receipts",
        receipts=cases.tally["receipts"],
        agents=sorted({it.agent for it in cases.contexts}),
        policies=cases.policies,
        audits_answered=Fraction(int((is_asked & is_labelled).sum()), int(is_asked.sum())),
        biased_labels=int((is_labelled & ~drafts.is_seen).sum()),
        complaints=cases.tally["complaints"],
        thresholds=thresholds._asdict(),
        notes=[*cases.notes, *_notes(cases, drafts)],
    )


def _notes(cases: Cases, drafts: Sample) -> Iterator[str]:
    counted = {
        "Proposals that had no stake or were declined before they were scored, and so left out": cases.tally[
            "unscored"
        ],
        "Receipts of proposals whose first decision is missing": cases.tally["without_start"],
        "Proposals that no fair label stands for, left out of the first three questions": (
            drafts.chance <= 0
        ).sum(),
        "Proposals routed by a rule, which every rival follows": cases["forced"].sum(),
        "Proposals decided in shadow mode, where no repair is ever seen": cases["shadow"].sum(),
    }
    yield from (f"{what}: {count:,}." for what, count in counted.items() if count)
    if len(cases.policies) > 1:
        yield f"The receipts span {len(cases.policies)} policies, which are judged together."
    if cases.tally["signals_left_out"]:
        yield f"Only the first {MOST_SIGNALS} signals are examined."
