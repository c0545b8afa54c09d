"""Grants for calls that people have approved again and again, and that nobody has objected to."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from gate.authority.conditions import leaves_of, lies_under
from gate.authority.narrowest import Seen
from gate.authority.request import Reader, add
from gate.evaluation.past import Past
from gate.evaluation.rulings import fresh_authority
from gate.evaluation.what_if import what_if
from gate.messages.content import Action
from gate.messages.inputs import Proposal
from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.policy.conditions import Step, steps_of
from gate.policy.fields import DAY
from gate.policy.load import Edition, PolicyError, policy_from
from gate.policy.model import Policy
from gate.policy.rules import Grant

MOST_SUGGESTIONS = 20
_MOST_HINTED = 1_000
_BUDGET_WINDOW = DAY * 33 / 32  # a budget's room may come back that late
_KEPT = {
    "irreversible": "the action is irreversible, which is never suggested away",
    "unlisted_action": "the policy does not list the action; list it with its consequence first",
    "may_be_denied": "a denial may apply to them",
    "denied": "a denial may apply to them",
}

Fields = dict[str, Any]
Pair = tuple[str, str]
"""An agent and an action."""


class Suggestion(NamedTuple):
    grant: Fields
    approvals: int
    reviewers: list[str]
    reviews_saved: int = 0


class Suggestions(NamedTuple):
    offered: list[Suggestion]
    notes: list[str]
    """Why other approvals led to none."""


class _Approved(NamedTuple):
    time: float
    reviewers: list[str]
    facts: Fields
    proposal: Proposal
    action: Action


def suggest(past: Past, edition: Edition, least: int, free: Collection[str]) -> Suggestions:
    """`free` names the arguments that may have any value. All others but the amount must repeat exactly."""
    policy, notes = edition.policy, Counter[tuple[str, Pair]]()
    found: list[Suggestion] = []
    varying: dict[Pair, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    rare = Counter[Pair]()
    for pair, calls in _alike(past, policy, free, notes):
        if len(calls) < least:
            rare[pair] += len(calls)
            for name, value in _fields_of(calls[0].action).items():
                if name not in (*free, "amount") and len(varying[pair]) < _MOST_HINTED:
                    values = varying[pair][name]
                    values.update([digest_of(canonical(value))] * (len(values) < 2))
        elif tier := _tier_undercut(calls[0], policy, free):
            notes[f"a grant for them might cover calls whose approval the grant {tier} asks for", pair] += (
                len(calls)
            )
        elif grant := _grant_for(calls, edition, free):
            reviewers = sorted({name for it in calls for name in it.reviewers})
            found.append(Suggestion(grant, len(calls), reviewers))
        else:
            notes["no condition can hold them to exactly what was approved", pair] += len(calls)
    for pair, count in rare.items():
        if count >= least and (names := [name for name, it in varying[pair].items() if len(it) > 1]):
            notes[f"they differ in {', '.join(names[:10])}; --any lets an argument be anything", pair] += (
                count
            )
    found = sorted(found, key=lambda it: -it.approvals)
    for it in found[MOST_SUGGESTIONS:]:
        notes[f"only {MOST_SUGGESTIONS} are shown at a time", _pair_of(it)] += it.approvals
    found = _unopposed(past, edition, found[:MOST_SUGGESTIONS], notes)
    saved = what_if(past, with_grants(edition, found), edition).reviews_saved if found else {}
    return Suggestions(
        [it._replace(reviews_saved=saved.get(it.grant["id"], 0)) for it in found],
        [
            f"{count:,} approvals of {pair[1]} by {pair[0]}: {why}."
            for (why, pair), count in notes.most_common()
        ],
    )


def with_grants(edition: Edition, suggestions: list[Suggestion]) -> Edition:
    fields = read_trusted(edition.source)
    return policy_from(fields | {"grants": [*(it.grant for it in suggestions), *fields.get("grants", [])]})


def _alike(
    past: Past, policy: Policy, free: Collection[str], notes: Counter[tuple[str, Pair]]
) -> Iterator[tuple[Pair, list[_Approved]]]:
    """The approvals that lacked only a grant, sorted on disk into those of the same call."""
    authority = fresh_authority(policy)
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE calls (agent, action, likeness, time, value)")
        for decision, proposal in past.decisions():
            logged = decision.authority
            if not (decision.reason == "approved" and decision.action and decision.time >= past.since):
                continue
            if not logged or logged.verdict == "allow" or past.was_objected_to(decision):
                continue
            pair = decision.agent, decision.action
            if proposal is None or proposal.action is None:
                notes["their arguments are not at hand", pair] += 1
                continue
            ruling = authority.rule(proposal, decision.time, decision.facts)
            if logged.reason == "budget_exceeded" and ruling.verdict == "allow":
                notes["a budget was spent, and none is suggested away", pair] += 1
            elif ruling.reason == "no_grant" and ruling.approvals == 1:
                names = {
                    it: getattr(proposal, it) for it in ("agent", "model", "family", "thread", "subject")
                }
                action = proposal.action.model_dump(exclude_none=True)
                value = canonical([decision.approved_by, decision.facts, names, action])
                row = (*pair, _likeness(proposal.action, policy, free), decision.time, value)
                db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?)", row)
            elif ruling.verdict != "allow":
                notes[_KEPT.get(ruling.reason, "the policy asks for those approvals itself"), pair] += 1
        rows = db.execute("SELECT * FROM calls ORDER BY agent, action, likeness, time")
        for (agent, name, _), group in groupby(rows, lambda it: it[:3]):
            yield (agent, name), [_restored(*it[3:]) for it in group]


def _restored(time: float, value: bytes) -> _Approved:
    reviewers, facts, names, fields = read_trusted(value)
    action = Action.model_validate(fields)
    return _Approved(time, reviewers, facts, Proposal.model_construct(id=0, action=action, **names), action)


def _fields_of(action: Action) -> Fields:
    return ({"resource": action.resource} if action.resource else {}) | (action.arguments or {})


def _likeness(action: Action, policy: Policy, free: Collection[str]) -> str:
    """The same for calls that differ only in their amount, and in what is free."""
    amounts = [steps_of(it) for it in ("amount", policy.actions[action.name].amount_from) if it]
    leaves = [
        [path, 0 if lies_under(path, amounts) and type(value) in (int, float, Decimal) else value]
        for path, value in leaves_of(
            {name: it for name, it in _fields_of(action).items() if name not in free}
        )
    ]
    return digest_of(canonical([sorted(map(digest_of, map(canonical, leaves))), action.amount is None]))


def _tier_undercut(call: _Approved, policy: Policy, free: Collection[str]) -> str | None:
    """A grant with `approvals` that may cover this call with another amount, free value or circumstance."""
    rule = policy.actions[call.action.name]
    origins = rule.amount_from, rule.resource_from if "resource" in free else None
    varying = {"amount", *free, *(steps_of(it)[0] for it in origins if it)}

    def loosened(grant: Grant) -> Grant:
        fixed = [
            it
            for it in grant.when
            if it.argument and steps_of(it.argument)[0] not in varying and not any(it.references())
        ]
        kept = {name: getattr(grant, name) for name in ("id", "agent", "action", "approvals", "expires")}
        resource = None if "resource" in varying else grant.resource
        return Grant.model_construct(**kept, when=fixed, resource=resource)

    if not (tiers := [loosened(it) for it in policy.grants if it.approvals]):
        return None
    authority = fresh_authority(policy.model_copy(update={"grants": tiers, "denials": []}))
    return next(iter(authority.rule(call.proposal, call.time).rules), None)


def _grant_for(calls: list[_Approved], edition: Edition, free: Collection[str]) -> Fields | None:
    """None unless it bounds every value, and the real table finds that it covers every call."""
    seen, agent, first = Seen(), calls[0].proposal.agent, calls[0].action
    # Each value goes in under a name of its own, so that the items of a list keep their places.
    names: dict[tuple[Step, ...], str] = {("amount",): "amount"}
    for it in calls:
        leaves = (leaf for leaf in leaves_of(it.action.arguments or {}) if leaf[0][0] not in free)
        flat = {names.setdefault(path, str(len(names))): value for path, value in leaves}
        resource = None if "resource" in free else it.action.resource
        seen.add(it.action.model_copy(update={"arguments": flat, "resource": resource}), "")
    grants, unbounded = seen.narrowest(is_exact=True)
    paths = {name: _spelt(path) for path, name in names.items()}
    is_literal = "*" not in agent + first.name and all(steps_of(paths[it]) == at for at, it in names.items())
    if unbounded or len(grants) != 1 or not is_literal:
        return None
    grant = {"agent": agent, "action": first.name, **grants[0]}
    for condition in grant.get("when", ()):
        condition["argument"] = paths[condition["argument"]]
    given = {name for it in calls for name in _fields_of(it.action)}
    bounded = {it["argument"] for it in grant.get("when", ())}
    grant["only_arguments"] = sorted(bounded | (given & {"amount", *free}))
    if most := _most_in_a_day(calls, edition.policy):
        grant["budget"] = {"amount": most, "per": "24h"}
    grant = {"id": f"approved-{digest_of(canonical(grant))[-10:]}", **grant}
    try:
        authority = fresh_authority(policy_from(read_trusted(edition.source) | {"grants": [grant]}).policy)
    except PolicyError:
        return None
    return (
        grant
        if all(authority.rule(it.proposal, it.time, it.facts).verdict == "allow" for it in calls)
        else None
    )


def _spelt(path: tuple[Step, ...]) -> str:
    return "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in path)[1:]


def _most_in_a_day(calls: list[_Approved], policy: Policy) -> Decimal:
    """People also kept the total in check, so the grant gets a budget."""
    reader = Reader(policy.actions[calls[0].action.name])
    amounts = [reader.read(it.action, it.proposal, {}).amount or Decimal(0) for it in calls]
    most = total = Decimal(0)
    oldest = 0
    for call, amount in zip(calls, amounts, strict=True):
        total = add(total, amount)
        while calls[oldest].time < call.time - _BUDGET_WINDOW:
            total, oldest = add(total, amounts[oldest].copy_negate()), oldest + 1
        most = max(most, total)
    return most


def _unopposed(
    past: Past, edition: Edition, found: list[Suggestion], notes: Counter[tuple[str, Pair]]
) -> list[Suggestion]:
    """Without those that would cover a call that someone objected to. One that is not at hand may be any."""
    fields = read_trusted(edition.source) | {"denials": []}
    standing = {
        it.grant["id"]: (
            it,
            fresh_authority(policy_from(fields | {"grants": [it.grant | {"budget": []}]}).policy),
        )
        for it in found
    }
    for decision, proposal in past.decisions():
        if decision.action is None or not past.was_objected_to(decision):
            continue
        for name, (it, authority) in list(standing.items()):
            if (decision.agent, decision.action) == _pair_of(it) and (
                proposal is None or authority.rule(proposal, decision.time).verdict == "allow"
            ):
                why = f"the proposal {decision.proposal_id} was rejected, edited or labelled wrong"
                notes[f"{why}, and a grant might cover it", _pair_of(it)] += it.approvals
                del standing[name]
    return [it for it, _ in standing.values()]


def _pair_of(suggestion: Suggestion) -> Pair:
    return suggestion.grant["agent"], suggestion.grant["action"]
