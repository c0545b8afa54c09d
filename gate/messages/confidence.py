"""Reads a stated confidence. Nothing is clamped or guessed: 85 is refused unless a scale explains it."""

import re
from typing import Self

from pydantic import model_validator

from gate.messages.fields import Input, Probability

_NUMBER = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?)\s*(%?)")


class Scale(Input):
    """How an agent states confidence. A percentage such as "82%" means the same under every scale."""

    min: float = 0
    """The number that means surely wrong."""
    max: float = 1
    """The number that means surely right."""
    words: dict[str, Probability] = {}
    """The probability that each word stands for, such as `high: 0.9`. Case does not matter."""

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        self.words = {word.strip().casefold(): value for word, value in self.words.items()}
        return self


UNIT_SCALE = Scale()


def read_confidence(stated: float | str, scale: Scale = UNIT_SCALE) -> float:
    low, high = scale.min, scale.max
    if isinstance(stated, str):
        text = stated.strip().casefold()
        if text in scale.words:
            return scale.words[text]
        if not (match := _NUMBER.fullmatch(text)):
            raise ValueError(
                f"{stated!r} is not a number: send one from {low:g} to {high:g}, or give the word a value "
                "in the agent's confidence_scale in the policy, such as {words: {high: 0.9}}"
            )
        stated = float(match[1])
        if match[2]:
            low, high = 0, 100
    if not low <= stated <= high:
        raise ValueError(
            f'{stated:g} is not between {low:g} and {high:g}: send a value such as "82%", or declare the '
            "agent's confidence_scale in the policy, such as {max: 100}"
        )
    return (stated - low) / (high - low)
