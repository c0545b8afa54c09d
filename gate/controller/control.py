"""Operators' commands, and the policy in force, which is part of the state."""

from contextlib import suppress
from typing import Any

import msgspec

from gate.controller.context import Context
from gate.controller.history import calibrate
from gate.messages.decode import Refused
from gate.messages.inputs import Control
from gate.messages.jsontext import read_trusted
from gate.messages.problems import suggest
from gate.policy.load import Edition, PolicyError, policy_from
from gate.state import State

_POLICY_KEY = "policy"


class _StoredPolicy(msgspec.Struct, array_like=True):
    revision: int
    source: bytes
    is_applied: bool
    """It came by `set_policy`, not from a file."""


def policy_in_force(state: State, offered: Edition) -> Edition:
    """An older file never rolls the policy back, and on a tie a file replaces only a file."""
    stored = state.get(_POLICY_KEY, _StoredPolicy)
    if stored and (stored.revision, stored.is_applied) > (offered.policy.revision, False):
        return policy_from(read_trusted(stored.source), f"stored policy, revision {stored.revision}")
    if stored is None or stored.source != offered.source:
        _store(state, offered, is_applied=False)
    return offered


def on_control(ctx: Context, control: Control, sent: dict[str, Any]) -> None:
    agent, agents = control.agent, ctx.policy.agents
    if agent is not None and agent not in agents:
        raise Refused(f"agent: {agent!r} is not in the policy{suggest(agent, agents)}")
    report: dict[str, Any] = {}
    if control.command == "set_policy":
        _set_policy(ctx, control.policy)
    elif control.command == "calibrate":
        assert agent is not None and control.examples is not None
        calibrate(ctx, agent, control.examples, sent["examples"])
        report = {"examples": len(control.examples)}
    else:
        report = _change_standing(ctx, control)
    if agent is not None or ctx.owns(""):
        names = ("id", "operator", "command", "agent", "model", "family", "route", "note")
        receipt = {"kind": "control", "time": ctx.now, "policy": ctx.stamp, **report}
        receipt |= {name: sent[name] for name in names if name in sent}
        ctx.out.emit("receipts", agent or "", receipt)


def _change_standing(ctx: Context, control: Control) -> dict[str, Any]:
    """Returns what tells an operator that the command missed: that it changed nothing, or a new name."""
    family, families = control.family, ctx.policy.families
    # A family that has left the policy may still have a withdrawal to lift.
    if control.command == "withdraw" and family not in (None, ctx.policy.family_of(family)[0]):
        raise Refused(f"family: {family!r} is not in the policy{suggest(str(family), families)}")
    change = ctx.learner.withdraw if control.command == "withdraw" else ctx.learner.reinstate
    arguments = (control.model, family, control.route, control.operator, ctx.now)
    if control.agent is not None:
        is_unknown = control.model not in (None, *ctx.learner.status(control.agent)["models"])
        emitted = len(ctx.out.records)
        change(control.agent, *arguments)
        return {"changes": len(ctx.out.records) - emitted, "unknown_model": is_unknown}
    for agent in sorted(filter(ctx.owns, ctx.policy.agents)):
        with suppress(Refused):  # a command to all need not apply to each
            change(agent, *arguments)
    return {}


def _set_policy(ctx: Context, fields: Any) -> None:
    try:
        edition = policy_from(fields)
        if edition.policy.revision <= ctx.policy.revision and edition.digest != ctx.edition.digest:
            raise Refused(
                f"policy: revision {edition.policy.revision} is not above revision {ctx.policy.revision}, "
                "which is in force; to roll back, send the old policy under a new revision"
            )
        ctx.adopt(edition)
    except PolicyError as error:
        raise Refused(str(error)) from None
    _store(ctx.state, edition, is_applied=True)


def _store(state: State, edition: Edition, *, is_applied: bool) -> None:
    state.put(_POLICY_KEY, _StoredPolicy(edition.policy.revision, edition.source, is_applied))
