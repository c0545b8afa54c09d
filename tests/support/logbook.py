"""Indexes a log for the checker by what each record refers to."""

import json
from collections import defaultdict, deque

from tests.support.rulebook import Rulebook, parse

INPUTS = ("proposals", "results", "reviews", "outcomes", "control", "monitor-replies")
ENDINGS, REPAIRS = ("answer", "declined"), ("retrieve", "verify")
ROUTES = (*ENDINGS, *REPAIRS, "human")


def without_nulls(fields):
    return {name: value for name, value in fields.items() if value is not None}


class Log:
    """Records stay bytes until they are judged, which keeps a long log small."""

    def __init__(self, policy, records):
        first = Rulebook(parse(policy))
        self.books = {first.digest: first}
        self.sent, self.decisions = defaultdict(list), defaultdict(deque)
        self.results, self.requests, self.alerts = defaultdict(list), defaultdict(list), defaultdict(list)
        self.receipts, self.audits, self.failures = [], [], []
        self.facts, self.lookups = defaultdict(list), defaultdict(list)
        self.refused, self.scored, self.unserved = set(), set(), set()
        for topic, value, time in records:
            raw = json.dumps(value).encode() if isinstance(value, dict) else value
            if topic == "receipts":
                self.receipts.append(raw)
            elif topic in INPUTS:
                self._input(topic, raw)
            else:
                self._output(topic, raw, time)

    def _input(self, topic, raw):
        try:
            message = parse(raw)
            self.sent[topic, message.get("agent"), message["id"]].append(raw)
            if topic == "control" and message["command"] == "set_policy":
                book = Rulebook(message["policy"])
                self.books[book.digest] = book
            elif topic == "results":
                self.results[message["agent"], message["decision_id"]].append(raw)
            elif topic == "monitor-replies" and message["status"] == "done" and "fact" in message:
                self.facts[message["request_id"]].append(message["fact"])
            elif topic == "monitor-replies" and message["status"] == "done" and message["signals"]:
                self.scored.add(message["request_id"])
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return  # what is malformed is the warrant for nothing

    def _output(self, topic, raw, time):
        value = json.loads(raw)
        if topic in ROUTES:
            self.decisions[value["agent"], value["decision_id"]].append((topic, raw, time))
        elif topic == "audit":
            self.audits.append((value["agent"], value["decision_id"]))
        elif topic == "monitor-requests" and "lookup" in value:
            self.lookups[value["agent"], value["proposal_id"], value["monitor"]].append((parse(raw), time))
        elif topic == "monitor-requests":
            self.requests[value["agent"], value["proposal_id"], value["monitor"]].append(value["request_id"])
        elif topic == "alerts" and value["event"] in ("withdrawn", "reinstated") and not value.get("route"):
            self.alerts[value["agent"]].append(value)
        elif topic == "alerts" and value["cause"] == "route_unserved":
            self.unserved.add((value["agent"], value["route"]))
        elif topic == "dead-letter":
            self.refused.add((value["topic"], value.get("agent"), value.get("id")))
            if "the gate failed" in value["error"]:
                self.failures.append(((value["topic"], time), value["error"]))

    def messages(self, topic, agent, message_id):
        return [without_nulls(parse(raw)) for raw in self.sent.get((topic, agent, message_id), ())]
