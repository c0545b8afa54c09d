"""Which evidence is in force: rank, age, supersession and amendments, as the policy defines them."""

from msgspec import Struct

from gate.messages.content import Evidence
from gate.monitors.base import Surroundings, excerpt
from gate.policy.globs import Glob
from gate.policy.monitoring import EvidenceSettings, SourceRule

_CLOCK_SKEW_SECONDS = 86_400.0  # a bare date is midnight UTC, which may be ahead of the gate's clock
_UNLISTED = SourceRule(match="*")


class Cited(Struct, frozen=True):
    item: Evidence
    rank: int
    superseded: str | None
    """Why it is no longer in force, like `stale`."""
    stale: str | None
    missing_amendments: list[str]
    amendments: list[str]
    """Those that are cited, and win a disagreement with it."""

    @property
    def is_live(self) -> bool:
        return self.superseded is None and self.stale is None

    @property
    def name(self) -> str:
        return excerpt(self.item.source) if self.item.source else "a source without a name"


class Sources:
    def __init__(self, settings: EvidenceSettings) -> None:
        self._rules = [(Glob(rule.match), rule) for rule in settings.sources]
        self._max_age = settings.max_age

    def weigh(self, evidence: list[Evidence] | None, context: Surroundings) -> list[Cited]:
        if not evidence:
            return []
        return context.once("sources", evidence, lambda it: self._weigh(it, context.now))

    def _weigh(self, evidence: list[Evidence], now: float) -> list[Cited]:
        ruled, ranks = [(item, self._rule(item.source)) for item in evidence], {}
        successors: dict[str | None, tuple[int, str]] = {}
        for item, rule in ruled:
            ranks[item.source] = rule.rank
            for old in item.supersedes or ():
                if old != item.source and (old not in successors or rule.rank > successors[old][0]):
                    successors[old] = rule.rank, item.source or "a later source"
        cited = []
        for item, rule in ruled:
            successor = rule.superseded_by or item.superseded_by
            if successor == item.source:  # a rule for terms/* may name terms/v7 as the successor
                successor = None
            # A blog post cannot retire the contract by saying so.
            if not successor and item.source in successors and successors[item.source][0] >= rule.rank:
                successor = successors[item.source][1]
            superseded = f"is superseded by {excerpt(successor)}" if successor else None
            missing, amendments = [], []
            for it in (*rule.amended_by, *(item.amended_by or ())):
                if it not in ranks:
                    missing.append(it)
                elif it != item.source and (it in rule.amended_by or ranks[it] >= rule.rank):
                    amendments.append(it)
            stale = self._staleness(item, rule, now)
            cited.append(Cited(item, rule.rank, superseded, stale, missing, amendments))
        return cited

    def _rule(self, source: str | None) -> SourceRule:
        for glob, rule in self._rules:
            if glob.matches(source or ""):
                return rule
        return _UNLISTED

    def _staleness(self, item: Evidence, rule: SourceRule, now: float) -> str | None:
        if item.expires is not None and item.expires <= now:
            return "has expired"
        if (max_age := rule.max_age or self._max_age) is None:
            return None
        if item.date is None or item.date > now + _CLOCK_SKEW_SECONDS:
            # The doubt counts against the claim either way: such support is void, such an objection stands.
            return None if item.stance == "contradicts" else "needs a date that is not in the future"
        return "is older than the policy allows" if now - item.date > max_age else None
