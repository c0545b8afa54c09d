"""Operators' commands, and the policy in force, which is part of the state."""

from contextlib import suppress
from typing import Any

import msgspec

from gate.authority.spelling import skeleton
from gate.controller.context import Context
from gate.controller.handlers.erasure import on_erase
from gate.controller.handlers.history import calibrate
from gate.messages.decode import Refusal
from gate.messages.inputs import Control
from gate.messages.problems import suggest
from gate.messages.refusals import RefusalCode
from gate.policy.load import ROSTERS, Edition, PolicyError, policy_from, stored_fields
from gate.state import Kind, State

_MOST_EARLIER_POLICIES = 20
_NAMED_IN_RECEIPT = (
    "id",
    "operator",
    "command",
    "agent",
    "model",
    "family",
    "route",
    "cause",
    "hold",
    "note",
    "rollback_to",
)
_WORDS_FOR_ALL = ("", "all", "any", "every", "everything", "allmodels", "none", "null")


class _StoredPolicy(msgspec.Struct, array_like=True):
    revision: int
    source: bytes
    is_applied: bool
    """It came by `set_policy`, not from a file."""
    earlier: list[int] = []
    """The revisions that are kept for a rollback, oldest first."""


_POLICY = Kind("policy", _StoredPolicy)
POLICY_KEY = _POLICY.key()


def edition_in(entry: bytes) -> Edition:
    """The policy in force, from the state's entry under `POLICY_KEY`."""
    return _edition_of(msgspec.msgpack.decode(entry, type=_StoredPolicy))


def _edition_of(stored: _StoredPolicy) -> Edition:
    return policy_from(stored_fields(stored.source), f"stored policy, revision {stored.revision}")


def policy_in_force(state: State, offered: Edition) -> Edition:
    """An older file never rolls the policy back, and on a tie a file replaces only a file."""
    stored = _POLICY.get(state)
    if stored and (stored.revision, stored.is_applied) > (offered.policy.revision, False):
        return _edition_of(stored)
    if stored is None or stored.source != offered.source:
        _store(state, offered, is_applied=False)
    return offered


def on_control(ctx: Context, control: Control, sent: dict[str, Any]) -> None:
    agent, agents = control.agent, ctx.policy.agents
    if agent is not None and agent not in agents:
        raise Refusal(f"agent: {agent!r} is not in the policy{suggest(agent, agents)}")
    report: dict[str, Any] = {}
    if control.command == "set_policy":
        _set_policy(ctx, control.policy if control.rollback_to is None else earlier_policy(ctx, control))
    elif control.command == "calibrate":
        assert agent is not None and control.examples is not None
        calibrate(ctx, agent, control.examples, sent["examples"])
        report = {"examples": len(control.examples)}
    elif control.command == "erase":
        report = {"subject": on_erase(ctx, control)}
    else:
        report = _change_standing(ctx, control)
    if agent is not None or ctx.owns(""):
        named = {name: sent[name] for name in _NAMED_IN_RECEIPT if name in sent}
        ctx.control_receipt(agent or "", **named | report)


def earlier_revisions(state: State) -> list[int]:
    stored = _POLICY.get(state)
    return list(stored.earlier) if stored else []


def _change_standing(ctx: Context, control: Control) -> dict[str, Any]:
    """Returns what it did, and what tells an operator that it missed: no change, or a new name."""
    family, families = control.family, ctx.policy.families
    # A family that has left the policy may still have a withdrawal to lift.
    if control.command == "withdraw" and family not in (None, ctx.policy.family_of(family)[0]):
        raise Refusal(f"family: {family!r} is not in the policy{suggest(str(family), families)}")
    if control.agent is None:
        if control.command == "withdraw":
            _refuse_word_for_all(control.model)
        for agent in sorted(filter(ctx.owns, ctx.policy.agents)):
            with suppress(Refusal):  # a command to all need not apply to each
                _change_standing_of(ctx, agent, control)
        return {}
    return _change_standing_of(ctx, control.agent, control)


def _change_standing_of(ctx: Context, agent: str, control: Control) -> dict[str, Any]:
    known, model = ctx.learner.known_models(agent), control.model
    held = [it.model for it in ctx.learner.holds.all(agent)] if control.command == "reinstate" else []
    if model is not None and model not in (*known, *held):
        model = _model_meant(model, known)
        if control.command == "withdraw" and model not in known:
            _refuse_word_for_all(model)
    emitted, scope = len(ctx.out.records), (agent, model, control.family, control.route)
    if control.command == "withdraw":
        holds = [ctx.learner.withdraw(*scope, control.operator, ctx.now, control.note)]
    else:
        holds = ctx.learner.reinstate(*scope, control.operator, ctx.now, control.cause, control.hold)
    report = {
        "changes": len(ctx.out.records) - emitted,
        "unknown_model": model not in (None, *known),
        "holds": holds,
        "other_holds": sum(it.id not in holds for it in ctx.learner.holds.all(agent)),
    }
    return report if model is None else report | {"model": model}


def _model_meant(name: str, known: list[str]) -> str:
    """A slip of case, spacing or punctuation must not leave the model running. A new name stays as it is."""
    alike = [it for it in known if skeleton(it) == skeleton(name)]
    if len(alike) > 1:
        raise Refusal(f"model: {name!r} could be {' or '.join(map(repr, alike))}; spell it as the agent does")
    return alike[0] if alike else name.strip()


def _refuse_word_for_all(model: str | None) -> None:
    if model is not None and (skeleton(model) in _WORDS_FOR_ALL or "*" in model or "," in model):
        raise Refusal(f"model: {model!r} is not one model's name; leave the model out to withdraw them all")


def earlier_policy(ctx: Context, control: Control) -> dict[str, Any]:
    stored = _POLICY.get(ctx.state, str(control.rollback_to))
    if stored is None:
        kept = ", ".join(map(str, earlier_revisions(ctx.state))) or "none"
        raise Refusal(
            f"rollback_to: the gate has revision {ctx.policy.revision} in force, and no earlier revision "
            f"{control.rollback_to}; it keeps {kept}",
            RefusalCode.UNKNOWN_REVISION,
        )
    revision = ctx.policy.revision + 1 if control.revision is None else control.revision
    fields, in_force = stored_fields(stored.source), stored_fields(ctx.edition.source)
    for path in ("agents", "facts", "monitors.slow", *ROSTERS):
        _keep_keys(fields, in_force, *path.split("."))
    return {**fields, "revision": revision}


def _keep_keys(earlier: dict[str, Any], in_force: dict[str, Any], section: str, *inner: str) -> None:
    """Or a rollback would bring back a revoked key, and lock out a sender that has moved to a new one."""
    old, new = earlier.get(section) or {}, in_force.get(section) or {}
    if inner:
        _keep_keys(old, new, *inner)
    elif isinstance(new, dict):
        for name in [it for it in old if "keys" in (new.get(it) or {})]:
            old = earlier[section] = old if isinstance(old, dict) else dict.fromkeys(old)
            old[name] = (old[name] or {}) | {"keys": new[name]["keys"]}


def _set_policy(ctx: Context, fields: Any) -> None:
    try:
        edition = policy_from(fields)
        if edition.policy.revision <= ctx.policy.revision and edition.digest != ctx.edition.digest:
            raise Refusal(
                f"policy: revision {edition.policy.revision} is not above revision {ctx.policy.revision}, "
                "which is in force; to roll back, send the old policy under a new revision",
                RefusalCode.STALE_REVISION,
                revision=ctx.policy.revision,
            )
        ctx.adopt(edition)
    except PolicyError as error:
        raise Refusal(str(error)) from None
    _store(ctx.state, edition, is_applied=True)


def _store(state: State, edition: Edition, *, is_applied: bool) -> None:
    old, revision = _POLICY.get(state), edition.policy.revision
    earlier = list(old.earlier) if old else []
    if old and old.revision != revision:
        state.put(_POLICY.key(str(old.revision)), msgspec.structs.replace(old, earlier=[]))
        earlier.append(old.revision)
    if len(earlier) > _MOST_EARLIER_POLICIES:
        state.delete(_POLICY.key(str(earlier.pop(0))))
    state.put(_POLICY.key(), _StoredPolicy(revision, edition.source, is_applied, earlier))
