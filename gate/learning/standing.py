"""An agent's standing: its model names, and the holds that are in force. Only this module makes a hold.

The learner gives each observation to the detectors, which keep their own evidence and return alarms. It
brings those here, where an alarm, an operator's order or a withdrawal that a new name inherits becomes a hold
and is announced. Later labels are credited to each hold until it ends. The controller only reads the result.

A hold withdraws the automatic answer, suspends a repair route or, for `accuracy_fell`, only keeps an alert
firing. Each has an id, and ends alone: no hold takes another in, however their scopes overlap. Time never
ends one. An operator can, and so can evidence that was gathered after it began. Where the hold is about the
quality of drafts, that evidence must also show the model to be as good as before. If it is not, the hold
stays until an operator ends it, which accepts the new level.
"""

from collections.abc import Collection
from hashlib import blake2b
from typing import Literal

import msgspec

from gate.learning.alarms import Alarm, Alert
from gate.learning.levels import ODDS, Comparison, Levels
from gate.learning.status import Cause, Evidence, HoldStatus
from gate.learning.trace import Scope, Standing
from gate.messages.decode import Refusal
from gate.policy.learning import Withdrawal
from gate.policy.model import DEFAULT_FAMILY
from gate.state import Kind, State, parts_of

OTHER_MODELS = "(other)"

_ABOUT_QUALITY = ("miscalibration", "dead_signal", "low_accuracy", "accuracy_fell")
_MOST_DOUBLINGS = 6
_RELAPSE_SECONDS = 30 * 86_400.0
_ROUTE_OUTCOMES = 10
_MOST_NAMED = 10
_MOST_OPERATOR_HOLDS = 1_000
_GOOD_STANDING = Standing(None, frozenset())


class Hold(msgspec.Struct, array_like=True):
    model: str | None
    family: str | None
    route: str | None
    cause: Cause
    since: float
    evidence: Evidence
    relapses: int = 0
    outcomes: int = 0
    recovery: float = 0.0
    trial_at: float | None = None
    """When exploration may try the route again."""
    on_trial: bool = False
    listed: list[str] = []
    """For a hold on the default family: the families that were not part of it at the time."""
    id: str = ""
    comparison: Comparison | None = None
    awaits_acceptance: bool = False

    @property
    def withdraws(self) -> bool:
        return self.route is None and self.cause != "accuracy_fell"

    @property
    def is_about_quality(self) -> bool:
        return self.cause in _ABOUT_QUALITY

    def overlaps(self, model: str | None, family: str | None) -> bool:
        pairs = ((model, self.model), (family, self.family))
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    def lies_within(self, model: str | None, family: str | None) -> bool:
        return model in (None, self.model) and family in (None, self.family)

    def __str__(self) -> str:
        return f"{self.id} ({self.cause}, model {self.model or '(all)'}, family {self.family or '(all)'})"


class _Record(msgspec.Struct, array_like=True):
    models: list[str] = []
    holds: list[Hold] = []
    ended: list[Hold] = []
    """The latest hold of each scope that has ended, with `since` as its end: a relapse waits longer."""
    placed: int = 0


_STANDING = Kind("learn.standing", _Record)


class Holds:
    def __init__(self, state: State, settings: Withdrawal, families: Collection[str], alert: Alert) -> None:
        self._families = families
        self._state = state
        self._settings = settings
        self._alert = alert
        self._levels = Levels(state)
        state.on_timer(_STANDING, self._start_trials)

    def models(self, agent: str) -> list[str]:
        return self._record(agent).models

    def all(self, agent: str) -> list[Hold]:
        return self._record(agent).holds

    def covers(self, hold: Hold, model: str, family: str | None) -> bool:
        # The shared record cannot tell a new name from an old one, so every model's hold covers it.
        if hold.model not in (None, model) and model != OTHER_MODELS:
            return False
        if hold.family in (None, family):
            return True
        # A policy that drops a family, or lists a new one, moves its proposals. The hold goes with them.
        if hold.family == DEFAULT_FAMILY:
            return family is not None and family not in hold.listed
        return family == DEFAULT_FAMILY and hold.family not in self._families

    def over(self, scope: Scope) -> list[Hold]:
        """Of every kind."""
        return [it for it in self.all(scope.agent) if self.covers(it, scope.model, scope.family)]

    def covering(self, scope: Scope, route: str | None = None) -> list[Hold]:
        """The withdrawals, or the suspensions of `route`."""
        return [it for it in self.over(scope) if (it.route == route if route else it.withdraws)]

    def standing(self, scope: Scope) -> Standing:
        if not self.all(scope.agent):
            return _GOOD_STANDING
        holds = self.over(scope)
        suspended = frozenset(hold.route for hold in holds if hold.route)
        resting = {hold.route for hold in holds if not hold.on_trial}
        cause = next((hold.cause for hold in holds if hold.withdraws), None)
        ids = tuple(hold.id for hold in holds if hold.withdraws or hold.route)
        return Standing(cause, suspended, suspended - resting, ids[:_MOST_NAMED])

    def add_model(self, agent: str, model: str, now: float) -> None:
        """It takes on the withdrawals of the models in use, so that a change of name escapes none."""
        record = self._record(agent)
        sources = [it for it in record.holds if it.withdraws and it.model in record.models]
        record.models.append(model)
        self._save(agent, record)
        for it in sources if model != OTHER_MODELS else ():
            origin = {"inherited_from": it.model, "inherited_hold": it.id} | {
                name: it.evidence[name]
                for name in ("inherited_from", "inherited_hold", "operator", "note")
                if name in it.evidence
            }
            heir = Hold(model, it.family, None, it.cause, now, origin, listed=it.listed)
            heir.comparison = it.comparison and it.comparison.afresh()
            self.place(agent, heir)

    def remove_model(self, agent: str, model: str) -> None:
        record = self._record(agent)
        record.models.remove(model)
        record.ended = [hold for hold in record.ended if hold.model != model]
        self._save(agent, record)

    def on_alarm(self, agent: str, model: str | None, alarm: Alarm, now: float) -> Hold:
        return self.place(agent, Hold(model, alarm.family, alarm.route, alarm.cause, now, alarm.evidence))

    def on_order(
        self, agent: str, model: str | None, family: str | None, route: str | None, by: Evidence, now: float
    ) -> Hold:
        if sum(hold.cause == "operator" for hold in self.all(agent)) >= _MOST_OPERATOR_HOLDS:
            raise Refusal(f"{agent!r} has {_MOST_OPERATOR_HOLDS} withdrawals by operators: lift some first")
        return self.place(agent, Hold(model, family, route, "operator", now, by))

    def place(self, agent: str, hold: Hold) -> Hold:
        """Returns the hold in force: an earlier one, if that has the same scope, kind and operator."""
        record = self._record(agent)
        if twin := next((it for it in record.holds if _identity(it) == _identity(hold)), None):
            return twin
        if hold.cause != "operator":
            record.ended = [it for it in record.ended if hold.since - it.since < _RELAPSE_SECONDS]
            earlier = [it.relapses + 1 for it in record.ended if _is_relapse(hold, it)]
            hold.relapses = min(max(earlier, default=0), _MOST_DOUBLINGS)
            if hold.route is not None:
                hold.trial_at = hold.since + self._settings.retry_route_after * 2**hold.relapses
        if hold.family == DEFAULT_FAMILY and not hold.listed:
            hold.listed = list(self._families)
        if hold.is_about_quality:
            self.comparison(agent, hold)
        record.holds.append(hold)
        record.placed += 1
        hold.id = _id(agent, hold, record.placed)
        self._save(agent, record)
        event = "withdrawn" if hold.withdraws else "suspended" if hold.route else "warning"
        self._announce(event, agent, hold, hold.cause, hold.evidence)
        return hold

    def comparison(self, agent: str, hold: Hold) -> Comparison | None:
        if hold.comparison is None and hold.model:
            hold.comparison = self._levels.freeze(agent, hold.model, hold.family)
        return hold.comparison

    def meant(
        self,
        agent: str,
        model: str | None,
        family: str | None,
        route: str | None,
        operator: str,
        cause: Literal["operator", "drift"] | None,
    ) -> list[Hold]:
        """What a reinstatement without an id ends.

        It undoes the withdrawal with the same words, the operator's own first. Failing that, it ends those
        within its scope: the gate's own if they stop anything, or else all. With a `cause` it means one hold
        with exactly that scope.
        """
        held = [it for it in self.all(agent) if it.route == route]
        if cause:
            held = [it for it in held if (it.cause == "operator") == (cause == "operator")]
        exact = [it for it in held if (it.model, it.family) == (model, family)]
        ordered = [it for it in exact if it.cause == "operator"]
        own = [it for it in ordered if it.evidence.get("operator") == operator]
        within = [it for it in held if it.lies_within(model, family)]
        if any(it.cause != "operator" and (it.withdraws or it.route) for it in within):
            within = [it for it in within if it.cause != "operator"]
        found = own or (exact if cause else ordered or within)
        if cause and len(found) > 1:
            raise Refusal(f"that could mean {_listed(found)}: name one as the hold")
        if not found and (wider := [it for it in held if it.overlaps(model, family)]):
            raise Refusal(
                f"no hold has that scope, and a part of one cannot be ended. It meets {_listed(wider)}: "
                "first withdraw what should stay withdrawn, then name the hold to end"
            )
        return found

    def named(self, agent: str, hold_id: str) -> Hold:
        if hold := next((it for it in self.all(agent) if it.id == hold_id), None):
            return hold
        in_force = _listed(self.all(agent)) or "none"
        raise Refusal(f"hold: {agent!r} has no hold {hold_id!r}, which may have ended. In force: {in_force}")

    def lift(self, agent: str, hold: Hold, now: float, operator: str | None = None) -> None:
        record = self._record(agent)
        record.holds.remove(hold)
        if hold.cause != "operator":
            record.ended = [it for it in record.ended if _identity(it) != _identity(hold)]
            record.ended.append(msgspec.structs.replace(hold, since=now, evidence={}, comparison=None))
        self._save(agent, record)
        evidence: Evidence = {"withdrawn_for": hold.cause, "withdrawn_at": hold.since}
        if operator is None:
            evidence |= {"outcomes": hold.outcomes, "recovery": round(hold.recovery, 2)}
            evidence |= _quality(hold, has_recovered=True) if hold.comparison else {}
        else:
            evidence["operator"] = operator
            if hold.model and is_accepted_by_ending(hold):
                evidence |= _quality(hold) | {"quality": "accepted as the new level"}
                self._levels.forget(agent, hold.model, hold.family)
        event = "resolved" if hold.cause == "accuracy_fell" else "reinstated"
        self._announce(event, agent, hold, "recovered" if operator is None else "operator", evidence)

    def credit(self, agent: str, hold: Hold, recovery: float, now: float) -> bool:
        """Count one outcome towards the end of `hold`. Returns whether it has ended."""
        hold.outcomes += 1
        # The floor keeps a long bad spell from outweighing a real recovery for ever.
        hold.recovery = max(hold.recovery + recovery, -ODDS)
        outcomes_needed, recovery_needed = self._needs(hold)
        is_due = hold.outcomes >= outcomes_needed
        if is_due and hold.is_about_quality:
            as_before = hold.comparison.evidence if hold.comparison else -ODDS
            if as_before <= -ODDS and hold.withdraws and not hold.awaits_acceptance:
                hold.awaits_acceptance = True
                self._announce("warning", agent, hold, "awaits_acceptance", _quality(hold))
            is_due = as_before >= ODDS
        if is_due and hold.recovery >= recovery_needed and not self._needs_operator(hold):
            self.lift(agent, hold, now)
            return True
        self.save(agent)
        return False

    def save(self, agent: str) -> None:
        """After a change to one of the agent's holds."""
        self._save(agent, self._record(agent))

    def _start_trials(self, key: str, now: float) -> None:
        agent = parts_of(key)[1]
        for hold in self.all(agent):
            if hold.trial_at is not None and hold.trial_at <= now:
                hold.trial_at, hold.on_trial = None, True
        self.save(agent)

    def status(self, agent: str, hold: Hold) -> HoldStatus:
        (outcomes_needed, recovery_needed), compared = self._needs(hold), hold.comparison
        return {
            "id": hold.id,
            "model": hold.model,
            "family": hold.family,
            "route": hold.route,
            "cause": hold.cause,
            "since": hold.since,
            "evidence": dict(hold.evidence),
            "is_idle": hold.model is not None and not {hold.model, OTHER_MODELS} & {*self.models(agent)},
            "needs_operator": self._needs_operator(hold),
            "outcomes": hold.outcomes,
            "outcomes_needed": outcomes_needed,
            "recovery": hold.recovery,
            "recovery_needed": recovery_needed,
            "awaits_acceptance": is_accepted_by_ending(hold),
            "accuracy_before": compared.before.estimate() if compared else None,
            "accuracy_since": compared.recent.estimate() if compared else None,
        }

    def _needs(self, hold: Hold) -> tuple[int, float]:
        if hold.cause in ("operator", "accuracy_fell"):
            return 0, 0.0
        if hold.cause == "outcomes_silent":
            return self._settings.silence.audits, 0.0
        outcomes = self._settings.min_outcomes if hold.route is None else _ROUTE_OUTCOMES
        return outcomes << hold.relapses, ODDS

    def _needs_operator(self, hold: Hold) -> bool:
        is_manual = self._settings.reinstatement == "manual" and hold.cause != "accuracy_fell"
        return is_manual or hold.cause == "operator" or (hold.awaits_acceptance and not hold.comparison)

    def _announce(self, event: str, agent: str, hold: Hold, cause: str, evidence: Evidence) -> None:
        scope = {"agent": agent, "model": hold.model, "family": hold.family}
        route = {} if hold.route is None else {"route": hold.route}
        self._alert(
            {"event": event, **scope, "cause": cause, **route, "hold": hold.id, "evidence": {**evidence}}
        )

    def _record(self, agent: str) -> _Record:
        record = _STANDING.get(self._state, agent) or _Record()
        if record.holds and not record.placed:  # formats 1 and 2 have no ids
            for hold in record.holds:
                record.placed += 1
                hold.id = _id(agent, hold, record.placed)
        return record

    def _save(self, agent: str, record: _Record) -> None:
        due = min((hold.trial_at for hold in record.holds if hold.trial_at is not None), default=None)
        self._state.put(_STANDING.key(agent), record, due)


def is_accepted_by_ending(hold: Hold) -> bool:
    return hold.awaits_acceptance or hold.cause == "accuracy_fell"


def _id(agent: str, hold: Hold, number: int) -> str:
    """Unlike a plain number, it names no other agent's hold, and a slip in typing names none."""
    return "h-" + blake2b(f"{agent} {number} {float(hold.since)}".encode(), digest_size=4).hexdigest()


def _listed(holds: list[Hold]) -> str:
    return ", ".join(map(str, holds[:_MOST_NAMED])) + ", and more" * (len(holds) > _MOST_NAMED)


def _quality(hold: Hold, *, has_recovered: bool = False) -> Evidence:
    if (compared := hold.comparison) is None:
        return {"quality": "unknown, as no audit shows how good it was before"}
    now = compared.streak if has_recovered else compared.recent
    return {
        "quality": "as good as before" if has_recovered else "worse than before, or below min_accuracy",
        "accuracy_before": round(compared.before.value, 4),
        "accuracy": round(now.value, 4) if now.weight else None,
    }


def _kind(hold: Hold) -> str:
    """Holds of one kind end on the same evidence."""
    return "miscalibration" if hold.cause == "dead_signal" else hold.cause


def _identity(hold: Hold) -> tuple[object, ...]:
    return hold.model, hold.family, hold.route, _kind(hold), hold.evidence.get("operator")


def _is_relapse(hold: Hold, ended: Hold) -> bool:
    is_alike = (hold.route, _kind(hold)) == (ended.route, _kind(ended))
    return is_alike and ended.overlaps(hold.model, hold.family)
