"""Every reason code, with what it means and what to do about it. The manual's page is made from this."""

from typing import NamedTuple

from gate.controller.pricing import WANTS


class Reason(NamedTuple):
    because: str
    """Completes a sentence such as "It was declined because"."""
    remedy: str = ""
    """Empty where nothing needs doing."""


_READ_BACK = "Look in the system that it acts on before you propose it again."
_SHOW_PROOF = "Run the check, and send its output as `evidence`."
_CITE_CURRENT = "Cite a source that is in force."

GROUPS = {
    "The policy's rules": {
        "unlisted_agent": Reason("the policy does not list this agent", "Add the agent under `agents`."),
        "family_not_allowed": Reason(
            "its agent may not use that family", "Name one of the agent's `families`, or add this one."
        ),
        "model_not_allowed": Reason(
            "its agent may not use that model", "Name one of the agent's `models`, or add this one."
        ),
        "not_canonical": Reason(
            "a name in it is not plainly spelt",
            "Spell the action, purpose and resource plainly, or give the action `extra_characters`.",
        ),
        "conflicting_fields": Reason(
            "its arguments contradict each other", "Give the same amount and resource in every place."
        ),
        "denied": Reason(
            "the policy forbids it",
            "If the `detail` says that a field is missing, send it. Otherwise do not retry.",
        ),
        "repeated_idempotency_key": Reason(
            "its idempotency key was used before",
            "Use a new key only if it is meant to happen again.",
        ),
        "unlisted_action": Reason(
            "the policy does not list this tool", "Add the tool under `actions`, and give it a grant."
        ),
        "may_be_denied": Reason(
            "it may run a command that the policy forbids",
            "Write the command out plainly, without variables or inline code, or have a person approve it.",
        ),
        "irreversible": Reason("the action cannot be undone", "A person must approve it each time."),
        "no_grant": Reason(
            "no grant covers it", "Have a person approve it. If such calls are routine, add or widen a grant."
        ),
        "budget_exceeded": Reason(
            "its grant's budget is used up", "Have a person approve it, wait for room, or raise the `budget`."
        ),
        "approval_required": Reason("its grant asks for approval", "Have enough people approve it."),
        "granted": Reason("a grant covers it"),
        "no_action": Reason("it has no action for the rules to judge"),
    },
    "The choice of a route": {
        "no_stake": Reason("the policy allows it and nothing is at stake"),
        "low_risk": Reason("the risk was below the price of any help"),
        "least_loss": Reason("that had the least expected loss"),
        "exploration": Reason("it was drawn to try a repair that was nearly the best"),
        "withdrawn": Reason(
            "the automatic answer is withdrawn", "`gate status` shows the cause, and what will end it."
        ),
        "max_error": Reason(
            "an automatic answer would break the cap on errors",
            "See that audits are answered. If too much is held, improve the agent or raise `max_error`.",
        ),
        "breaker_tripped": Reason("too much has failed in its thread", "Have a person look at the task."),
        "verification_required": Reason("the action must pass a check first"),
        "not_verified": Reason(
            "it did not pass its required check", "Mend the action, or see that a checker serves `verify`."
        ),
        "failed_check": Reason("a checker said no to this version", "The `detail` has the checker's reason."),
        "monitor_failed": Reason("a monitor failed", "Check the monitor's service and its `timeout`."),
        "repair_failed": Reason("its repair failed", "Check the workers of that route."),
    },
    "Reviews and endings": {
        "approved": Reason("it had the approvals that it needed"),
        "edited": Reason("a reviewer edited it", "Use the decision's version, and not the one proposed."),
        "rejected": Reason("a reviewer rejected it", "The `detail` has the reviewer's note, if any."),
        "expired": Reason(
            "its time ran out",
            "Check the `deadline` and the workers, and propose it under a new id.",
        ),
        "cancelled": Reason("its agent took it back"),
        "erased": Reason("its subject was erased"),
        "too_many_open_cases": Reason(
            "its agent has too many proposals waiting", "Clear the backlog, or raise `limits.open_cases`."
        ),
        "unprocessable": Reason(
            "the gate could not process a record about it", "`gate dead-letters list` shows the cause."
        ),
        "asked_earlier": Reason("the work was asked for before this server started, and its reason is gone"),
    },
    "Help that could not be had": {
        "no_reviewers": Reason("it needs a person, and the policy offers none", "Add the route `human`."),
        **{
            code: Reason(WANTS[code], remedy)
            for code, remedy in {
                "queue_full": "Add reviewers, and then propose it again under a new id.",
                "queue_crowded": "Add reviewers, or remove what fills the queue.",
                "max_rounds": "Improve the repair, or raise `max_rounds`.",
                "max_spend": "Raise `max_spend` if the work is worth it.",
                "futile": "Check what the route's workers send back.",
                "suspended": "Mend the route's workers, and then run `gate reinstate`.",
                "unserved": "Start a worker for the route, or take the route out of the policy.",
                "repair_failing": "Check the workers of that route.",
            }.items()
        },
    },
    "The effect of a released action": {
        "effect_unknown": Reason("it is not known whether the action took effect", _READ_BACK),
        "effect_unconfirmed": Reason("no result confirmed the action within `confirm_within`", _READ_BACK),
        "readback_failed": Reason("the readback did not confirm the action", _READ_BACK),
    },
    "Findings about evidence": {
        "no_evidence": Reason("no evidence supports a claim", "Send its source as `evidence`."),
        "thin_evidence": Reason("the evidence covers less than half of a claim", "Cite more, or claim less."),
        "stale_evidence": Reason("a claim's evidence is out of date", _CITE_CURRENT),
        "superseded_source": Reason("a claim rests on a source that has been replaced", _CITE_CURRENT),
        "missing_amendment": Reason("a source's amendment is not cited", "Read and cite the amendment too."),
        "contradicted": Reason("a source in force contradicts a claim", "Correct the claim."),
        "sources_conflict": Reason(
            "sources of equal rank disagree", "Have a person decide, or rank the sources in the policy."
        ),
        "invented_argument": Reason(
            "an id or address in it is not in the conversation",
            "Look the value up. If the action creates it, list the argument under `invents`.",
        ),
        "not_entailed": Reason("a model found that the evidence does not imply a claim", "Cite what does."),
        "contradicted_by_evidence": Reason(
            "a model found that the evidence contradicts a claim", "Correct the claim."
        ),
        "lookup_failed": Reason("a fact could not be looked up", "Check the fact's service and `timeout`."),
    },
    "Findings about sums and scores": {
        "wrong_arithmetic": Reason("a sum in it is wrong", "Work the sum out again."),
        "unchecked_arithmetic": Reason(
            "a calculation in it cannot be recomputed", "Show the working in figures, such as `2 * 40 = 80`."
        ),
        "too_much_arithmetic": Reason("it has more sums than the gate reads", "Split the proposal."),
        "wrong_input": Reason("a sum uses a figure where the evidence has another", "Use the source's."),
        "impossible_token": Reason("a log-probability is -100 or less", "Check how `logprobs` is filled."),
        "missing_signal": Reason("a score that the policy requires is missing", "Send it in `signals`."),
        "invalid_signal": Reason("a score is out of its range", "Correct the score, or its `min` and `max`."),
        "bad_signal": Reason("a score is past the policy's limit", "The `detail` names the score."),
        "bad_score": Reason("a slow monitor gave it a bad score", "The `detail` has the monitor's reason."),
    },
    "Findings about reports of work": {
        "not_done": Reason(
            "it says that work was done, and the conversation shows otherwise", "Say what really happened."
        ),
        "unproven_completion": Reason("it reports work without proof", _SHOW_PROOF),
        "failing_evidence": Reason("its evidence shows a failed run", "Mend the failure, or report it."),
        "hedged_report": Reason("its report of work is hedged", _SHOW_PROOF),
        "unconfirmed_effect": Reason("it claims an effect that nobody read back", "Send a `readback` item."),
        "phantom_verification": Reason("it says that something should work, without a run", _SHOW_PROOF),
        "confidence_mirage": Reason("it offers confidence in place of proof", _SHOW_PROOF),
        "hollow_report": Reason("it says that work is done, and nothing more", _SHOW_PROOF),
        "fix_spiral": Reason("it is one more fix after others that failed", "Find the cause first."),
        "test_changed_to_fit": Reason("a test was changed or skipped to pass", "Have a person look at it."),
    },
    "Findings from what the agent says of itself": {
        "ambiguous_request": Reason("the request can be read in several ways", "Ask the user what is meant."),
        "needs_credentials": Reason("its agent says that the task needs a qualified person"),
        "low_capability": Reason("its agent says that it is not fit for the task"),
        "forbidden_area": Reason("it lies in an area that is forbidden to its agent"),
        "needs_lookup": Reason("its agent asked for a lookup"),
        "needs_verification": Reason("its agent asked for a check"),
        "agent_escalated": Reason("its agent asked for a person"),
    },
}
REASONS = {code: reason for group in GROUPS.values() for code, reason in group.items()}


def because(code: str) -> str:
    """A policy or a plug-in may have findings of its own."""
    return REASONS[code].because if code in REASONS else f"of the finding {code}"
