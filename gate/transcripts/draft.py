"""A first policy, and tests for it, from what the logs hold."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from textwrap import fill
from typing import Any, NamedTuple

from gate.authority.narrowest import Seen
from gate.authority.spelling import is_action_name, skeleton
from gate.evaluation.receipts import EvidenceError
from gate.messages import limits
from gate.messages.content import Action
from gate.messages.jsontext import encode
from gate.policy.conditions import EVERY
from gate.policy.conditions import steps_of as path_steps
from gate.transcripts.archive import Archive
from gate.transcripts.reads import Conduct, doubt_about
from gate.transcripts.steps import ANSWER_FAMILY, action_in, has_failed, steps_of

DEFAULT_AGENT = "agent"
_MOST_TOOLS = 1_000
_BARE = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z_][A-Za-z0-9_.-]*")
_AN_AGENT = re.compile(rf"[^*\x00-\x1f\x7f-\x9f]{{1,{limits.NAME_CHARACTERS}}}")
"""In a grant, a `*` would stand for other agents too."""
_HEAD = """\
# Drafted by `gate trial` from {threads:,} logged conversations. Read it before you use it.
#
# A draft saves typing, and finds no errors: it permits what the agent did, right or wrong. What catches a
# wrong call is a rule of your business, such as "refund no more than the order's total". Add those below.
version: 1
revision: 1

# The loss of one wrong release, in the unit of a review's cost. With a stake of 0, authority alone decides.
# At 50 against 2, a call goes to a person until labels show such calls to be right 96 times in 100.
consequences: {{none: 0, low: 1, high: 50}}
routes:
  human: {{cost: 2, timeout: 24h}}

families:
  # Each tool's own level decides.
  default: {{consequence: none}}
  # Send answers with this family, or they are not checked. Raise the level to have doubtful ones reviewed.
  {answers}: {{consequence: low}}

# Before any label, an agent that says it is sure could release its own calls. Remove this only once
# every tool with a stake has labels; the gate then learns what that word is worth.
monitors:
  disabled: [confidence, logprobs, samples]

# The share of proposals that is drawn for a label. Keep the seed from agents.
audit_rate: 0.05
audit_seed: "{seed}"

# To watch the live agent before anything is held:
# shadow: true
"""

_ANY_PROGRAM = (
    "{id!a} has no grant, since one for any {argument!a} would permit anything. Grant those that it needs, "
    "with `runs` for a shell line or with `one_of`."
)
_UNGRANTED = {"authority": "approval", "reason": "no_grant"}

Fields = dict[str, Any]


class Draft(NamedTuple):
    policy: str
    tests: str


@dataclass
class _Tool:
    calls: int = 0
    conduct: Conduct = field(default_factory=Conduct)
    by_agent: dict[str, Seen] = field(default_factory=lambda: defaultdict(Seen))
    """Only the calls that did not fail, since one that the tool refused must not widen a grant."""


def draft_for(archive: Archive, agent: str | None, advance: Callable[[], None] = lambda: None) -> Draft:
    agents, tools = _survey(archive, agent, advance)
    actions: list[str] = []
    grants: list[str] = []
    tests: list[str] = []
    listed: dict[str, str] = {}
    # Of two spellings of a name the gate can list only one, so the more usual comes first.
    for name, tool in sorted(tools.items(), key=lambda it: (-it[1].calls, it[0])):
        if not is_action_name(name) or listed.setdefault(skeleton(name), name) != name:
            actions.append(_comment(f"{name!a} is declined: its name is not plain, or respells another."))
            continue
        doubt = doubt_about(name, tool.conduct)
        verdict = f"It may do more than read: {doubt}." if doubt else "Its name and calls suggest a read."
        actions.append(_comment(f"{tool.calls:,} call{'s' * (tool.calls > 1)}. {verdict}"))
        actions.append(f"  {_flow(name)}: {{consequence: {'high' if doubt else 'none'}}}")
        for caller, seen in tool.by_agent.items():
            id = (f"{caller}.{name}" if len(agents) > 1 else name)[-limits.NAME_CHARACTERS + 5 :]
            rule = {"id": id, "agent": caller, "action": name}
            if doubt and (programs := [*filter(tool.conduct.runs, seen.narrowest(is_exact=False).free)]):
                grants.append(_comment(_ANY_PROGRAM.format(id=id, argument=programs[0])))
                tests.append(_test(f"{id} is not granted", rule, {}, _UNGRANTED))
                continue
            grants += _write_grants(rule, seen) if doubt else [f"  - {_flow(rule)}"]
            tests += _write_tests(rule, seen) if doubt else [_test(f"{id} passes", rule, {}, "answer")]
    stranger = {"agent": agents[0], "action": f"never_seen_{secrets.token_hex(2)}"}
    tests.append(
        _test("a new tool waits for a person", stranger, {}, {"route": "human", "reason": "unlisted_action"})
    )
    parts = [
        _HEAD.format(threads=archive.threads, answers=ANSWER_FAMILY, seed=secrets.token_hex(16)),
        "agents:",
        *(f"  {_flow(it)}: {{}}" for it in agents),
        "\n# Check each level: logs cannot prove that a tool only reads. Give `irreversible: true` to what",
        "# must always go to a person. A tool that is not listed goes to a person too.",
        "actions:" + " {}" * (not listed),
        *actions,
        "\n# Reads may have any arguments. Other tools are granted within what was seen.",
        "grants:" + " []" * (not any(it.startswith("  -") for it in grants)),
        *grants,
    ]
    head = "# Drafted with the policy. Each test starts on a gate that has learned nothing.\ntests:"
    return Draft("\n".join([*parts, ""]), "\n".join([head, *tests, ""]))


def _survey(
    archive: Archive, agent: str | None, advance: Callable[[], None]
) -> tuple[list[str], dict[str, _Tool]]:
    agents: dict[str, None] = {}
    tools: dict[str, _Tool] = defaultdict(_Tool)
    for passage in archive.whole_lines():
        agents[caller := agent or passage.agent or DEFAULT_AGENT] = None
        if not _AN_AGENT.fullmatch(caller):
            raise EvidenceError(
                f"{passage.place}: a policy cannot list the agent {caller[:40]!a}; name one with --agent"
            )
        for step in steps_of(passage):
            try:
                action = step.call and Action.model_validate(action_in(step.call))
            except ValueError:
                continue  # the trial shows it as malformed
            if action:
                tool, is_failure = tools[action.name], has_failed(passage, step)
                result = None if is_failure or step.result is None else passage.turns[step.result]
                tool.calls += 1
                tool.conduct.add(
                    action.arguments or {}, None if result is None else result.get("content", "")
                )
                seen = tool.by_agent[caller]
                if not is_failure:
                    seen.add(action, str(passage.thread))
        if max(len(tools), len(agents)) > _MOST_TOOLS:
            raise EvidenceError(f"the logs have more than {_MOST_TOOLS:,} tools or agents; draft from fewer")
        advance()
    return list(agents), tools


def _write_grants(rule: Fields, seen: Seen) -> Iterator[str]:
    grants, free = seen.narrowest(is_exact=False)
    if not grants:
        why = "no condition fits its calls" if seen.calls else "none of its calls went through"
        yield _comment(f"{rule['id']!a} has no grant: {why}.")
    elif free:
        yield _comment(f"Any value is granted for {ascii(', '.join(free))[1:-1]}.")
    for at, grant in enumerate(grants, 1):
        fields = rule | {"id": rule["id"] + f" ({at})" * (at > 1)} | grant
        if (names := seen.argument_names) is not None:
            fields["only_arguments"] = names
        for position, (key, value) in enumerate(fields.items()):
            text = "".join(f"\n      - {_flow(it)}" for it in value) if key == "when" else f" {_flow(value)}"
            yield f"  {' ' if position else '-'} {key}:{text}"


def _write_tests(rule: Fields, seen: Seen) -> Iterator[str]:
    """Their values come from the bounds, so that no customer's call is copied into a repository."""
    grants, id = seen.narrowest(is_exact=False).grants, rule["id"]
    if not grants:
        yield _test(f"{id} is not granted", rule, {}, _UNGRANTED)
        return
    grant = grants[0]
    bounds = [it for it in grant.get("when", ()) if "present" not in it]
    bounds += [{"argument": "amount", "max": grant["max_amount"]}] if "max_amount" in grant else []
    bounds += [{"argument": "resource", "one_of": grant["resource"]}] if "resource" in grant else []
    within = {it["argument"]: it["max"] if "max" in it else it["one_of"][0] for it in bounds}
    expected = {"authority": "allow", "route": "human"}
    yield _test(f"{id} is granted, and waits for a person", rule, within, expected)
    if seen.argument_names is not None:
        yield _test(f"{id} with a new argument is not", rule, within | {"never-seen": 1}, _UNGRANTED)
    for it in bounds:
        beyond = {it["argument"]: 2 * abs(it["max"]) + 1 if "max" in it else "never-seen"}
        yield _test(f"{id} with another {it['argument']} is not", rule, within | beyond, _UNGRANTED)


def _test(name: str, rule: Fields, values: Fields, expected: Any) -> str:
    arguments: Any = {}
    for path, value in values.items():
        arguments = _with(arguments, path_steps(path), value)
    proposal = {"agent": rule["agent"], "action": {"name": rule["action"], "arguments": arguments}}
    name = name[-limits.NAME_CHARACTERS :]
    return f"  - name: {_flow(name)}\n    proposal: {_flow(proposal)}\n    expect: {_flow(expected)}"


def _with(within: Any, steps: tuple[Any, ...], value: Any) -> Any:
    if not steps:
        return value
    if steps[0] is EVERY:
        return [_with(within[0] if within else None, steps[1:], value)]
    return (within or {}) | {steps[0]: _with((within or {}).get(steps[0]), steps[1:], value)}


def _comment(text: str) -> str:
    return fill(text, 110, initial_indent="  # ", subsequent_indent="  # ")


def _flow(value: Any) -> str:
    """YAML on one line, in which a log's text can only be a string. PyYAML would write no Decimal."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):
        quoted = json.dumps(value, ensure_ascii=False)
        escaped = "".join(it if it.isprintable() else f"\\U{ord(it):08x}" for it in quoted)
        return value if _BARE.fullmatch(value) else escaped
    return str(value) if isinstance(value, Decimal) else encode(value).decode()
