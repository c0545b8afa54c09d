"""What an agent wants done. The gate emits the action as it read it, so nobody can read it another way."""

import re
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from gate.messages import limits
from gate.messages.fields import Amount, Id, Input, Name
from gate.messages.jsontext import read_json

_PLAIN_NUMBER = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?")


def read_arguments(arguments: Any) -> Any:
    """Model APIs hand over a tool call's arguments as a string of JSON."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return read_json(arguments.encode())[0]
    except ValueError as error:
        raise ValueError(f"is a string that is not JSON ({error})") from None


class Action(Input):
    name: Name
    resource: Annotated[str, Field(min_length=1, max_length=limits.RESOURCE_CHARACTERS)] | None = None
    amount: Amount | None = None
    purpose: Name | None = None
    arguments: (
        Annotated[
            dict[str, Any], BeforeValidator(read_arguments, json_schema_input_type=dict[str, Any] | str)
        ]
        | None
    ) = None
    idempotency_key: Id | None = None

    @model_validator(mode="after")
    def _agrees_with_arguments(self) -> Self:
        for name, value in (self.arguments or {}).items():
            # Some decoders, Go's among them, match keys without regard to case.
            field = name.casefold()
            if field == "amount" and self.amount is not None and not _is_amount(value, self.amount):
                raise ValueError(f"amount is {self.amount}, but arguments.{name} differs: they must agree")
            if field == "resource" and self.resource is not None and value != self.resource:
                raise ValueError(f"resource and arguments.{name} differ: they must agree")
        return self


def _is_amount(value: Any, amount: Decimal) -> bool:
    is_number = type(value) in (int, float, Decimal) or (
        type(value) is str and _PLAIN_NUMBER.fullmatch(value)
    )
    return bool(is_number) and Decimal(str(value)) == amount
