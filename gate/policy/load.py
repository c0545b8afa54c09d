"""Reads a policy from its text or its fields. Every error names the file, the line and the rule."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ValidationError

from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.problems import ExplainedError, Problem, escaped, problems_of
from gate.policy.document import Document, Place, Unparsable, read_document
from gate.policy.model import Policy

_MOST_SOURCE_BYTES = 750_000  # it is stored as one Kafka record
ROSTERS = ("reviewers", "workers", "outcome_sources", "operators")
_MOST_PROBLEMS = 20
_IMPLIED_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"


class PolicyError(ValueError, ExplainedError):
    """The policy cannot be used. The message names every problem, one a line."""


@dataclass(frozen=True, slots=True)
class Edition:
    """A checked policy with the canonical JSON that it was read from, which is what is stored and sent."""

    policy: Policy
    source: bytes
    digest: str


def parse_policy(text: bytes, name: str = "policy") -> Edition:
    return edition_of(parse_document(text, name))


def policy_from(fields: Any, name: str = "policy") -> Edition:
    return edition_of(Document(name, fields))


def stored_fields(source: bytes) -> dict[str, Any]:
    """In formats 1 and 2 the entailment scorer needed no model. Its calibration belongs to the one it got."""
    fields: dict[str, Any] = read_trusted(source)
    for monitor in fields.get("monitors", {}).get("slow", {}).values():
        if monitor["scorer"] == "entailment":
            monitor.setdefault("model", _IMPLIED_MODEL)
    # Those formats also allowed an empty list of keys, which meant none.
    for section in (fields.get("monitors", {}).get("slow"), *map(fields.get, ("agents", "facts", *ROSTERS))):
        for entry in section.values() if isinstance(section, dict) else ():
            if entry and entry.get("keys") == []:
                del entry["keys"]
    return fields


def parse_document(text: bytes, name: str) -> Document:
    try:
        return read_document(text, name)
    except Unparsable as error:
        place = f"{name}:{error.line}" if error.line else name
        raise PolicyError(escaped(f"{place}: {error}")) from None


def edition_of(document: Document) -> Edition:
    if not isinstance(document.value, dict):
        raise error_for(document, [Problem((), "is not a policy; `gate init` writes a starter")])
    problems = [*document.problems, *_not_finite(document.value, ()), *_blank_limits(document.value)]
    try:
        source = canonical(document.value)
    except (TypeError, ValueError) as error:
        raise error_for(document, [Problem((), f"holds what JSON cannot: {error}")]) from None
    if len(source) > _MOST_SOURCE_BYTES:
        text = f"takes {len(source):,} bytes as JSON; the limit is {_MOST_SOURCE_BYTES:,}"
        raise error_for(document, [Problem((), text)])
    try:
        # Built from the stored form, so that a restart or another partition gets the very same policy.
        policy = Policy.model_validate(read_trusted(source))
    except ValidationError as error:
        raise error_for(document, problems + explain(error, Policy, document)) from None
    problems += [*policy.broken_references(), *_repeated_ids(policy)]
    if problems:
        raise error_for(document, problems)
    return Edition(policy, source, digest_of(source))


def error_for(document: Document, problems: Iterable[Problem]) -> PolicyError:
    first_at: dict[Place, Problem] = {}
    for problem in problems:
        first_at.setdefault(problem.path, problem)
    return PolicyError("\n".join(map(document.describe, list(first_at.values())[:_MOST_PROBLEMS])))


def explain(error: ValidationError, model: type[BaseModel], document: Document) -> list[Problem]:
    """Pydantic's problems, with a remedy where YAML read a value otherwise than its author meant."""
    return [
        Problem(path, text + _remedy(text, document.value_at(path)))
        for path, text in problems_of(error, model)
    ]


def _remedy(text: str, value: Any) -> str:
    if text.startswith("unknown field"):
        return ""
    if value is None:
        return "; it has no value"
    if "boolean" in text:
        return "; write true or false, without quotes"
    if "valid string" in text and not isinstance(value, dict | list):
        return "; put it in quotes"
    if "integer" in text and isinstance(value, float):
        return "; write it without a decimal point"
    if re.search("number|integer", text) and isinstance(value, str):
        return f"; {value[:40]!r} is text: write a plain decimal, such as 1000 or 0.05"
    return ""


def _not_finite(value: Any, path: Place) -> Iterator[Problem]:
    """JSON would turn these into null, which often means no limit."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _not_finite(item, (*path, step))
    elif isinstance(value, float | Decimal) and not math.isfinite(value):
        yield Problem(path, "is NaN or infinite; give a finite number")


def _blank_limits(fields: dict[str, Any]) -> Iterator[Problem]:
    """A list whose last name was deleted must not come to mean anyone."""
    text = "has no value; write [] for none, or remove the key for any"
    yield from (Problem((roster,), text) for roster in ROSTERS if fields.get(roster, ()) is None)
    agents = fields.get("agents")
    for name, agent in agents.items() if isinstance(agents, dict) else ():
        for key in ("families", "models"):
            if isinstance(agent, dict) and agent.get(key, ()) is None:
                yield Problem(("agents", name, key), text)


def _repeated_ids(policy: Policy) -> Iterator[Problem]:
    seen = set()
    for section, rules in (("grants", policy.grants), ("denials", policy.denials)):
        for at, rule in enumerate(rules):
            if rule.id in seen:
                yield Problem((section, at, "id"), "an earlier rule has this id")
            seen.add(rule.id)
