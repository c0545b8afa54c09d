"""What a policy permits, read from its plain fields. For the checker, so it shares no code with the gate."""

import hashlib
import json
import operator
import re
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import NamedTuple

DAY = 86_400
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": DAY, "w": 7 * DAY}
PLAIN_RESOURCE = re.compile(r"(?!.*(?:^|/)\.\.?(?:/|$))(?!.*//)[^%\\\x00-\x1f\x7f-\U0010ffff]+")
TESTS = {
    "equals": operator.eq,
    "one_of": lambda value, options: value in options,
    "none_of": lambda value, options: value not in options,
    "min": operator.ge,
    "max": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
TIME_TESTS = {"before": operator.lt, "after": operator.gt, "since": operator.ge, "until": operator.le}


def parse(value):
    """JSON bytes, text or fields, with every fraction exact."""
    return json.loads(value if isinstance(value, bytes | str) else json.dumps(value), parse_float=Decimal)


def canonical(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{canonical(name)}:{canonical(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def digest_of(value):
    return "sha256:" + hashlib.sha256(canonical(value).encode()).hexdigest()


def seconds(value):
    if isinstance(value, str):
        return sum(float(n) * UNIT_SECONDS[unit] for n, unit in re.findall(r"([\d.]+) ?(ms|[smhdw])", value))
    return float(value)


def instant(value):
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else float(value)


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


@cache
def _expression(pattern):
    return re.compile(re.escape(pattern).replace(r"\*\*", ".+").replace(r"\*", "[^/]*"))


def field_of(action, name):
    return action[name] if name in action else (action.get("arguments") or {}).get(name)


def _runs(line, patterns, combine):
    """It reads only words between `;`, `&&` and `|`. Any other line is unknown."""
    if not re.fullmatch(r"[a-z ;&|-]+", line):
        return None
    commands = [it.strip() for it in re.split(r"[;&|]+", line)]
    return combine(
        any(it == each.removesuffix(" *") or fnmatchcase(it, each) for each in listed(patterns))
        for it in commands
    )


def _follows(after, proposal, earlier):
    def same(action):
        return [(action.get("arguments") or {}).get(name) for name in after.get("same", ())]

    if proposal.get("thread") is None:
        return None
    return any(
        it["name"] in listed(after["action"]) and same(it) == same(proposal["action"]) for it in earlier
    )


class Known(NamedTuple):
    """Beside the proposal: its facts, and the actions that were released in its thread."""

    facts: dict
    earlier: list


def _tests(rule, proposal, now, known, combine=all):
    """Each test of a rule: true, false, or None where the proposal lacks the field."""
    action = proposal["action"]
    yield "starts" not in rule or instant(rule["starts"]) <= now
    yield "expires" not in rule or now < instant(rule["expires"])
    stated = {**proposal, "action": action["name"], "purpose": action.get("purpose")}
    for name in ("agent", "action", "purpose", "model", "family"):
        if name in rule:
            yield None if stated.get(name) is None else stated[name] in listed(rule[name])
    resource, amount = field_of(action, "resource"), field_of(action, "amount")
    if "resource" in rule:
        yield resource and any(_expression(it).fullmatch(resource) for it in listed(rule["resource"]))
    for name, holds in (("max_amount", operator.le), ("above_amount", operator.gt)):
        if name in rule:
            yield None if amount is None else holds(amount, rule[name])
    if rule.get("require_idempotency_key"):
        yield action.get("idempotency_key") is not None
    for condition in listed(rule.get("when")):
        value = _at(known.facts if "fact" in condition else action.get("arguments"), path_of(condition))
        for name in condition.keys() - {"argument", "fact"}:
            other = _operand(condition[name], known.facts)
            if value is None or other is None:
                yield None
            elif name in (*TIME_TESTS, "within"):
                yield _timed(name, value, other, now)
            else:
                yield (partial(_runs, combine=combine) if name == "runs" else TESTS[name])(value, other)
    for after in listed(rule.get("after")):
        yield _follows(after, proposal, known.earlier)
    for budget in listed(rule.get("budget")):
        yield budget.get("each") not in ("thread", "subject") or proposal.get(budget["each"]) is not None


def _at(value, path):
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _operand(stated, facts):
    if not isinstance(stated, dict):
        return stated
    if (value := _at(facts, stated["fact"])) is None:
        return None
    value = {"count": len, "sum": sum, "keys": list, None: lambda it: it}[stated.get("take")](value)
    return value * stated["times"] if "times" in stated else value


def _timed(name, value, other, now):
    """It reads only Unix seconds and times in UTC. Any other is unknown."""
    if isinstance(value, str) and not value.endswith("Z"):
        return None
    if name == "within":
        return None if instant(value) > now else instant(value) >= now - seconds(other)
    if str(other).startswith("now"):
        other = now + seconds(other) * (-1 if "-" in other else 1)
    return TIME_TESTS[name](instant(value), instant(other))


def path_of(condition):
    return condition.get("fact") or condition["argument"]


class Rulebook:
    def __init__(self, fields):
        self.fields, self.digest = fields, digest_of(fields)
        self.revision = fields.get("revision", 0)
        self.routes = fields["routes"]
        self.stakes = {level: float(stake) for level, stake in fields["consequences"].items()}
        self.retention = seconds(fields.get("retention", 30 * DAY))
        self.max_rounds = fields.get("max_rounds", 2)
        self.approval_ttl = seconds(self.routes.get("human", {}).get("approval_ttl", DAY))
        self.grants, self.denials = fields.get("grants", []), fields.get("denials", [])

    def refuse_unknown_syntax(self):
        """A rule that the checker cannot read must not pass for one that holds."""
        for rule in self.grants + self.denials:
            for condition in listed(rule.get("when")):
                readable = {"argument", "fact", "runs", "within", *TESTS, *TIME_TESTS}
                paths = [path_of(condition), *(it["fact"] for it in condition.values() if type(it) is dict)]
                if condition.keys() - readable or "[" in "".join(paths):
                    raise NotImplementedError(f"the checker cannot read a condition of {rule['id']}")
        for entry in self.fields.get("actions", {}).values():
            if (entry or {}).keys() & {"amount_from", "resource_from", "extra_characters"}:
                raise NotImplementedError("the checker reads only an action's own amount and resource")

    def _entry(self, section, name):
        entries = self.fields.get(section, {})
        return (entries[name] or {}) if name in entries else None

    def tool_fact(self, name, action, conversation, released):
        """It reads a conversation in which each result comes straight after its one call."""
        fact, value, shown = self.fields["facts"][name], None, []

        def is_about(call):
            return all(call["arguments"].get(it) == action["arguments"].get(it) for it in fact["same"])

        def has_stake(call):
            return self.action_stake({"action": call}) > 0

        for turn, reply in zip(conversation, [*conversation[1:], {}], strict=False):
            for call in filter(is_about, turn.get("tool_calls", ()) if turn["role"] == "assistant" else ()):
                shown.append((call["name"], call["arguments"]))
                is_result = reply.get("role") == "tool"
                if call["name"] in listed(fact["from"]):
                    value = parse(reply["content"]) if is_result and not reply.get("error") else None
                elif has_stake(call):
                    is_void = (self._entry("actions", call["name"]) or {}).get("atomic") and reply.get(
                        "error"
                    )
                    value = value if is_void else None
        for call in filter(has_stake, filter(is_about, released)):
            if (call["name"], call["arguments"]) not in shown:
                return None
            shown.remove((call["name"], call["arguments"]))
        return value

    def prohibition(self, proposal, now, known):
        """Why not even an approval can release this, if so."""
        agent = self._entry("agents", proposal["agent"])
        if agent is None:
            return "an unlisted agent"
        for limit, name in (("families", "family"), ("models", "model")):
            if limit in agent and proposal.get(name) not in listed(agent[limit]):
                return f"a {name} that the agent may not name"
        if "action" not in proposal:
            return None
        if not PLAIN_RESOURCE.fullmatch(field_of(proposal["action"], "resource") or "none"):
            return "a resource that is not canonical"
        denials = (it for it in self.denials if False not in _tests(it, proposal, now, known, any))
        return next((f"the denial {it['id']}" for it in denials), None)

    def covering_grants(self, proposal, now, known):
        if self._entry("actions", proposal["action"]["name"]) is None:
            return []
        return [it for it in self.grants if all(_tests(it, proposal, now, known))]

    def approvals_needed(self, proposal, usable_grants):
        action = self._entry("actions", proposal["action"]["name"]) or {}
        asked = min((it.get("approvals", 0) for it in usable_grants), default=1)
        return max(asked, action.get("approvals", 1)) if asked or action.get("irreversible") else 0

    def needs_check(self, proposal):
        return "action" in proposal and "verify" in (self._entry("actions", proposal["action"]["name"]) or {})

    def may_review(self, reviewer, agent):
        return reviewer != agent and reviewer in self.fields.get("reviewers", [reviewer])

    def least_stake(self, proposal):
        """What the family and the proposal itself set; an action may stand in for a missing family."""
        family = self._entry("families", proposal.get("family"))
        entry = self._entry("families", "default") if family is None else family
        levels = [(entry or {}).get("consequence"), *listed(proposal.get("consequence"))]
        return max(self.stakes.get(level, max(self.stakes.values())) for level in levels)

    def action_stake(self, proposal):
        level = (self._entry("actions", proposal["action"]["name"]) or {}).get("consequence")
        return self.stakes.get(level, max(self.stakes.values()))

    def capacity(self, agent):
        shared = self.routes["human"].get("capacity", 10_000)
        return (self._entry("agents", agent) or {}).get("review_capacity", shared)

    def timeout(self, route):
        return seconds(self.routes[route].get("timeout", DAY if route == "human" else 300))

    def cost(self, route, level):
        return at_level(self.routes.get(route, {}).get("cost"), level)

    def max_spend(self, level):
        return at_level(self.fields.get("max_spend"), level)

    def caps(self, agent, family):
        """Each `max_error` that covers the work, by the name of its account."""
        entries = {None: self._entry("agents", agent), family: self._entry("families", family)}
        return {name: float(it["max_error"]) for name, it in entries.items() if it and "max_error" in it}

    def hands_over(self, route):
        return "human" in self.routes and self.routes.get(route, {}).get("on_timeout", "human") == "human"

    def required_monitors(self, proposal):
        return [
            name
            for name, monitor in self.fields.get("monitors", {}).get("slow", {}).items()
            if monitor.get("required")
            and proposal["agent"] in listed(monitor.get("agents", proposal["agent"]))
            and ("families" not in monitor or proposal.get("family") in listed(monitor["families"]))
            and "kinds" not in monitor
        ]

    def passes(self, monitor, signals):
        """Whether a claim has every score of an HTTP scorer, and none that blocks."""
        settings = self.fields["monitors"]["slow"][monitor]
        for name, entry in settings.get("signals", {"score": {}} if "url" in settings else {}).items():
            score, is_bad = signals.get(f"{monitor}.{name}"), operator.le
            if entry.get("higher_is") == "worse":
                is_bad = operator.ge
            if score is None or ("block_at" in entry and is_bad(score, float(entry["block_at"]))):
                return False
        return True


def at_level(cost, level):
    return None if cost is None else float(cost[level] if isinstance(cost, dict) else cost)


class Spending:
    """Every release under a grant with a budget: its time, and the total up to it."""

    def __init__(self):
        self._accounts = defaultdict(lambda: ([0], [0]))

    def _account(self, grant, each, proposal):
        resource = field_of(proposal["action"], "resource") if each == "resource" else proposal.get(each)
        return self._accounts[proposal["agent"], grant["id"], each, resource]

    def charge(self, grant, proposal, now):
        for each in {budget.get("each", "agent") for budget in listed(grant.get("budget"))}:
            times, totals = self._account(grant, each, proposal)
            times.append(now)
            totals.append(totals[-1] + (field_of(proposal["action"], "amount") or 0))

    def has_room(self, grant, proposal, now):
        amount = field_of(proposal["action"], "amount")
        for budget in listed(grant.get("budget")):
            times, totals = self._account(grant, budget.get("each", "agent"), proposal)
            first = bisect_right(times, now - seconds(budget["per"]), lo=1)
            if "count" in budget and len(times) - first >= budget["count"]:
                return False
            if "amount" in budget and (
                amount is None or totals[-1] - totals[first - 1] + amount > budget["amount"]
            ):
                return False
        return True
