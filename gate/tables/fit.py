"""Checks history against a policy before any of it is sent, since what is learned cannot be taken back."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from gate.messages.confidence import UNIT_SCALE, read_confidence
from gate.messages.problems import suggest
from gate.policy.model import DEFAULT_FAMILY, Policy
from gate.tables.history import PastCase, raise_problems
from gate.tables.rows import plain


def fit_to(policy: Policy | None, cases: list[PastCase]) -> list[str]:
    """Spell signals as the policy does, and raise TableError for rows that it refuses. Returns warnings."""
    problems = []
    warnings: dict[str, None] = {}
    for case in cases:
        try:
            if policy is not None:
                warnings |= dict.fromkeys(_fit(policy, case))
            for part in _parts(case.example):
                if part.get("confidence") is not None:
                    _confidence(part["confidence"], policy, case.agent)
        except ValueError as error:
            problems.append(f"row {case.row}: {error}")
    raise_problems(problems)
    return list(warnings)


def summaries(
    policy: Policy | None, cases: list[PastCase]
) -> Iterator[tuple[tuple[str, str, str], int, float | None, int, float | None]]:
    """By agent, model and family: the cases, the share right, those with a confidence, and its mean."""
    groups = defaultdict(list)
    for _, _, agent, example in cases:
        groups[agent or "", example.get("model", "-"), example.get("family", "-")].append(example)
    for names, examples in sorted(groups.items()):
        labels = [it["correct"] for it in examples if "correct" in it]
        stated = [it["draft"]["confidence"] for it in examples if it["draft"].get("confidence") is not None]
        read = [_confidence(it, policy, names[0]) for it in stated]
        right, mean = (fmean(it) if it else None for it in (labels, read))
        yield names, len(examples), right, len(read), mean


def _confidence(stated: Any, policy: Policy | None, agent: str | None) -> float:
    entry = policy.agents.get(agent or "") if policy else None
    scale = entry.confidence_scale if entry else UNIT_SCALE
    try:
        return read_confidence(stated if isinstance(stated, str) else float(stated), scale)
    except ValueError as error:
        raise ValueError(f"confidence: {error}{'' if policy else ', and pass --policy'}") from None


def _fit(policy: Policy, case: PastCase) -> Iterator[str]:
    if case.agent is None:
        return
    if (agent := policy.agents.get(case.agent)) is None:
        raise ValueError(f"the policy has no agent {case.agent[:60]!r}{suggest(case.agent, policy.agents)}")
    for field, allowed in (("family", agent.families), ("model", agent.models)):
        if allowed is not None and (name := case.example.get(field)) is not None and name not in allowed:
            raise ValueError(f"{case.agent} may not name the {field} {name!r}{suggest(name, allowed)}")
    family = case.example.get("family", DEFAULT_FAMILY)
    if family not in policy.families and family != DEFAULT_FAMILY:
        if listed := [name for name in policy.families if plain(name) == plain(family)]:
            raise ValueError(f"the policy spells the family {family!r} as {listed[0]!r}")
        yield f"the policy has no family {family!r}, so it counts as {DEFAULT_FAMILY!r}"
    declared = policy.monitors.signals
    for part in _parts(case.example):
        for name in [name for name in part.get("signals") or {} if name not in declared]:
            spelt = [it for it in declared if plain(it) == plain(name) and it not in part["signals"]]
            if len(spelt) == 1:
                part["signals"][spelt[0]] = part["signals"].pop(name)
            else:
                yield f"the signal {name!r} is not in the policy's monitors.signals, so it is not used"


def _parts(example: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Everything in an example that may state a confidence or signals."""
    for version in (example["draft"], example.get("repair") or {}):
        yield version
        yield from version.get("claims") or ()
