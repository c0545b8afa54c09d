"""From a tool call's name and arguments to the action that authority rules on."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, cast

from gate.client.messages import ActionDict
from gate.messages import limits
from gate.messages.fields import read_amount

Arguments = Mapping[str, Any]
Derived = str | Callable[[Arguments], Any]

_PLAIN_NUMBER = re.compile(r"[0-9]{1,38}(\.[0-9]{1,38})?")


def action_of(
    name: str, arguments: Arguments, resource: Derived | None = None, amount: Derived | None = None
) -> ActionDict:
    """`resource` is a template and `amount` an argument's name; both default to the argument so named."""
    action: ActionDict = {"name": name, "arguments": arguments}
    place = arguments.get("resource") if resource is None else filled(resource, arguments)
    # Authority reads the arguments too, and rules on one that is no resource or no amount.
    is_resource = isinstance(place, str) and 0 < len(place) <= limits.RESOURCE_CHARACTERS
    if place is not None and (is_resource or resource is not None):
        action["resource"] = place
    if isinstance(amount, str) and amount not in arguments:
        raise ValueError(f"the call of {name} has no argument {amount!r} to give its amount")
    number = amount(arguments) if callable(amount) else arguments.get(amount or "amount")
    if isinstance(number, str) and _PLAIN_NUMBER.fullmatch(number):
        number = Decimal(number)
    try:
        read_amount(number)
    except ValueError as error:
        # Left out, it would be replaced by another argument that is called amount.
        if amount not in (None, "amount") and number is not None and "amount" in map(str.casefold, arguments):
            raise ValueError(f"the amount of {name} {error}") from None
    else:
        action["amount"] = cast(Decimal, number)
    return action


def filled(template: Derived, arguments: Arguments) -> Any:
    if callable(template):
        return template(arguments)
    try:
        return template.format_map({name: it for name, it in arguments.items() if it is not None})
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the arguments do not fill {template!r}: {error} is missing") from None
