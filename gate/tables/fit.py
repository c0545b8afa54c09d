"""Checks history against a policy before any of it is sent, since what is learned cannot be taken back."""

from collections.abc import Iterator
from typing import Any

from gate.messages.confidence import UNIT_SCALE, Scale, read_confidence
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
                    _check_confidence(part["confidence"], policy, case)
        except ValueError as error:
            problems.append(f"row {case.row}: {error}")
    raise_problems(problems)
    return list(warnings)


def scale_of(policy: Policy | None, agent: str | None) -> Scale:
    entry = policy.agents.get(agent or "") if policy else None
    return entry.confidence_scale if entry else UNIT_SCALE


def _check_confidence(stated: Any, policy: Policy | None, case: PastCase) -> None:
    try:
        read_confidence(stated if isinstance(stated, str) else float(stated), scale_of(policy, case.agent))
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
