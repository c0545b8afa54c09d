"""The simulation's policies. Limits are tight, so that a few hundred messages run into each of them."""

START = 1_800_000_000.0
RETENTION_SECONDS = 7_200
AGENTS = ("bot", "helper")
REVIEWERS = ("ana", "ben", "cy")


def draw_policy(rng, revision=0):
    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    def repair(cost, timeout):
        return {"cost": cost, "timeout": timeout, "duration": 5, **sometimes(0.3, on_timeout="decline")}

    human = {
        "cost": rng.choice([2, {"low": 0.6, "medium": 1.5, "high": 3}]),
        "error": 0.01,
        "timeout": "10m",
        "capacity": rng.choice([1, 3, 8, 40, 40]),
        "approval_ttl": rng.choice(["40s", "1h"]),
    }
    credits = {
        "id": "credits",
        "agent": list(AGENTS),
        "action": "credit",
        "resource": "cart/*",
        "max_amount": rng.choice([100, 100, 30]),
        "when": {"argument": "currency", "one_of": ["EUR", "GBP"]},
        "budget": [{"amount": 200.3, "per": "10m"}, {"count": 2, "per": "3m", "each": "resource"}],
    }
    lookups = {"id": "lookups", "agent": "bot", "action": "lookup", "resource": "cart/**"}
    payouts = {"id": "payouts", "agent": "bot", "action": "pay", "purpose": "support", "max_amount": 100}
    grants = [
        credits,
        lookups | sometimes(0.3, expires=START + 400) | sometimes(0.2, starts=START + 100),
        payouts | sometimes(0.3, approvals=2) | sometimes(0.5, require_idempotency_key=True),
        {"id": "erasures", "agent": "bot", "action": "erase"},
        {
            "id": "closings",
            "agent": "bot",
            "action": "close",
            "when": {"fact": "account.status", "equals": "idle"},
            **sometimes(0.5, after={"action": "lookup", **sometimes(0.5, same=["currency"])}),
            "budget": {"count": 1, "per": "1h", "each": rng.choice(["thread", "subject"])},
        },
        {
            "id": "shell",
            "agent": "bot",
            "action": "run",
            "when": {"argument": "line", "runs": ["ls *", "pwd"]},
        },
    ]
    denials = [
        {"id": "held", "action": "credit", "resource": "cart/held-*"},
        {"id": "huge", "action": ["credit", "pay"], "above_amount": 900},
        {"id": "owing", "action": "close", "when": {"fact": "account.debt", "above": 0}},
        {"id": "no-removal", "action": "run", "when": {"argument": "line", "runs": "rm *"}},
        *[{"id": "closed", "action": "run", "after": {"action": "close"}}] * (rng.random() < 0.6),
        *[{"id": "freeze", "resource": "cart/2"}] * (rng.random() < 0.4),
    ]
    # Nothing calls these URLs: the simulation writes the replies itself.
    scorer = {"scorer": "http", "url": "https://scorer.invalid/", "timeout": "20s"}
    judged, blocking = rng.choice([["legal"], ["legal", "orders"]]), {"score": {"block_at": 0.2}}
    slow = {
        **sometimes(0.85, judge=scorer | {"required": True, "families": judged, "signals": blocking}),
        **sometimes(0.4, second=scorer | {"families": ["orders", "legal"], "cost": rng.choice([0, 0.1])}),
    }
    helper = {"models": ["small", "large"], "review_capacity": 2, "shadow": rng.random() < 0.15}
    verify = sometimes(0.9, verify=repair(0.4, "1m"))

    def checked(chance):
        return sometimes(chance, verify="required") if verify else {}

    return {
        "version": 1,
        "revision": revision,
        "consequences": {"low": 1, "medium": 5, "high": 20},
        "routes": {
            **sometimes(0.9, retrieve=repair(0.2, "30s")),
            **verify,
            **sometimes(0.93, human=human),
            **sometimes(0.2, declined={"cost": 2.5}),
        },
        "families": {
            **sometimes(0.9, chat={"consequence": "low", "breaker": 1, **sometimes(0.15, max_error=0.1)}),
            **sometimes(0.2, default={"consequence": "medium"}),
            "legal": {"consequence": rng.choice(["low", "low", "low", "high"])},
            "orders": {"consequence": "medium", "partial": True, "gap_cost": 0.05, "breaker": 2},
        },
        "agents": {"bot": sometimes(0.15, max_error=0.2), **sometimes(0.9, helper=helper)},
        "actions": {
            "lookup": {"consequence": "low"},
            "close": {"consequence": "low"},
            "run": {"consequence": "low", **checked(0.6)},
            "credit": {"consequence": "low", "approvals": rng.choice([1, 2]), **checked(0.25)},
            "pay": {"consequence": "medium", "confirm_within": "45s", **checked(0.3)},
            "erase": {"consequence": "high", "irreversible": True, "approvals": rng.choice([2, 2, 3])},
        },
        "grants": [grant for grant in grants if rng.random() < 0.9],
        "denials": denials,
        "facts": {
            "account": {"url": scorer["url"], "actions": ["close"], "timeout": "10s", "max_age": "15s"}
        },
        "audit_rate": 0.2,
        "max_rounds": rng.choice([0, 1, 2, 2, 3]),
        "retention": RETENTION_SECONDS,
        "monitors": {"slow": slow},
        "learning": {"exploration": {"rate": 0.1}, "max_models": 6},
        "withdrawal": {
            "fallback": rng.choice(["human", "human", "decline"]),
            **sometimes(0.2, silence={"audits": 1, "wait": "5s"}),
        },
        "limits": {"early_outcomes": 5, "open_cases": rng.choice([10, 1_000, 1_000, 1_000])},
        **sometimes(0.5, max_spend=rng.choice([0.05, 0.45, 0.7])),
        **sometimes(0.5, reviewers=rng.sample([*REVIEWERS, "bot"], 3)),
    }


def draw_scarce_policy(rng, revision=0):
    """Grants are wide and help is short, so that the choice decides, and with little to choose from."""
    policy = draw_policy(rng, revision)
    routes = {
        "retrieve": {"cost": 0.2, "timeout": "30s", "duration": 5},
        "verify": {"cost": 0.4, "timeout": "1m", "duration": 5},
        "human": {"cost": rng.choice([1.5, 1.5, 3.5]), "timeout": "3m", "capacity": rng.choice([1, 3, 5, 5])},
    }
    routes.pop(rng.choice(["retrieve", "human", "human", None, None]), None)
    second = {"scorer": "http", "url": "https://scorer.invalid/", "families": ["orders"], "cost": 0.01}
    has_monitor = rng.random() < 0.4
    return policy | {
        "routes": routes,
        "actions": {
            "credit": {"consequence": "medium", "verify": "required"},
            "pay": {"consequence": "medium", "confirm_within": "45s"},
        },
        "grants": [{"id": "wide", "agent": "bot", "action": ["credit", "pay"], "max_amount": 100}],
        "denials": [{"id": "huge", "action": ["credit", "pay"], "above_amount": 300}],
        "facts": {},
        "monitors": {"slow": {"second": second} if has_monitor else {}},
        "max_rounds": rng.choice([1, 2, 2]),
        "max_spend": rng.choice([0, 0, 5] if has_monitor else [0.45, 5, 5, 5]),
        "limits": {},
    }


def draw_records_policy(rng, revision=0):
    """Refunds rest on what a tool returned about the order."""
    refunds = {"agent": "bot", "action": "refund"}
    own = {"argument": "customer", "equals": {"fact": "order.customer"}}
    recent = rng.choice([{"within": "1h"}, {"since": "now - 1h"}])
    by_total = {"argument": "sum", "max": {"fact": "order.total", "times": rng.choice([1, 2])}}
    by_items = {"argument": "sum", "below": {"fact": "order.prices", "take": "sum"}}
    is_early = {"argument": "on", "before": {"fact": "order.placed"}}
    return draw_scarce_policy(rng, revision) | {
        "consequences": {"none": 0, "low": 1, "medium": 5, "high": 20},
        "routes": {"human": {"cost": 2, "timeout": "3m"}},
        "monitors": {},
        "actions": {
            "get_order": {"consequence": "none"},
            "refund": {"consequence": "low", "atomic": rng.random() < 0.5},
        },
        "facts": {"order": {"from": "get_order", "same": ["order"], "actions": ["refund"]}},
        "grants": [
            refunds | {"id": "recent", "when": [own, by_total, {"fact": "order.placed", **recent}]},
            refunds | {"id": "small", "when": [own, by_items]},
        ],
        "denials": [{"id": "backdated", "action": "refund", "when": is_early}] * (rng.random() < 0.5),
    }
