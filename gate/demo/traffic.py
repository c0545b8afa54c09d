"""Made-up questions to a shop's assistant, each with a hidden truth that only the simulation knows."""

from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from gate.learning.features import sigmoid

AGENT = "shop-assistant"
_SWAPPED_LOG_ODDS = -1.6  # the swapped-in model is weaker...
_SWAPPED_BRAVADO = 1.2  # ...and sounds surer of itself


class _Kind(NamedTuple):
    share: float
    log_odds: float
    """Of a typical draft being right."""
    fixes: dict[str, float]
    """The chance that each route mends a wrong draft."""
    sentence: str


_FAMILIES = {
    "opening-hours": _Kind(0.40, 2.8, {"retrieve": 0.8, "verify": 0.2}, "Branch {item} closes at {n} pm."),
    "warranty": _Kind(0.35, 1.9, {"retrieve": 0.8, "verify": 0.4}, "Item {item} is covered for {n} years."),
    "product-safety": _Kind(0.15, 2.2, {"retrieve": 0.3, "verify": 0.9}, "Toy {item} is safe from age {n}."),
    "vouchers": _Kind(0.10, 3.0, {"retrieve": 0.3, "verify": 0.3}, "Order {item} came {n} days late."),
}
_SPOILED = 0.01


@dataclass(frozen=True, slots=True)
class Task:
    proposal: dict[str, Any]
    is_right: bool
    right_text: str
    wrong_text: str


def draw_task(rng: Random, number: int, *, is_swapped: bool) -> Task:
    [name] = rng.choices(list(_FAMILIES), [family.share for family in _FAMILIES.values()])
    family = _FAMILIES[name]
    ease = rng.gauss(family.log_odds, 1.5)
    is_right = rng.random() < sigmoid(ease + _SWAPPED_LOG_ODDS * is_swapped)
    # Overconfident, as real models are, but the surer answers are right more often.
    confidence = sigmoid(0.6 * (ease + rng.gauss(0, 0.7)) + 1.3 + _SWAPPED_BRAVADO * is_swapped)
    item, n = rng.randrange(100, 1_000), rng.randrange(2, 8)
    right_text, wrong_text = (family.sentence.format(item=item, n=n + error) for error in (0, 1))
    proposal: dict[str, Any] = {
        "id": f"p-{number}",
        "agent": AGENT,
        "model": "shop-model",
        "family": name,
        "text": right_text if is_right else wrong_text,
        "confidence": round(confidence, 3),
    }
    if name == "vouchers":
        [customer] = rng.choices([f"{item}", f"staff-{item}"], [0.98, 0.02])
        [amount] = rng.choices([5, 10, 20, 400], [0.4, 0.35, 0.2, 0.05])
        proposal["action"] = {"name": "issue_voucher", "resource": f"customer/{customer}", "amount": amount}
    return Task(proposal, is_right, right_text, wrong_text)


def repair(rng: Random, task: Task, route: str) -> tuple[dict[str, Any], bool]:
    """What a worker reports, and whether that is right."""
    chance = 1 - _SPOILED if task.is_right else _FAMILIES[task.proposal["family"]].fixes[route]
    is_right = rng.random() < chance
    confidence = sigmoid(rng.gauss(2.6 if is_right else 1.2, 0.8))
    text = task.right_text if is_right else task.wrong_text
    return {"text": text, "confidence": round(confidence, 3)}, is_right
