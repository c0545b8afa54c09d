"""The loss arithmetic. It knows nothing of permission: callers pass it only the routes that are allowed."""

from collections.abc import Iterable, Mapping

_TIE_ORDER = {"declined": 0, "answer": 1, "retrieve": 2, "verify": 3, "human": 4}


def risk(claims: Iterable[tuple[float, float]]) -> float:
    """Of (stake, probability) pairs. A mean would hide one bad claim; a product would punish length."""
    return sum(stake * (1 - p) for stake, p in claims)


def after_repair(p: float, fix: float, spoil: float) -> float:
    return p * (1 - spoil) + (1 - p) * fix


def repair_loss(cost: float, branches: Iterable[tuple[float, float]], fallback: float) -> float:
    """Its cost, plus the best next step in each (chance, risk) branch: answering, or the fallback."""
    return cost + sum(chance * min(left, fallback) for chance, left in branches)


def review_price(cost: float, depth: int, capacity: int) -> float:
    """Nearly flat while the queue is short, and steep near its cap, so the last places go to the riskiest."""
    return cost / (1 - (depth / capacity) ** 2) if depth < capacity else cost


def least(losses: Mapping[str, float], permitted: Iterable[str]) -> str:
    """In a tie, the route that asks least of others, and not releasing before releasing."""
    return min(permitted, key=lambda route: (losses[route], _TIE_ORDER[route]))
