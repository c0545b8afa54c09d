"""Drives the authority table alone, on a real store."""

import itertools

from gate.authority.table import Authority
from gate.messages.decode import decode
from gate.messages.jsontext import encode
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

NOW = 1_800_000_000.0
_ids = itertools.count()


def grant(**fields):
    return {"id": "g", "agent": "bot", "action": "refund", **fields}


def proposal(action, **fields):
    fields = {"id": next(_ids), "agent": "bot", "action": {"name": "refund", **action}, **fields}
    inbound = decode("proposals", encode(fields))
    assert inbound.error is None
    return inbound.message


class Table:
    def __init__(self, **policy):
        self.store = SqliteStore(None)
        self.state = State(self.store)
        self.change(**policy)

    def change(self, **policy):
        """Takes a policy, and forgets all that is not in the store."""
        base = {"version": 1, "consequences": {"low": 1}, "routes": {}, "agents": {"bot": {}, "other": {}}}
        self.policy = policy_from(base | {"actions": {"refund": {}}} | policy).policy
        self.store.write(self.state.drain())
        self.state = State(self.store)
        self.authority = Authority(self.policy, self.state)

    def rule(self, now=NOW, by=None, **action):
        return self.authority.rule(proposal(action, **(by or {})), now)

    def reason(self, **action):
        return self.rule(**action).reason

    def release(self, now=NOW, by=None, **action):
        """Releases the action if the table allows it, and says whether it did."""
        made = proposal(action, **(by or {}))
        is_allowed = self.authority.rule(made, now).verdict == "allow"
        if is_allowed:
            self.authority.spend(made, now)
        return is_allowed
