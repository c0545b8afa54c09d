"""What an action asks for, read once from its fields and its arguments, so that neither hides the other."""

from decimal import Context, Decimal, Inexact
from functools import reduce
from typing import Any

from msgspec import Struct

from gate.authority.conditions import Facts, Gap, values_at
from gate.authority.spelling import Alphabet
from gate.messages import limits
from gate.messages.content import Action
from gate.messages.fields import read_amount
from gate.messages.inputs import Proposal
from gate.policy.conditions import steps_of
from gate.policy.rules import ActionRule

# The default context rounds at 28 digits. This one holds any sum of amounts, whatever the host has set.
add = Context(prec=4 * limits.AMOUNT_DIGITS, traps=[Inexact]).add
ZERO = Decimal(0)


class Unreadable(Exception):
    """The action can be read in more than one way. Its arguments are a reason code and a detail."""


class Request(Struct, frozen=True):
    resource: str | None
    amount: Decimal | None
    """None where it is missing or is no amount."""
    purpose: str | None
    model: str | None
    family: str | None
    has_idempotency_key: bool
    arguments: dict[str, Any]
    alphabet: Alphabet
    agent: str
    thread: str | None
    subject: str | None
    facts: Facts
    action: Action


class Reader:
    """Reads the requests for one action."""

    def __init__(self, rule: ActionRule) -> None:
        self._alphabet = Alphabet(rule.extra_characters)
        self._amount_from = steps_of(rule.amount_from) if rule.amount_from else None
        self._resource_from = steps_of(rule.resource_from) if rule.resource_from else None

    def read(self, action: Action, proposal: Proposal, facts: Facts) -> Request:
        arguments = action.arguments or {}
        # Every place that states the field, with None for a place that should and does not.
        amounts: list[Decimal | None] = [] if action.amount is None else [action.amount]
        resources: list[Any] = [] if action.resource is None else [action.resource]
        for name, value in arguments.items():
            field = name.casefold()
            if field == "amount" and action.amount is None:  # else the message's model has compared them
                amounts.append(_amount_of([value]))
            elif field == "resource":
                resources.append(_resource_of(value))
        if self._amount_from:
            amounts.append(_amount_of(values_at(arguments, self._amount_from)))
        if self._resource_from:
            (value,) = values_at(arguments, self._resource_from)
            resources.append(_resource_of(value))
        resource = _agreed(resources, "resource") if resources else None
        if resource is not None:
            flaw = self._alphabet.flaw(resource) if type(resource) is str else "is not one string"
            if flaw:
                raise Unreadable("not_canonical", f"the resource {flaw}")
        return Request(
            resource,
            _agreed(amounts, "amount") if amounts else None,
            action.purpose,
            proposal.model,
            proposal.family,
            action.idempotency_key is not None,
            arguments,
            self._alphabet,
            proposal.agent,
            None if proposal.thread is None else str(proposal.thread),
            None if proposal.subject is None else str(proposal.subject),
            facts,
            action,
        )


def _resource_of(value: Any) -> Any:
    if value is Gap.ABSENT:
        return None
    return str(value) if type(value) is int else value


def _amount_of(values: list[Any]) -> Decimal | None:
    try:
        return reduce(add, map(read_amount, values), ZERO)
    except ValueError:
        return None


def _agreed(statements: list[Any], field: str) -> Any:
    if len(statements) > 1 and any(other != statements[0] for other in statements):
        raise Unreadable("conflicting_fields", f"the action and its arguments do not agree on the {field}")
    return statements[0]
