"""The reward of reinforcement learning with metacognitive feedback (RLMF), alone and for TRL's trainers."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gate.feedback.completions import is_right, read_completion

ALPHA = 0.5
BONUS = 1.0
"""The least pay for being right at which no wrong answer outscores a right one."""


def reward(confidence: float, correct: bool, alpha: float = ALPHA) -> float:
    """1 - (confidence - correct)^2, less `alpha` for a wrong answer stated above 0.5.

    Raises ValueError unless `confidence` is from 0 to 1, `correct` is a boolean, 0 or 1, and `alpha` is
    finite and not negative.
    """
    if not _is_number(confidence) or not 0 <= confidence <= 1:
        raise ValueError(f"confidence must be a number from 0 to 1, not {confidence!r}")
    if not isinstance(correct, Real | np.bool_) or correct not in (0, 1):
        raise ValueError(f"correct must be true, false, 1 or 0, not {correct!r}")
    check_weight("alpha", alpha)
    penalty = alpha if confidence > 0.5 and not correct else 0.0
    return 1 - (float(confidence) - bool(correct)) ** 2 - float(penalty)


def reward_function(
    alpha: float = ALPHA, bonus: float = BONUS, judge: Callable[[str, Any], bool] | None = None
) -> Callable[..., list[float]]:
    """For the `reward_funcs` of a TRL trainer whose data set has the column `answer`.

    A completion such as "Paris confidence: 0.85" earns `reward`, and `bonus` more if it is right. One in any
    other form earns less than any in this one. `judge(given, answer)` replaces the match of whole answers.
    """
    check_weight("alpha", alpha)
    check_weight("bonus", bonus)

    def pay(completion: Any, known: Any) -> float:
        text = completion if isinstance(completion, str) else completion[-1].get("content")
        if not isinstance(text, str) or (stated := read_completion(text)) is None:
            return -alpha - 1
        given, confidence = stated
        correct = judge(given, known) if judge else is_right(given, known_answers(known))
        return reward(confidence, correct, alpha) + bonus * bool(correct)

    def metacognitive_reward(
        completions: Sequence[Any], answer: Sequence[Any] | None = None, **_: Any
    ) -> list[float]:
        if answer is None or len(answer) != len(completions):
            raise ValueError("the data set needs the column answer, with the right answer to each prompt")
        return list(map(pay, completions, answer))

    return metacognitive_reward


def known_answers(cell: Any) -> tuple[str, ...]:
    answers = cell if isinstance(cell, list | tuple) else [cell]
    if not answers or not all((isinstance(it, str) and it.strip()) or _is_number(it) for it in answers):
        raise ValueError("answer must be a text, a number, or a list of those that count as right")
    return tuple(map(str, answers))


def check_weight(name: str, value: float) -> None:
    if not _is_number(value) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)
