"""Which withdrawals are in force, by operators' orders and by the gate's own alerts. Part of the checker."""

import math
from collections import defaultdict

from tests.support.rulebook import listed


def _covers(scope, other):
    return all(scope.get(name) in (None, other.get(name)) for name in ("model", "family"))


def _same_scope(one, other):
    return _covers(one, other) and _covers(other, one)


class Holds:
    def __init__(self, alerts):
        self._alerts = alerts
        self._orders, self._reinstatements = defaultdict(list), defaultdict(list)
        self._placed, self._ended, self._withdrawals = defaultdict(dict), {}, []
        for agent, announced in alerts.items():
            for alert in announced:
                if alert["event"] == "withdrawn":
                    self._placed[agent][alert["hold"]] = alert
                else:
                    self._ended[agent, alert["hold"]] = alert["time"]

    def order(self, receipt, agents, is_in_order):
        """`is_in_order`: the receipt's place among an agent's says when the command reached it."""
        for agent in listed(receipt.get("agent")) or agents:
            if receipt["command"] == "reinstate":
                self._reinstatements[agent].append((receipt, is_in_order))
                ended = self._meant(agent, receipt)
                self._orders[agent] = [it for it in self._orders[agent] if it not in ended]
            elif is_in_order and not receipt.get("route"):
                self._orders[agent].append(receipt)
                self._withdrawals += [receipt] * ("agent" in receipt)

    def _meant(self, agent, receipt):
        """The named hold; else the withdrawal in the same words, one's own first; else all within."""
        orders, operator = self._orders[agent], receipt["operator"]
        if "hold" in receipt:
            hold = self._placed[agent].get(receipt["hold"])
            by = hold and hold["evidence"].get("operator")
            return [it for it in orders if it["operator"] == by and _same_scope(it, hold)]
        if receipt.get("route") or receipt.get("cause") == "drift":
            return []
        exact = [it for it in orders if _same_scope(it, receipt)]
        own = [it for it in exact if it["operator"] == operator]
        return own or exact or [it for it in orders if _covers(receipt, it)]

    def stop(self, proposal, now):
        """Of an alert only the time is known, so a hold counts strictly between its two."""
        agent = proposal["agent"]
        announced = [
            alert
            for name, alert in self._placed[agent].items()
            if alert["time"] < now < self._ended.get((agent, name), math.inf)
        ]
        return any(_covers(it, proposal) for it in (*self._orders[agent], *announced))

    def faults(self):
        """Yields a subject and what is wrong with it."""
        for order in self._withdrawals:
            placed = self._placed[order["agent"]]
            if not any(name in placed and _same_scope(placed[name], order) for name in order["holds"]):
                yield (order["agent"], order["id"]), "the withdrawal has no hold of its own"
        for agent, announced in self._alerts.items():
            for alert in announced:
                is_asked = any(
                    it["hold"] == alert["hold"] if "hold" in it else _covers(it, alert)
                    for it, is_in_order in self._reinstatements[agent]
                    if it["time"] == alert["time"] or not is_in_order
                )
                if (alert["event"], alert["cause"]) == ("reinstated", "operator") and not is_asked:
                    yield (agent, alert["hold"]), "no reinstatement named this hold or its scope"
