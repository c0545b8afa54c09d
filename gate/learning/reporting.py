"""Gathers an agent's status from the learning parts."""

import msgspec

from gate.learning.estimates import Tally
from gate.learning.figures import Figures, ShadowSummary
from gate.learning.learner import Learner
from gate.learning.recent_figures import Window
from gate.learning.repairs import ROUTES
from gate.learning.scorecard import quality
from gate.learning.status import Accuracy, AgentStatus, Cause, FamilyStatus, ModelStatus, RouteStatus
from gate.learning.trace import Scope
from gate.policy.model import DEFAULT_FAMILY


class Reporter:
    def __init__(self, learner: Learner) -> None:
        self.parts, self.policy, self.holds = learner, learner.policy, learner.holds

    def agent(self, agent: str) -> AgentStatus:
        models = {model: self._model(agent, model) for model in self.holds.models(agent)}
        waiting, holds = (
            self.parts.silence.read(agent),
            [self.holds.status(agent, it) for it in self.holds.all(agent)],
        )
        stopped = [self._withdrawn(agent, model, None) for model in models or [""]]
        is_partly = any(not (it["is_idle"] or it["route"] or it["cause"] == "accuracy_fell") for it in holds)
        return {
            "withdrawn": "all" if all(stopped) else "part" if is_partly else None,
            "holds": [it for it in holds if it["cause"] != "accuracy_fell"],
            "falls": [it for it in holds if it["cause"] == "accuracy_fell"],
            "drift_threshold": self.parts.threshold,
            "audit_rate": max((it["audit_rate"] for it in models.values()), default=self.policy.audit_rate),
            "audit_reserve": self.parts.audits.reserve(agent),
            "warnings": self.parts.audits.spending(agent).warnings,
            "unanswered_audits": waiting.unanswered,
            "silent": waiting.warned_after is not None,
            "last_outcome_at": waiting.last_outcome_at,
            "models": models,
            "error_caps": self.parts.caps.status(agent),
        }

    def _model(self, agent: str, model: str) -> ModelStatus:
        listed = dict.fromkeys([*self.policy.families, DEFAULT_FAMILY])
        scopes = [scope for family in listed if self.parts.cards.has(scope := Scope(agent, model, family))]
        window = self.parts.figures.window(agent, model)
        shadow = window.shadow
        families = {scope.family: self._family(scope, window) for scope in scopes}
        evidence = [it["drift_evidence"] for it in families.values()]
        raised = self.parts.audits.spending(agent).raised.get(model)
        return {
            **quality(map(self.parts.cards.card, scopes)),
            **_accuracy(window),
            "figures": msgspec.to_builtins(window.live.summary()),
            "shadow": msgspec.to_builtins(ShadowSummary.of(shadow.summary())) if shadow.counts else None,
            "withdrawn": self._withdrawn(agent, model, None),
            "drift_evidence": max([self.parts.drafts.evidence(agent, model), *evidence]),
            "audit_rate": self.parts.audits.audit_rate(agent, model),
            "warning": raised.cause if raised else None,
            "families": families,
            "judges": self.parts.judges.status(agent, model),
        }

    def _family(self, scope: Scope, window: Window) -> FamilyStatus:
        actions = {action: 0 for family, action in window.drafts if action and family == scope.family}
        actions |= self.parts.drafts.actions(scope)
        card, proposals = self.parts.cards.card(scope), self.parts.cards.proposals(scope)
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
            "drift_evidence": self.parts.drafts.evidence(scope.agent, scope.model, scope.family),
            "actions": {
                it: {"labels": count, **_accuracy(window, scope.family, it)} for it, count in actions.items()
            },
            "weights": self.parts.drafts.weights(scope),
            "routes": {it: self._route(scope, it) for it in ROUTES if self.policy.routes.repair(it)},
        }

    def _route(self, scope: Scope, route: str) -> RouteStatus:
        fix, spoil = self.parts.repairs.fix_and_spoil(scope, route)
        return {
            "fix": fix,
            "spoil": spoil,
            "failure": self.parts.repairs.results(scope, route).failure,
            "labels": self.parts.repairs.counts(scope, route).labels,
            "suspended": bool(self.holds.covering(scope, route)),
            "drift_evidence": self.parts.routes.evidence(scope, route),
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
