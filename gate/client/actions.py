"""From a tool call's name and arguments to the action that authority rules on."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from gate.client.messages import Action

Arguments = Mapping[str, Any]
Derived = str | Callable[[Arguments], Any]

_PLAIN_NUMBER = re.compile(r"[0-9]{1,38}(\.[0-9]{1,38})?")


def action_of(
    name: str, arguments: Arguments, resource: Derived | None = None, amount: Derived | None = None
) -> Action:
    """`resource` is a template and `amount` an argument's name; both default to the argument so named."""
    action: Action = {"name": name, "arguments": arguments}
    place = arguments.get("resource") if resource is None else filled(resource, arguments)
    if place is not None:
        action["resource"] = place
    if isinstance(amount, str) and amount not in arguments:
        raise ValueError(f"the call of {name} has no argument {amount!r} to give its amount")
    number = amount(arguments) if callable(amount) else arguments.get(amount or "amount")
    if number is not None:
        is_spelt = isinstance(number, str) and _PLAIN_NUMBER.fullmatch(number)
        action["amount"] = Decimal(number) if is_spelt else number
    return action


def filled(template: Derived, arguments: Arguments) -> Any:
    if callable(template):
        return template(arguments)
    try:
        return template.format_map({name: it for name, it in arguments.items() if it is not None})
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the arguments do not fill {template!r}: {error} is missing") from None
