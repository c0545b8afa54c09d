"""JSON in and out: no digit of a number is lost, and one value has one canonical form and one digest."""

import hashlib
import json
import math
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from gate.messages import limits


def _number(text: str) -> float | Decimal:
    """A float where its shortest form is the same number, else the exact decimal."""
    value = float(text)
    if len(text) <= 15 and 1e-300 < abs(value) < 1e300:
        return value
    if not math.isfinite(value):
        raise ValueError(f"the number {text[:20]} is too large")
    if len(text) > 100:
        raise ValueError(f"the number {text[:20]}... has too many digits")
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"the number {text[:20]}... is out of range") from None
    return value if Decimal(repr(value)) == exact else exact


_CONTAINERS = frozenset((dict, list))
OPAQUE = frozenset({"metadata", "arguments", "policy", "fact"})
_LONG_BYTES = 4_096  # from here on, counting brackets costs more than it saves
_decode = msgspec.json.Decoder(float_hook=_number).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def digest_of(canonical_json: bytes) -> str:
    return "sha256:" + hashlib.sha256(canonical_json).hexdigest()


def read_json(text: bytes) -> tuple[Any, bytes]:
    """The value and its canonical form. Raises ValueError, saying why, for all that is not plain JSON."""
    try:
        value = _decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {limits.NESTING} deep") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ValueError(_diagnose(text) or str(error)) from None
    may_be_deep = len(text) > _LONG_BYTES or text.count(b"{") + text.count(b"[") > limits.NESTING
    if may_be_deep and _is_too_deep(value):
        raise ValueError(f"nested more than {limits.NESTING} deep")
    form = canonical(value)
    # A repeated key loses its colon in the canonical form, unless an escaped colon makes up for it.
    if (text.count(b":") != form.count(b":") or b"\\u003" in text) and (problem := _diagnose(text)):
        raise ValueError(problem)
    return value, form


def read_trusted(text: bytes) -> Any:
    """Read JSON that the gate wrote itself."""
    return _decode(text)


def fields_of(value: bytes) -> dict[str, Any]:
    """Empty for all that is not a JSON object."""
    try:
        fields = _decode(value)
    except (ValueError, RecursionError):
        return {}
    return fields if type(fields) is dict else {}


def without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {
            name: item if name in OPAQUE else without_nulls(item)
            for name, item in value.items()
            if item is not None
        }
    return [without_nulls(item) for item in value] if type(value) is list else value


def _is_too_deep(value: Any) -> bool:
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(limits.NESTING):
        level = [
            child
            for item in level
            for child in (item.values() if type(item) is dict else item)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return False
    return True


def _diagnose(text: bytes) -> str | None:
    """Name the field at fault, with Python's slower and more lenient parser."""
    problems: list[str] = []

    def inspect(pairs: list[tuple[str, Any]]) -> None:
        seen = set()
        for key, value in pairs:
            name = ascii(key[:60])[1:-1]
            if key in seen:
                problems.append(f"{name}: given twice in one object")
            seen.add(key)
            for item in value if type(value) is list else (value,):
                if type(item) is float and not math.isfinite(item):
                    remedy = "a number from 0 to 1" if key == "confidence" else "a finite number"
                    problems.append(f"{name}: is NaN, infinite or too large; send {remedy}, or leave it out")
                elif type(item) is str and item.encode(errors="replace").decode() != item:
                    problems.append(f"{name}: holds a lone surrogate, which is not valid Unicode")

    try:
        json.loads(text.decode(), object_pairs_hook=inspect)
    except UnicodeDecodeError as error:
        return f"not UTF-8 (byte {error.start})"
    except (ValueError, RecursionError):
        return None
    return problems[0] if problems else None


def subject_digest(subject: str | int) -> str:
    return digest_of(f"subject:{subject}".encode())[:39]
