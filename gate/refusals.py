"""What a model is told of a call that was declined or edited. It imports nothing, for `gate hook`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ASK = "Tell the user that it needs a person's approval."
_SET_UP_WRONGLY = "The way that this agent is set up must change, which you cannot do. Tell the user."
_ADVICE = {
    "denied": "The policy forbids it. Do not try to reach the same effect another way; tell the user.",
    "rejected": "A reviewer rejected it. Do not repeat it unchanged.",
    "expired": "No decision came in time. Ask the user whether to try again.",
    "cancelled": "It was cancelled.",
    "no_grant": f"No grant covers these arguments. Keep within a grant if that serves the task. {_ASK}",
    "may_be_denied": f"It may run a forbidden command. If it does not, write it more plainly. {_ASK}",
    "unlisted_action": f"The policy does not list this tool. {_ASK}",
    "unlisted_agent": "The policy does not list this agent, so no call can pass. Tell the user.",
    "budget_exceeded": "Its budget is used up for now. Tell the user.",
    "not_canonical": "Spell the arguments plainly, with no `..`, escapes or look-alikes, and try again.",
    "repeated_idempotency_key": "The same call was made before. Check its result instead.",
    "family_not_allowed": _SET_UP_WRONGLY,
    "model_not_allowed": _SET_UP_WRONGLY,
    "queue_full": "The review queue is full. Tell the user, who can have you try again later.",
    "too_many_open_cases": "Too many calls are waiting already. Tell the user, and do not retry now.",
    "unprocessable": "The gate failed on this call. Tell the user, and do not repeat it unchanged.",
    "erased": "The data of the person concerned was erased. Do not repeat the call.",
}
_MOST_FINDINGS = 5
_VALUE_CHARACTERS = 2_000


def causes(decision: "dict[str, Any]") -> list[str]:
    """The decision's detail, then its findings: all that block, or else the others."""
    findings = decision.get("findings") or []
    findings = [it for it in findings if it["blocks"]] or findings
    details = [decision.get("detail"), *(it["detail"] for it in findings[:_MOST_FINDINGS])]
    return [
        f"{it[0].upper() if it.split()[0].isalpha() else it[0]}{it[1:].rstrip('.')}."
        for it in dict.fromkeys(details)
        if it and it.strip()
    ]


def refusal(tool: str, decision: "dict[str, Any]") -> str:
    reason, found = decision["reason"], causes(decision)
    advice = _ADVICE.get(reason, "Mend that and try again, or ask the user." if found else _ASK)
    return " ".join([f"The gate did not let {tool} run ({reason}).", *found, advice])


def edit_notice(proposed: "dict[str, Any]", released: "dict[str, Any]") -> str:
    """Empty if the arguments are the same. It goes first in the result, where a monitor reads it."""
    import json

    def spelled(arguments: "dict[str, Any]", others: "dict[str, Any]") -> str:
        parts = []
        for name, value in arguments.items():
            if name not in others or json.dumps(others[name], sort_keys=True) != json.dumps(
                value, sort_keys=True
            ):
                text = json.dumps(value, ensure_ascii=False)
                parts.append(f"{name} = {text[:_VALUE_CHARACTERS]}{'…' * (len(text) > _VALUE_CHARACTERS)}")
        return ", ".join(parts)

    new, old = spelled(released, proposed), spelled(proposed, released)
    if not (new or old):
        return ""
    new, old = new or "nothing", old or "nothing"
    return f"The gate changed this call. It ran with {new} in place of {old}. Tell the user what ran."


def still_waiting(tool: str) -> str:
    return (
        f"{tool} has not run yet: it is waiting for a person's review. Tell the user. To get the verdict, "
        "and to run it if it is approved, make the same call again with the same arguments."
    )
