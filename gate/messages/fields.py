"""Field types that messages and the policy share."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, StringConstraints, WithJsonSchema

from gate.messages import limits

_LAST_INSTANT = 253_402_300_799.0  # the end of the year 9999
_NUMBERS = (float, int, Decimal)


class Input(BaseModel):
    """Read strictly: nothing is coerced, and a field that the gate does not know is an error."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )


def _id(value: Any) -> str | int:
    if isinstance(value, str) and 0 < len(value) <= limits.NAME_CHARACTERS and value.isprintable():
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise ValueError(f"must be a 64-bit integer or 1 to {limits.NAME_CHARACTERS} printable characters")


def read_instant(value: Any) -> float:
    """Unix seconds, from themselves, a date (midnight UTC) or an ISO 8601 time with its zone."""
    if type(value) in _NUMBERS and 0 <= value <= _LAST_INSTANT:
        return float(value)
    if isinstance(value, str):
        try:
            value = date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value.upper())
        except ValueError:
            raise ValueError("must be a time such as 2027-01-15T08:00:30Z, or Unix seconds") from None
    if isinstance(value, datetime):
        if value.tzinfo is None:
            raise ValueError("has no time zone: add Z for UTC, or an offset such as +01:00")
        return min(value.timestamp(), _LAST_INSTANT)  # datetime.max often stands for never
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    raise ValueError("must be a time such as 2027-01-15T08:00:30Z, or Unix seconds (not milliseconds)")


def read_amount(value: Any) -> Decimal:
    """The exact decimal that a JSON or YAML number spells."""
    if type(value) not in _NUMBERS:
        raise ValueError("must be a number, without quotes")
    amount = Decimal(repr(value)) if type(value) is float else Decimal(value)
    if not amount.is_finite() or amount < 0:
        raise ValueError("must be finite and not negative")
    _, digits, exponent = amount.as_tuple()
    if max(len(digits), amount.adjusted() + 1, -int(exponent)) > limits.AMOUNT_DIGITS:
        raise ValueError(f"has more than {limits.AMOUNT_DIGITS} digits")
    return amount


def _stated(value: Any) -> float | str:
    if type(value) in _NUMBERS and -1e300 < value < 1e300:
        return float(value)
    if isinstance(value, str) and len(value) <= limits.NAME_CHARACTERS:
        return value
    raise ValueError('must be a number from 0 to 1, such as 0.82, or a percentage, such as "82%"')


Name = Annotated[
    str,
    StringConstraints(min_length=1, max_length=limits.NAME_CHARACTERS, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$"),
]
Id = Annotated[str | int, PlainValidator(_id), WithJsonSchema({"type": ["string", "integer"]})]
Instant = Annotated[float, PlainValidator(read_instant), WithJsonSchema({"type": ["string", "number"]})]
Amount = Annotated[Decimal, PlainValidator(read_amount), WithJsonSchema({"type": "number", "minimum": 0})]
Stated = Annotated[float | str, PlainValidator(_stated), WithJsonSchema({"type": ["number", "string"]})]
"""A confidence as the agent wrote it. `gate.messages.confidence` reads it under the agent's scale."""
Probability = Annotated[float, Field(ge=0, le=1)]
Quantity = Annotated[float, Field(ge=0, le=1e15)]
Revision = Annotated[int, Field(ge=0, lt=2**63)]
