"""Warnings about a policy that loads but is unlikely to do what its author meant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from gate.messages import limits
from gate.messages.problems import Problem, suggest
from gate.policy.document import Place
from gate.policy.identities import Identity
from gate.policy.load import ROSTERS, Edition
from gate.policy.model import Policy

_ENVELOPE_BYTES = 2_000
_KNOWN_SEEDS = {"": "is not set", "choose-your-own": "is the one that the manual shows"}


def setting_warnings(edition: Edition, now: float) -> Iterator[Problem]:
    policy = edition.policy
    yield from _approvals(policy)
    yield from _keys(policy, now)
    yield from _raised_stakes(policy)
    yield from _tools(policy)
    for name, agent in policy.agents.items():
        for family in agent.families or ():
            if family != "default" and family not in policy.families:
                text = f"{family!r} is not one of the families{suggest(family, policy.families)}"
                yield Problem(("agents", name, "families"), text)
    if (fault := _KNOWN_SEEDS.get(policy.audit_seed)) and policy.audit_rate < 1:
        yield Problem(("audit_seed",), f"{fault}, so an agent can work out which ids will be audited")
    if len(edition.source) > limits.MESSAGE_BYTES - _ENVELOPE_BYTES:
        yield Problem((), "is too large for a control message, so it can only be given at start-up")


def trust_notes(policy: Policy) -> Iterator[Problem]:
    """What the author has chosen to rely on. They are no faults, so `--strict` passes them."""
    for name, fact in policy.facts.items():
        if fact.tools:
            text = "is read from the conversation, so it is only as good as whoever sends the conversation"
            yield Problem(("facts", name), text)


def _tools(policy: Policy) -> Iterator[Problem]:
    for name, fact in policy.facts.items():
        for tool in fact.tools:
            if tool not in policy.actions and (nearest := suggest(tool, policy.actions)):
                yield Problem(("facts", name, "from"), f"{tool!r} is not a listed action{nearest}")
        for other in fact.rests_on:
            for action in policy.actions:
                if name in (known := policy.facts_for(action)) and other not in known:
                    text = f"{other} is never known for {action!r}: add that to its actions"
                    yield Problem(("facts", name, "same"), text)


def _raised_stakes(policy: Policy) -> Iterator[Problem]:
    stakes = policy.consequences
    levels = [policy.family_of(it)[1].consequence or policy.highest_level for it in (None, *policy.families)]
    free = (name for name, it in policy.actions.items() if it.consequence and not stakes[it.consequence])
    if all(stakes[it] for it in levels) and (name := next(free, None)):
        remedy = f"families: {{default: {{consequence: {policy.actions[name].consequence}}}}}"
        text = f"has a stake of 0, but every family raises it; to let authority alone decide, add {remedy}"
        yield Problem(("actions", name, "consequence"), text)


def _approvals(policy: Policy) -> Iterator[Problem]:
    needs: list[tuple[Place, int]] = [
        (("actions", name), action.approvals)
        for name, action in policy.actions.items()
        if action.irreversible or action.approvals > 1
    ]
    needs += [(("grants", at), grant.approvals) for at, grant in enumerate(policy.grants) if grant.approvals]
    for place, count in needs:
        if policy.routes.human is None:
            yield Problem(place, "asks for approval, but routes has no human: what needs it is declined")
        elif policy.reviewers is not None and len(policy.reviewers) < count:
            yield Problem(place, f"needs {count} approvals, but reviewers lists {len(policy.reviewers)}")


def _keys(policy: Policy, now: float) -> Iterator[Problem]:
    rosters: dict[Place, Mapping[str, Identity]] = {("agents",): policy.agents}
    rosters |= {(name,): getattr(policy, name) or {} for name in ROSTERS}
    rosters["monitors", "slow"] = policy.monitors.slow
    rosters["facts",] = policy.facts
    holders: dict[str, list[Place]] = defaultdict(list)
    for place, roster in rosters.items():
        has_keys = any(identity.keys for identity in roster.values())
        for name, identity in roster.items():
            if has_keys and not identity.keys and place[0] in ROSTERS:
                yield Problem((*place, name), "has no key though others do: any writer can use this name")
            if identity.keys and not any(key.in_force(now) for key in identity.keys):
                yield Problem((*place, name, "keys"), "none is in force, so all its messages are refused")
            for key in identity.keys:
                holders[key.public].append((*place, name))
    for first, *others in holders.values():
        for other in others:
            if other[-1] != first[-1]:
                yield Problem(other, f"shares a key with {first[-1]!r}: each can sign as the other")
    if holders and policy.operators is None:
        yield Problem(("operators",), "is not set, so whoever may write to control can replace every key")
