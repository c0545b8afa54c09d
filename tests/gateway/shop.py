"""The policy of the gateway's tests. `bot` is live, and `other-bot` is in shadow mode."""

from tests.gateway.model import call

AGENTS = ("bot", "other-bot")
POLICY = {
    "version": 1,
    "consequences": {"none": 0, "high": 50},
    "routes": {"human": {"cost": 2, "timeout": "1h"}},
    "families": {"default": {"consequence": "none"}},
    "agents": {"bot": {}, "other-bot": {"shadow": True}},
    "actions": {it: {"consequence": "none"} for it in ("get_order", "refund", "ship", "close_account")},
    "facts": {"order": {"from": "get_order", "same": ["order_id"], "actions": ["refund"]}},
    "grants": [
        grant | {"id": f"{agent}-{grant['action']}", "agent": agent}
        for agent in AGENTS
        for grant in (
            {"action": "get_order"},
            {"action": "refund", "when": [{"argument": "amount", "max": {"fact": "order.total"}}]},
            {"action": "ship", "after": {"action": "get_order"}},
        )
    ],
    "denials": [{"id": "accounts-stay-open", "action": "close_account"}],
    "audit_rate": 0,
    "learning": {"exploration": {"rate": 0}},
}
ASKING = [{"role": "user", "content": "Please help with order K7."}]


def granted():
    return call("get_order", order_id="K7")


def denied():
    return call("close_account", account="hidden-4711")


def held():
    return call("refund", order_id="K7", amount=999)


def after(made, result, before=ASKING):
    """The conversation, once the client has run this call."""
    return [
        *before,
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": result},
    ]
