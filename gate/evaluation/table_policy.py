"""The policy for replaying a table: the user's or a stated default, cut down to what a table can show."""

from typing import Any, get_args

from gate.evaluation.table import PastCases
from gate.messages.jsontext import read_trusted
from gate.messages.receipts import REPAIR_ROUTES
from gate.policy.conditions import steps_of
from gate.policy.load import Edition, policy_from
from gate.policy.monitoring import Builtin
from gate.tables.cells import Numbers, shown
from gate.tables.fit import fit_to
from gate.tables.history import raise_problems
from gate.tables.rows import plain
from gate.tables.text import TableError

STAKES = {"low": 1.0, "medium": 5.0, "high": 20.0}
DEFAULT_LEVEL = "medium"
ROUTES = {"retrieve": {"cost": 0.15}, "verify": {"cost": 0.5}, "human": {"cost": 1.5, "error": 0.01}}

_MOST_NAMES = 1_000
_MOST_WARNINGS = 10
_READ_TEXT = ("novelty", "ambiguity", "arithmetic", "hedging", "completion")


def policy_for(past: PastCases, given: Edition | None) -> Edition:
    """Also spells the table's levels and signals as the policy does, and adds its notes to the table's."""
    fields = _default(past) if given is None else read_trusted(given.source)
    stakes = dict(STAKES if given is None else given.policy.consequences)
    _spell_levels(past, stakes, may_add=given is None)
    if given is None:
        lowest = min(stakes, key=stakes.__getitem__)
        fields["consequences"] = stakes
        fields["families"] = {name: {"consequence": lowest} for name in [*_names(past, "family"), "default"]}
    routes = fields["routes"]
    for route in REPAIR_ROUTES:
        if route not in past.repairs and routes.pop(route, None) and given:
            past.notes.append(f"The policy's route {route} is left out: the table has no {route}_correct.")
        elif route in past.repairs and not routes.get(route):
            past.notes.append(f"The policy has no route {route}, so the table's results for it are not used.")
            del past.repairs[route]
    monitors = fields["monitors"] = fields.get("monitors") or {}
    if monitors.pop("slow", None):
        past.notes.append("Slow monitors are not run on a table: put their scores in signals.NAME columns.")
    if not any("text" in case.example["draft"] or "claims" in case.example["draft"] for case in past.cases):
        unread = [it for it in _READ_TEXT if it in get_args(Builtin)]
        monitors["disabled"] = sorted({*monitors.get("disabled", ()), *unread})
    for agent in fields["agents"].values():
        (agent or {}).pop("shadow", None)
    # Every row has a label, and knows the result of one repair.
    fields |= {
        "shadow": False,
        "audit_rate": 1,
        "max_rounds": min(fields.get("max_rounds", 1), 1),
        "retention": 60,
    }
    fields.pop("reviewers", None)
    edition = policy_from(fields, "the policy for this table")
    warnings = fit_to(edition.policy, past.cases)
    past.notes += [f"{it[0].upper()}{it[1:]}." for it in warnings[:_MOST_WARNINGS]]
    if given is None:
        prices = ", ".join(f"{name} {it['cost']}" for name, it in routes.items())
        past.notes.append(
            "Without --policy, a wrong release costs "
            + ", ".join(f"{stake:g} at {name}" for name, stake in STAKES.items())
            + f" ({DEFAULT_LEVEL} unless the row says), and the routes cost: {prices}."
            + " The verdict depends on these."
        )
    return edition


def without_service_facts(edition: Edition) -> tuple[Edition, list[str]]:
    """A service knows today's records, not those of a past case, and unknown facts leave none to score."""
    waived = {name for name, it in edition.policy.facts.items() if not it.tools}
    if not waived:
        return edition, []

    def tests_one(value: Any) -> bool:
        if isinstance(value, dict):
            is_one = isinstance(value.get("fact"), str) and steps_of(value["fact"])[0] in waived
            return is_one or tests_one([*value.values()])
        return isinstance(value, list) and any(map(tests_one, value))

    fields = read_trusted(edition.source)
    fields["facts"] = {name: it for name, it in fields["facts"].items() if name not in waived}
    fields["denials"] = [it for it in fields.get("denials", ()) if not tests_one(it)]
    for grant in filter(tests_one, fields.get("grants", ())):
        conditions = grant["when"] if isinstance(grant["when"], list) else [grant["when"]]
        grant["when"] = [it for it in conditions if not tests_one(it)]
    note = (
        f"No service is asked about past cases, so the rules on the facts {', '.join(sorted(waived))} are "
        "taken to permit them all. The live gate holds more."
    )
    return policy_from(fields, "the policy for past cases"), [note]


def _default(past: PastCases) -> dict[str, Any]:
    signals: dict[str, list[float]] = {}
    for case in past.cases:
        for name, value in (case.example["draft"].get("signals") or {}).items():
            signals.setdefault(name, []).append(float(value))
    return {
        "version": 1,
        "routes": dict(ROUTES),
        "agents": {name: {} for name in _names(past, "agent")},
        "monitors": {"signals": {name: _declared(values) for name, values in signals.items()}},
        "learning": {"max_models": min(len(_names(past, "model")) + 1, _MOST_NAMES)},
    }


def _names(past: PastCases, column: str) -> list[str]:
    found = {case.agent if column == "agent" else case.example.get(column) for case in past.cases}
    if len(found) > _MOST_NAMES:
        raise TableError(
            f"the column {column} has {len(found):,} different values; the limit is {_MOST_NAMES:,}"
        )
    return sorted(name for name in found if name is not None)


def _declared(values: list[float]) -> dict[str, Any]:
    low, high = min(values), max(values)
    if low >= 0 and high <= 1:
        return {"higher_is": "unknown", "probability": True}
    return {"higher_is": "unknown", "min": low, "max": high if high - low > 1e-6 else low + 1}


def _spell_levels(past: PastCases, stakes: dict[str, float], *, may_add: bool) -> None:
    """A cell names a level in any case, or gives a stake as a number."""
    drafts = [(case.row, case.example["draft"]) for case in past.cases]
    numbers = Numbers(draft.get("consequence") for _, draft in drafts)
    spelt = {plain(name): name for name in stakes}
    by_stake, problems = {stake: name for name, stake in stakes.items()}, []
    for row, draft in drafts:
        cell = draft.get("consequence", DEFAULT_LEVEL if may_add else None)
        if cell is None or cell in stakes:
            level = cell
        elif (level := spelt.get(plain(cell))) is None:
            try:
                stake = numbers.read(cell)
            except ValueError:
                stake = 0.0
            if may_add and 0 < stake <= 1e15 and stake not in by_stake:
                by_stake[stake] = repr(stake)
                stakes[repr(stake)] = stake
            if (level := by_stake.get(stake)) is None:
                known = ", ".join(STAKES if may_add else stakes)
                other = "a positive number" if may_add else "the stake of one"
                problems.append(
                    f"row {row}: consequence: {shown(cell)} is neither one of {known} nor {other}"
                )
        if level is not None:
            draft["consequence"] = level
    raise_problems(problems)
