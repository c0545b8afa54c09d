"""Reads a policy from its text."""

from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import ValidationError

from gate.messages.jsontext import canonical, digest_of, read_trusted
from gate.messages.problems import problems_of
from gate.policy.model import Policy


class PolicyError(ValueError):
    """The policy cannot be used. The message names every problem, one a line."""


@dataclass(frozen=True, slots=True)
class Edition:
    """A checked policy with the canonical JSON that it was read from, which is what is stored and sent."""

    policy: Policy
    source: bytes
    digest: str


def parse_policy(text: bytes, name: str = "policy") -> Edition:
    return policy_from(read_trusted(canonical(yaml.safe_load(text))), name)


def policy_from(fields: Any, name: str = "policy") -> Edition:
    try:
        policy = Policy.model_validate(fields)
        problems = list(policy.broken_references())
    except ValidationError as error:
        problems = problems_of(error, Policy)
    if problems:
        raise PolicyError("\n".join(f"{name}: {problem}" for problem in problems))
    source = canonical(fields)
    return Edition(policy, source, digest_of(source))
