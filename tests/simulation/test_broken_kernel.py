"""Breaks the kernel on purpose, one promise at a time. A checker that noticed nothing would prove nothing."""

import dataclasses
import itertools
from decimal import Decimal
from functools import cache

import pytest

from gate.authority import budgets, conditions, table, tool_results
from gate.authority.budgets import Budgets
from gate.authority.releases import Releases
from gate.authority.ruling import Ruling
from gate.controller import advance, checking, consulting, dispatch, facts, pricing, revision, serving
from gate.controller.context import Context
from gate.controller.handlers import intake, outcomes, proposals, reviews
from gate.learning.error_cap import ErrorCaps
from gate.learning.learner import Learner
from gate.learning.standing import Holds
from gate.learning.trace import Standing
from gate.policy.model import Policy
from gate.state import State
from tests.simulation.host import replay, simulate
from tests.simulation.world import RecordsWorld, ScarceWorld, World
from tests.support.checker import check

SEEDS = range(120)


def returning(value):
    return lambda real: lambda *arguments, **named: value


def allow_what_has_no_grant(real):
    def rule(*arguments):
        ruling = real(*arguments)
        return Ruling("allow", "granted") if ruling.reason == "no_grant" else ruling

    return rule


def count_one_reviewer_twice(_real):
    return lambda ctx, case, reviewer: {f"{name}+": at for name, at in case.approvals.items()}


def keep_through_a_revision(name):
    def broken(real):
        def replace_version(ctx, case, form):
            kept = getattr(case, name)
            real(ctx, case, form)
            setattr(case, name, kept)

        return replace_version

    return broken


def count_old_approvals(real):
    def on_review(ctx, review, sent):
        case, approval = ctx.case_of_decision(review.agent, review.decision_id), reviews._approval
        kept = dict(case.approvals) if case else {}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reviews, "_approval", lambda *given: kept | approval(*given))
            patch.setattr(
                reviews,
                "advance",
                lambda ctx, case, version, *_: advance.advance(ctx, case, version, "approval"),
            )
            real(ctx, review, sent)

    return on_review


def take_any_digest(real):
    def on_review(ctx, review, sent):
        case = ctx.case_of_decision(review.agent, review.decision_id)
        real(ctx, review if case is None else Shown(review, case.digest), sent)

    return on_review


@dataclasses.dataclass
class Shown:
    review: object
    digest: str

    def __getattr__(self, name):
        return getattr(self.review, name)


def ignore_the_stopping_rule(name):
    return lambda real: lambda *arguments: None if (rule := real(*arguments)) == name else rule


def lose_the_receipts_of_repairs(real):
    return lambda ctx, case, proposal, choice, ruling: (
        None if choice.route == "retrieve" else real(ctx, case, proposal, choice, ruling)
    )


def take_the_greatest_loss(_real):
    return lambda losses: max(losses, key=losses.get)


def set_no_timer(_real):
    return lambda ctx, case: ctx.state.put(case.key, case)


def forget_whose_budget(real):
    serial = itertools.count()
    return lambda grant, each, *rest: (
        real(grant, each, *rest) + (str(next(serial)),) * (each in ("thread", "subject"))
    )


def make_up_a_fact(real):
    sound = {"status": "done", "fact": {"status": "idle", "debt": 0, "made": "up"}}
    return lambda case, reply: real(case, reply.model_copy(update=sound))


def overlook(*wants):
    return lambda real: lambda *arguments: None if (want := real(*arguments)) in wants else want


def mind_only_what_is_likely_wrong(real):
    return lambda *arguments: real(*arguments) if arguments[-1] else None


def decline_what_a_review_is_too_slow_for(real):
    def impose(forced, options):
        is_slow = forced.route == "human" and "human" in options and options["human"].barred == "too_slow"
        return real(pricing.Choice("declined", "abstain", "too_slow") if is_slow else forced, options)

    return impose


def take_any_reply_for_the_check(real):
    def note_repair(case, proposal, claims, passed, reason):
        real(case, proposal, claims, passed, reason)
        checking.note_check(case, proposal, passed, reason)

    return note_repair


def end_the_overlapping_holds_too(real):
    def reinstate(learner, agent, model, family, route, operator, now, cause, hold_id):
        ended = real(learner, agent, model, family, route, operator, now, cause, hold_id)
        for hold in list(learner.holds.all(agent)) if hold_id else ():
            real(learner, agent, None, None, None, operator, now, None, hold.id)
        return ended

    return reinstate


def drop_what_a_wider_hold_covers(real):
    def place(holds, agent, hold):
        wider = (it for it in holds.all(agent) if it.withdraws and hold.lies_within(it.model, it.family))
        return next(wider, None) or real(holds, agent, hold)

    return place


def take_a_judge_for_an_auditor(real):
    def join(ctx, case, outcome):
        real(
            ctx, case, outcome if outcome.correct is None else outcome.model_copy(update={"source": "audit"})
        )

    return join


def take_any_turn_for_a_result(real):
    return lambda turns: real([it.model_copy(update={"role": "tool"}) if it.name else it for it in turns])


def overlook_the_error(real):
    def value(call, wanted):
        result = call.result and call.result.model_copy(update={"error": False})
        return real(dataclasses.replace(call, result=result), wanted)

    return value


def raise_every_limit(real):
    return lambda *arguments: 1_000 if type(value := real(*arguments)) is Decimal else value


def take_failures_for_harmless(_real):
    return lambda policy, call: policy.has_stake(call.name) and call.result and call.result.error


def help_break(broken):
    return "help", pricing._Pricing, "help_wanted", broken


BREAKS_WHERE_HELP_IS_SCARCE = {
    "a full queue releases work": help_break(overlook("queue_full")),
    "a nearly full queue releases work": help_break(overlook("queue_crowded")),
    "spent repairs release work": help_break(overlook("max_rounds", "futile")),
    "a spent budget releases work": help_break(overlook("max_spend")),
    "a route that is down releases work": help_break(overlook("suspended", "unserved")),
    "an action that was worth a review goes without": help_break(mind_only_what_is_likely_wrong),
    "a slow review is not offered": ("offered", pricing, "impose", decline_what_a_review_is_too_slow_for),
    "a repair's time-out reaches no person": ("offered", serving, "hands_over", returning(False)),
    "an unserved route is not named": ("unserved", serving, "saw_timeout", returning(None)),
    "a yes about a sum passes the action": ("verify", checking, "note_repair", take_any_reply_for_the_check),
    "a rewritten action needs no check": (
        "verify",
        checking,
        "note_rewrite",
        lambda real: lambda case, proposal: checking.note_check(case, proposal, True, None),
    ),
}
BREAKS_OF_RECORDS = {
    "the model's words are a fact": ("facts", tool_results, "_paired", take_any_turn_for_a_result),
    "a failed call gives a fact": ("facts", tool_results, "_value", overlook_the_error),
    "any order's record will do": ("facts", tool_results, "wanted_values", returning({"order": "A"})),
    "a write leaves a fact standing": ("facts", tool_results, "_check_conversation", returning(None)),
    "every action is atomic": ("facts", tool_results, "_changed_nothing", take_failures_for_harmless),
    "a release beside the conversation is missed": ("facts", Releases, "has_unseen", returning(False)),
    "a fact is no limit": ("grant", conditions, "_value_of", raise_every_limit),
    "any customer is the order's": ("grant", conditions, "_listed_in", returning(lambda *_: True)),
    "an old order is recent": ("grant", conditions, "_recent", returning(lambda *_: True)),
    "no time comes before another": ("denial", conditions, "_timed", returning(lambda *_: False)),
}
BREAKS = {
    "ending one hold ends others": ("holds", Learner, "reinstate", end_the_overlapping_holds_too),
    "a wider hold swallows a narrower": ("holds", Holds, "place", drop_what_a_wider_hold_covers),
    "caps are ignored": ("max_error", ErrorCaps, "terms", returning(None)),
    "a judge passes for an auditor": ("judges", outcomes, "_join", take_a_judge_for_an_auditor),
    "a missing grant is no obstacle": ("grant", table.Authority, "rule", allow_what_has_no_grant),
    "denials are not read": ("denial", table, "_denial", returning(None)),
    "budgets are not charged": ("budget", Budgets, "charge", returning(None)),
    "keys are not kept": ("idempotency", table, "_idempotency_key", returning(None)),
    "one reviewer counts twice": ("approvals", reviews, "_other_valid_approvals", count_one_reviewer_twice),
    "approvals never lapse": ("approvals", Context, "approval_lifetime", lambda real: 1e9),
    "approvals survive an edit": ("approvals", intake, "on_review", count_old_approvals),
    "a review may name any digest": ("approvals", intake, "on_review", take_any_digest),
    "the digest is stale": ("digest", revision, "replace_version", keep_through_a_revision("digest")),
    "withdrawals are ignored": ("withdrawal", Holds, "standing", returning(Standing(None, frozenset()))),
    "deadlines are ignored": ("deadline", advance, "_is_past_deadline", returning(False)),
    "required monitors are not asked": ("monitor", consulting, "ask", returning(False)),
    "repeats pass for new": ("one_ending", intake, "_is_new", returning(True)),
    "waits never time out": ("one_ending", Context, "save", set_no_timer),
    "receipts are lost": ("receipt", dispatch, "write_receipt", lose_the_receipts_of_repairs),
    "risk is understated": ("losses", pricing, "risk", lambda real: lambda claims: 0.9 * real(claims)),
    "the worst route is taken": ("least_loss", pricing, "least", take_the_greatest_loss),
    "rounds are not capped": (
        "max_rounds",
        pricing._Pricing,
        "_stopping_rule",
        ignore_the_stopping_rule("max_rounds"),
    ),
    "spending is not capped": (
        "max_spend",
        pricing._Pricing,
        "_stopping_rule",
        ignore_the_stopping_rule("max_spend"),
    ),
    "cancelled cases stay open": ("cancel", proposals, "OPEN", lambda real: frozenset()),
    "a grant's `after` always holds": (
        "grant",
        Releases,
        "has",
        lambda real: lambda *it, widely: real(*it, widely=widely) if widely else True,
    ),
    "releases are not noted": ("denial", Releases, "add", returning(None)),
    "a thread's or a subject's budget is new each time": ("budget", budgets, "_names", forget_whose_budget),
    "a shell line is judged by its first command": (
        "grant",
        conditions,
        "runs_only",
        lambda real: lambda patterns, line: real(patterns, line.split("&&")[0]),
    ),
    "a denial reads no shell line": ("denial", conditions, "runs_any", returning(False)),
    "facts never grow old": (
        "facts",
        facts,
        "lacking",
        lambda real: (
            lambda ctx, case, proposal: [] if ctx.facts(case, proposal) else real(ctx, case, proposal)
        ),
    ),
    "a failed lookup gives a fact": ("facts", facts, "take", make_up_a_fact),
    "no check is required": ("verify", checking, "is_required", returning(False)),
    "a no passes for a yes": (
        "verify",
        checking,
        "note_check",
        lambda real: lambda case, proposal, *_: real(case, proposal, True, None),
    ),
    "reviews are not capped": ("review_cap", Policy, "review_capacity", returning(1_000)),
}


@cache
def sound_run(seed=0, kind=World):
    return simulate(seed, proposals=60, kind=kind)


WORLDS = {World: BREAKS, ScarceWorld: BREAKS_WHERE_HELP_IS_SCARCE, RecordsWorld: BREAKS_OF_RECORDS}


@pytest.mark.parametrize("name", [name for breaks in WORLDS.values() for name in breaks])
def test_the_checker_notices_that(name, monkeypatch):
    kind = next(kind for kind, breaks in WORLDS.items() if name in breaks)
    promise, owner, attribute, broken = WORLDS[kind][name]
    monkeypatch.setattr(owner, attribute, broken(getattr(owner, attribute)))
    for seed in SEEDS:
        run = simulate(seed, proposals=60, kind=kind)
        if any(violation.promise == promise for violation in check(run.policy, run.log)):
            break
    else:
        pytest.fail(f"no run broke the promise {promise}")
    monkeypatch.undo()
    run = sound_run(seed, kind)
    assert check(run.policy, run.log) == []


def test_the_replay_notices_state_that_is_never_stored(monkeypatch):
    def differs(run):
        with monkeypatch.context() as patch:
            patch.setattr(
                State, "drain", lambda state: [it for it in drain(state) if "budget" not in it.key[:6]]
            )
            return replay(run, 0, batch=5)[0] != run.outputs

    drain = State.drain
    assert any(differs(simulate(seed)) for seed in SEEDS)


def test_the_checker_notices_a_dead_letter_that_blames_the_gate():
    run, letter = sound_run(), {"topic": "results", "error": "the gate failed on this record (KeyError)"}
    assert [it.promise for it in check(run.policy, [*run.log, ("dead-letter", letter, 0)])] == ["gate_failed"]


def test_the_checker_notices_a_release_that_was_written_twice():
    run = sound_run()
    release = next(record for record in run.log if record[0] == "answer")
    assert [it.promise for it in check(run.policy, [*run.log, release])] == ["receipt"]


def test_the_checker_takes_topics_one_after_the_other():
    run = sound_run()
    assert check(run.policy, sorted(run.log, key=lambda record: record[0]), one_partition=False) == []
