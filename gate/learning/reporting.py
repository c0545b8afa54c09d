"""Gathers an agent's status from the learning parts."""

from dataclasses import dataclass

import msgspec

from gate.learning.drafts import Drafts
from gate.learning.early_warning import EarlyWarning
from gate.learning.error_cap import ErrorCaps
from gate.learning.estimates import Tally
from gate.learning.figures import Figures, ShadowSummary
from gate.learning.judges import Judges
from gate.learning.recent_figures import RecentFigures, Window
from gate.learning.repairs import ROUTES, Repairs
from gate.learning.route_watch import RouteWatch
from gate.learning.scorecard import Scorecards, quality
from gate.learning.silence import SilenceWatch
from gate.learning.standing import Holds
from gate.learning.status import Accuracy, AgentStatus, Cause, FamilyStatus, ModelStatus, RouteStatus
from gate.learning.trace import Scope
from gate.policy.model import DEFAULT_FAMILY, Policy


@dataclass(frozen=True)
class Reporter:
    policy: Policy
    threshold: float
    holds: Holds
    cards: Scorecards
    drafts: Drafts
    repairs: Repairs
    routes: RouteWatch
    warning: EarlyWarning
    silence: SilenceWatch
    judges: Judges
    caps: ErrorCaps
    figures: RecentFigures

    def agent(self, agent: str) -> AgentStatus:
        models = {model: self._model(agent, model) for model in self.holds.models(agent)}
        quiet, holds = (
            self.silence.read(agent),
            [self.holds.status(agent, it) for it in self.holds.all(agent)],
        )
        stopped = [self._withdrawn(agent, model, None) for model in models or [""]]
        is_partly = any(not (it["is_idle"] or it["route"] or it["cause"] == "accuracy_fell") for it in holds)
        return {
            "withdrawn": "all" if all(stopped) else "part" if is_partly else None,
            "holds": [it for it in holds if it["cause"] != "accuracy_fell"],
            "falls": [it for it in holds if it["cause"] == "accuracy_fell"],
            "drift_threshold": self.threshold,
            "audit_rate": max((it["audit_rate"] for it in models.values()), default=self.policy.audit_rate),
            "audit_reserve": self.warning.reserve(agent),
            "warnings": self.warning.pulse(agent).warnings,
            "unanswered_audits": quiet.unanswered,
            "silent": quiet.warned_after is not None,
            "last_outcome_at": quiet.last_outcome_at,
            "models": models,
            "error_caps": self.caps.status(agent),
        }

    def _model(self, agent: str, model: str) -> ModelStatus:
        listed = dict.fromkeys([*self.policy.families, DEFAULT_FAMILY])
        scopes = [scope for family in listed if self.cards.has(scope := Scope(agent, model, family))]
        window = self.figures.window(agent, model)
        shadow = window.shadow
        families = {scope.family: self._family(scope, window) for scope in scopes}
        evidence = [it["drift_evidence"] for it in families.values()]
        raised = self.warning.pulse(agent).raised.get(model)
        return {
            **quality(map(self.cards.card, scopes)),
            **_accuracy(window),
            "figures": msgspec.to_builtins(window.live.summary()),
            "shadow": msgspec.to_builtins(ShadowSummary.of(shadow.summary())) if shadow.counts else None,
            "withdrawn": self._withdrawn(agent, model, None),
            "drift_evidence": max([self.drafts.evidence(agent, model), *evidence]),
            "audit_rate": self.warning.audit_rate(agent, model),
            "warning": raised.cause if raised else None,
            "families": families,
            "judges": self.judges.status(agent, model),
        }

    def _family(self, scope: Scope, window: Window) -> FamilyStatus:
        actions = {action: 0 for family, action in window.drafts if action and family == scope.family}
        actions |= self.drafts.actions(scope)
        card, proposals = self.cards.card(scope), self.cards.proposals(scope)
        return {
            **quality([card]),
            **_accuracy(window, scope.family),
            "withdrawn": self._withdrawn(scope.agent, scope.model, scope.family),
            "suspended": sorted(self.holds.standing(scope).suspended),
            "proposals": proposals,
            "labels": card.labels + card.history,
            "ignored_labels": card.ignored,
            "corrections": card.corrections,
            "complaints": card.complaints,
            "label_coverage": min(1.0, card.labels / proposals) if proposals else 0.0,
            "last_outcome_at": card.last_outcome_at,
            "drift_evidence": self.drafts.evidence(scope.agent, scope.model, scope.family),
            "actions": {
                it: {"labels": count, **_accuracy(window, scope.family, it)} for it, count in actions.items()
            },
            "weights": self.drafts.weights(scope),
            "routes": {it: self._route(scope, it) for it in ROUTES if self.policy.routes.repair(it)},
        }

    def _route(self, scope: Scope, route: str) -> RouteStatus:
        fix, spoil = self.repairs.fix_and_spoil(scope, route)
        return {
            "fix": fix,
            "spoil": spoil,
            "failure": self.repairs.results(scope, route).failure,
            "labels": self.repairs.counts(scope, route).labels,
            "suspended": bool(self.holds.covering(scope, route)),
            "drift_evidence": self.routes.evidence(scope, route),
        }

    def _withdrawn(self, agent: str, model: str, family: str | None) -> Cause | None:
        holds = self.holds.all(agent)
        return next((it.cause for it in holds if it.withdraws and self.holds.covers(it, model, family)), None)


def _accuracy(window: Window, *part: str) -> Accuracy:
    """`part` is a family, and perhaps one of its actions."""
    drafts = Tally()
    for names, figures in window.drafts.items():
        if names[: len(part)] == part:
            drafts.add(figures.wrong_drafts)
    found = Figures(wrong_drafts=drafts).accuracy()
    return {
        "accuracy": found.estimate if found else None,
        "accuracy_interval": msgspec.to_builtins(found),
        "window": {"since": window.since, "proposals": drafts.cases, "labels": drafts.labels},
    }
