"""Judges a log of the gate's inputs and outputs against the contract. It imports nothing of the gate.

    assert not check(policy_fields, log)

`log` yields `(topic, value, time)`: a topic without its prefix, and JSON bytes or fields. One agent's
receipts must be in the order written, and they give the order and the times. All else may come in any order,
so topics can be read one after the other. Work and memory grow in step with the log.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import arithmetic
from tests.support.holds import Holds
from tests.support.logbook import ENDINGS, REPAIRS, Log, without_nulls
from tests.support.rulebook import Known, Spending, digest_of, instant, listed, parse, seconds

FIXED_FIELDS = ("id", "agent", "model", "family", "thread", "subject", "deadline", "metadata")
SHARED_FIELDS = ("proposal_id", "agent", "round", "route", "operation", "reason", "digest")
SLACK_SECONDS = 1e-5  # times are printed to the microsecond


class Violation(NamedTuple):
    promise: str
    subject: tuple
    detail: str


def check(policy, log, *, one_partition=True, drained=True):
    """The broken promises.

    With several partitions, the receipt of a control message for all agents says nothing of when it reached
    each: pass `one_partition=False`. Where some waits may still be open, pass `drained=False`.
    """
    return Judge(Log(policy, log), one_partition).judge(drained)


class Wait(NamedTuple):
    decision_id: str
    route: str
    digest: str
    expires: float
    price: float | None
    is_check: bool
    is_for_its_whole_time: bool


@dataclass(slots=True)
class Case:
    wait: Wait | None = None
    action: dict | None = None
    key: str | int | None = None
    """The first idempotency key: a revision that drops it must not let the agent's retry through."""
    edit: dict | None = None
    approvals: dict = field(default_factory=dict)
    rejected: bool = False
    passed: list = field(default_factory=list)
    """The actions that a checker has passed."""
    repairs: int = 0
    least_spent: float = 0
    ending: str | None = None
    remembered_until: float = 0


class Judge:
    def __init__(self, log, one_partition):
        self.log, self.one_partition = log, one_partition
        self.violations, self.subject = [Violation("gate_failed", *it) for it in log.failures], ()
        self.cases, self.keys, self.audited = {}, {}, []
        self.taken = {"proposals": self.cases, "control": set(), "reviews": set()}
        self.spending, self.queues = Spending(), defaultdict(dict)
        self.revisions, self.clocks = defaultdict(int), defaultdict(float)
        self.threads = {}
        self.holds, self.cancelled, self.cancellations = Holds(log.alerts), {}, set()
        self.error_credit, self.served, self.timed_out = defaultdict(float), set(), set()

    def expect(self, holds, promise, detail):
        if not holds:
            self.violations.append(Violation(promise, self.subject, detail))
        return holds

    def judge(self, drained):
        kinds = {"decision": self.decision, "review": self.review, "control": self.control}
        kinds["outcome"] = self.outcome
        for raw in self.log.receipts:
            receipt = json.loads(raw)
            self.subject = (receipt.get("agent"), receipt.get("proposal_id"))
            if book := self.policy_of(receipt):
                kinds.get(receipt["kind"], self.follow_up)(receipt, book)
        for subject, left in self.log.decisions.items():
            self.subject = subject
            self.expect(not left, "receipt", "a decision has no receipt, or was emitted twice")
        self.subject = ()
        self.expect(sorted(self.audited) == sorted(self.log.audits), "audit", "requests and draws differ")
        if drained:
            self.all_ended()
            self.violations += [Violation("holds", *it) for it in self.holds.faults()]
            for route in sorted(self.timed_out - self.served - self.log.unserved):
                self.violations.append(
                    Violation("unserved", route, "it never replied, and no alert names it")
                )
        return self.violations

    def all_ended(self):
        for subject, case in self.cases.items():
            self.subject = subject
            self.expect(case.ending, "one_ending", "it never ended")
        for topic, agent, message_id in self.log.sent.keys() - self.log.refused:
            self.subject = (topic, agent, message_id)
            is_lost = topic in self.taken and (agent, message_id) not in self.taken[topic]
            is_lost = is_lost and (agent, message_id) not in self.cancellations
            self.expect(not is_lost, "one_ending", "it has neither a receipt nor a dead letter")

    def policy_of(self, receipt):
        agent, book = receipt.get("agent"), self.log.books.get(receipt["policy"]["digest"])
        if not self.expect(book, "policy", "the receipt names a policy that nobody gave"):
            return None
        if book.revision != self.revisions.get(agent):
            book.refuse_unknown_syntax()
        least = max(self.revisions[agent], self.revisions[None] if self.one_partition else 0)
        self.expect(book.revision >= least, "policy", f"revision {book.revision} came after {least}")
        self.expect(receipt["time"] >= self.clocks[agent], "receipt", "time ran backwards")
        self.revisions[agent], self.clocks[agent] = book.revision, receipt["time"]
        return book

    def control(self, receipt, book):
        agent = receipt.get("agent")
        self.taken["control"].add((agent, receipt["id"]))
        if receipt["command"] == "cancel":
            self.cancellation(receipt, book)
        if receipt["command"] in ("withdraw", "reinstate"):
            self.holds.order(receipt, book.fields["agents"], agent is not None or self.one_partition)

    def outcome(self, receipt, _book):
        sources = {it["source"] for it in self.log.messages("outcomes", receipt["agent"], receipt["id"])}
        is_label = receipt["status"] in ("learned", "corrected")
        self.expect(not (is_label and sources == {"judge"}), "judges", "a judge's verdict passed for a label")

    def charge_caps(self, receipt, book):
        """From the first answer on, the errors to expect of automatic answers stay within each cap."""
        gaps = receipt["terms"]["answer"]["claims"]
        error = 1 - math.prod(it["p"] for it in receipt["claims"] if it["id"] not in gaps)
        for name, cap in book.caps(receipt["agent"], receipt["family"]).items():
            self.error_credit[receipt["agent"], name] += cap - error
            self.expect(self.error_credit[receipt["agent"], name] > -1e-9, "max_error", f"over the cap {cap}")

    def cancellation(self, receipt, book):
        case, now = self.cases.get(self.subject), receipt["time"]
        sent = self.log.messages("proposals", receipt["agent"], receipt["id"])
        self.expect(any(it.get("cancels") == receipt["proposal_id"] for it in sent), "cancel", "nobody asked")
        self.cancellations.add((receipt["agent"], receipt["id"]))
        self.expect(receipt["changes"] or (case and case.ending), "cancel", "an open case was not cancelled")
        if receipt["changes"]:
            self.cancelled[self.subject] = now + book.retention

    def follow_up(self, receipt, _book):
        case = self.cases.get(self.subject)
        if receipt["kind"] == "effect":
            self.expect(case and case.ending == "answer", "one_ending", "an effect of what was not released")
            if case and receipt["status"] != "unknown":
                self.end_wait(case)

    def end_wait(self, case):
        self.queues[self.subject[0]].pop(self.subject, None)
        wait, case.wait = case.wait, None
        return wait

    def review(self, receipt, book):
        case, now = self.cases.get(self.subject), receipt["time"]
        self.taken["reviews"].add((receipt["agent"], receipt["id"]))
        named = ("decision_id", "digest", "reviewer", "verdict")
        sent = self.log.messages("reviews", receipt["agent"], receipt["id"])
        review = next((it for it in sent if all(it.get(name) == receipt[name] for name in named)), None)
        wait = case and case.wait
        is_valid = (
            review
            and wait
            and (wait.decision_id, wait.route, wait.digest)
            == (review["decision_id"], "human", review["digest"])
            and now <= wait.expires + SLACK_SECONDS
            and book.may_review(review["reviewer"], receipt["agent"])
        )
        if not self.expect(is_valid, "approvals", f"the review {receipt['id']} must not count"):
            return
        if review["verdict"] == "approve":
            case.approvals[review["reviewer"]] = (now, book.approval_ttl)
        case.rejected |= review["verdict"] == "reject"
        case.edit = review if review["verdict"] == "edit" else None

    def decision(self, receipt, book):
        emitted = self.log.decisions.get((receipt["agent"], receipt["decision_id"]))
        for promise, detail in arithmetic.faults(receipt, book):
            self.expect(False, promise, detail)
        if receipt["route"] == "answer" and "answer" in receipt["losses"]:
            self.charge_caps(receipt, book)
        is_cancelled = receipt["time"] < self.cancelled.pop(self.subject, 0)
        self.expect(is_cancelled == (receipt["reason"] == "cancelled"), "cancel", receipt["reason"])
        if receipt.get("shadow"):
            self.observe(receipt, book)
            return
        if not self.expect(emitted, "receipt", "a receipt has no decision"):
            return
        # After the retention an id comes again, and topics may be read in any order.
        topic, raw, written = next((it for it in emitted if it[0] == receipt["route"]), emitted[0])
        emitted.remove((topic, raw, written))
        decision, now = parse(raw), receipt["time"]
        agrees = topic == decision["route"] and all(decision[it] == receipt[it] for it in SHARED_FIELDS)
        self.expect(agrees, "receipt", "the decision and its receipt differ")
        conversation = decision["proposal"].pop("conversation", None)
        self.expect(
            conversation is None or topic not in ENDINGS, "privacy", "an ending holds the conversation"
        )
        self.expect(decision["digest"] == digest_of(decision["proposal"]), "digest", "not of the proposal")
        case = self.cases.get(self.subject)
        is_effect = case and case.ending == "answer" and decision["operation"] in ("readback", "resolve")
        is_effect = is_effect and receipt["trigger"] != "proposals"
        if case is None or (case.ending and not is_effect and now >= case.remembered_until):
            case = self.cases[self.subject] = Case()
        if not self.expect(is_effect or not case.ending, "one_ending", f"{topic} came after {case.ending}"):
            return
        was_queued = self.subject in self.queues[receipt["agent"]]
        wait = self.end_wait(case)
        if wait and wait.route in REPAIRS and self.log.results.get((receipt["agent"], wait.decision_id)):
            self.served.add((receipt["agent"], wait.route))
        if not is_effect:
            self.version(case, wait, decision, receipt, book)
        if wait and not is_effect and receipt["trigger"] == "timer":
            self.timeout(wait, decision, receipt, book, written)
        if topic == "answer":
            self.release(case, decision, receipt, book)
        case.edit = None
        if topic in ENDINGS:
            case.ending, case.remembered_until = topic, now + book.retention
            self.audited += [(receipt["agent"], receipt["decision_id"])] * receipt["audited"]
        else:
            self.dispatch(case, decision, receipt, book, was_queued, max(now, written))

    def timeout(self, wait, decision, receipt, book, written):
        is_late = max(receipt["time"], written) >= instant(decision["proposal"].get("deadline", math.inf))
        is_due = receipt["time"] >= wait.expires - SLACK_SECONDS
        self.expect(is_due or is_late or decision["reason"] != "expired", "timeout", "it expired early")
        # Another time is that of a monitor or a lookup, which came after the wait was answered.
        if wait.route not in REPAIRS or abs(receipt["time"] - wait.expires) > SLACK_SECONDS:
            return
        is_dropped = decision["operation"] == "expire" and not is_late
        self.expect(not (is_dropped and book.hands_over(wait.route)), "offered", "no person was asked")
        self.expect(decision["route"] != "answer", "help", "released when its repair timed out")
        if wait.is_for_its_whole_time and written - receipt["time"] < 1:  # else the gate itself was down
            self.timed_out.add((receipt["agent"], wait.route))

    def observe(self, receipt, book):
        """A shadow decision that was routed all the same is left over at the end, with no receipt."""
        now, agent = receipt["time"], receipt["agent"]
        self.cases[self.subject] = Case(ending="shadow", remembered_until=now + book.retention)
        self.audited += [(agent, receipt["decision_id"])] * receipt["audited"]
        if receipt["reason"] in ("cancelled", "erased", "unprocessable", "unlisted_agent"):
            return
        for sent in self.log.messages("proposals", *self.subject):
            if isinstance(sent.get("action"), dict) and sent["action"].get("name") == receipt.get("action"):
                until, earlier = self.threads.get((agent, sent.get("thread")), (0, []))
                calls = [*earlier * (now < until), sent["action"]]
                self.threads[agent, sent.get("thread")] = now + book.retention, calls
                return

    def version(self, case, wait, decision, receipt, book):
        """The proposal is what its agent sent, revised only by those who were asked, and in time."""
        proposal, now = decision["proposal"], receipt["time"]
        drafts = self.log.messages("proposals", *self.subject)
        drafts = [it for it in drafts if all(it.get(name) == proposal.get(name) for name in FIXED_FIELDS)]
        self.expect(drafts, "provenance", "no such proposal was sent")
        authors = drafts if wait is None else listed(case.edit)
        if wait and wait.route in REPAIRS:
            authors = [parse(raw) for raw in self.log.results.get((receipt["agent"], wait.decision_id), ())]
            costs = [float(it["cost"]) for it in authors if it.get("cost") is not None]
            case.least_spent += min([wait.price, *costs])
            for it in authors if wait.is_check else ():
                if it["status"] == "done" and it.get("correct", it.get("confidence", 0) >= 0.5):
                    case.passed.append(case.action)  # the one that was sent, whatever came back
        actions = [without_nulls(it["action"]) for it in authors if isinstance(it.get("action"), dict)]
        if case.key is not None:
            actions += [{"idempotency_key": case.key, **it} for it in actions]
        is_given = proposal.get("action") in [case.action, *actions]
        self.expect(is_given, "provenance", f"nobody asked for {proposal.get('action')}")
        if wait and wait.digest != decision["digest"]:
            case.approvals.clear()
        if wait and receipt["trigger"] in ("results", "reviews"):
            self.expect(now <= wait.expires + SLACK_SECONDS, "timeout", "a late message decided")
        case.action = proposal.get("action")
        case.key = (case.action or {}).get("idempotency_key") if case.key is None else case.key
        stakes = [claim["stake"] for claim in receipt["claims"]]
        if stakes and receipt["losses"]:
            is_high_enough = min(stakes) >= book.least_stake(proposal)
            is_high_enough &= not case.action or max(stakes) >= book.action_stake(proposal)
            self.expect(is_high_enough, "stakes", f"{stakes} is below the policy's level")

    def dispatch(self, case, decision, receipt, book, was_queued, asked):
        route, now, level = decision["route"], receipt["time"], receipt["level"]
        if not self.expect(
            route in book.routes and decision["expires_at"], "route", f"{route} is not on offer"
        ):
            return
        expires = instant(decision["expires_at"])
        self.expect(now < expires <= asked + book.timeout(route) + SLACK_SECONDS, "timeout", "a wrong expiry")
        price = book.cost(route, level)
        is_check = (decision["operation"], decision["reason"]) == ("solve", "verification_required")
        is_whole = expires >= now + book.timeout(route) - SLACK_SECONDS and "deadline" not in receipt
        case.wait = Wait(
            decision["decision_id"], route, decision["digest"], expires, price, is_check, is_whole
        )
        if route == "human":
            queue = self.queues[receipt["agent"]]
            queue[self.subject] = asked
            # A review that is answered waits for fresh facts outside the queue.
            parked = {
                key[:2]
                for key, requests in self.log.lookups.items()
                if key[:2] in queue and any(queue[key[:2]] < at <= asked for _, at in requests)
            }
            fits = was_queued or len(queue) - len(parked) <= book.capacity(receipt["agent"])
            self.expect(fits, "review_cap", f"{len(queue)} reviews are open")
        elif not case.ending and decision["reason"] != "verification_required":
            case.repairs += 1
            self.expect(case.repairs <= book.max_rounds, "max_rounds", f"repair {case.repairs}")
            if (cap := book.max_spend(level)) is not None:
                total = max(case.least_spent, receipt["spent"]) + receipt["terms"][route]["cost"]
                self.expect(total <= cap + 1e-9, "max_spend", f"repairs will have cost {total}")

    def release(self, case, decision, receipt, book):
        now, agent, proposal = receipt["time"], receipt["agent"], decision["proposal"]
        approvers = [
            name
            for name, (given, ttl) in case.approvals.items()
            if now <= given + min(ttl, book.approval_ttl) and book.may_review(name, agent)
        ]
        # An editor has seen the work, but an edit is no approval: it cannot stand in for a grant.
        people = {*approvers, *(edit["reviewer"] for edit in listed(case.edit))}
        until, earlier = self.threads.get((agent, proposal.get("thread")), (0, []))
        earlier = earlier if now < until and proposal.get("thread") is not None else []
        known = Known(self.facts(proposal, receipt, book, earlier), earlier)
        is_checked = not book.needs_check(proposal) or proposal["action"] in case.passed
        self.expect(is_checked, "verify", "released though no checker passed it")
        prohibition = book.prohibition(proposal, now, known)
        self.expect(not prohibition, "denial", f"released against {prohibition}")
        self.expect(not case.rejected, "approvals", "released after a rejection")
        self.expect(set(receipt.get("approved_by", ())) <= people, "approvals", "a void approval counted")
        self.expect(now <= instant(proposal.get("deadline", now)), "deadline", "released past its deadline")
        if not people:
            self.expect(not self.holds.stop(proposal, now), "withdrawal", "released while withdrawn")
            claims = [it for it in receipt["claims"] if it["id"] not in decision.get("gaps", ())]
            for name in book.required_monitors(proposal):
                replies = self.log.scored.intersection(self.log.requests.get((*self.subject, name), ()))
                passes = all(book.passes(name, claim["signals"]) for claim in claims)
                self.expect(replies and passes, "monitor", f"released with no pass from {name}")
        if "action" in proposal:
            self.authorise(proposal, len(approvers), receipt, book, known)
            self.threads[agent, proposal.get("thread")] = (
                now + book.retention,
                [*known.earlier, proposal["action"]],
            )
            for key in {case.key, proposal["action"].get("idempotency_key")} - {None}:
                self.expect(now >= self.keys.get((agent, key), 0), "idempotency", f"{key} was released twice")
                self.keys[agent, key] = now + book.retention

    def facts(self, proposal, receipt, book, earlier):
        """The receipt's, each of which a tool or, lately, a service must have given for this very action."""
        stated = {name: it for name, it in receipt.get("facts", {}).items() if it is not None}
        for name, fact in stated.items():
            if "from" in book.fields["facts"][name]:
                said = self.log.messages("proposals", *self.subject)[0].get("conversation", [])
                given = book.tool_fact(name, proposal["action"], said, earlier)
                self.expect(given and fact.items() <= given.items(), "facts", f"no tool's word gives {name}")
                continue
            oldest = receipt["time"] - seconds(book.fields["facts"][name].get("max_age", 30))
            given = (
                reply
                for request, at in self.log.lookups.get((*self.subject, f"fact:{name}"), ())
                if at >= oldest and request["lookup"]["action"] == proposal["action"]
                for reply in self.log.facts.get(request["request_id"], ())
            )
            self.expect(
                any(fact.items() <= it.items() for it in given), "facts", f"{name} is stale, or made up"
            )
        return stated

    def authorise(self, proposal, approvals, receipt, book, known):
        now, action = receipt["time"], proposal["action"]
        covering = book.covering_grants(proposal, now, known)
        usable = [grant for grant in covering if self.spending.has_room(grant, proposal, now)]
        needed = book.approvals_needed(proposal, usable)
        promise = "approvals" if approvals or usable else "budget" if covering else "grant"
        self.expect(approvals >= needed, promise, f"{action} has {approvals} approvals of {needed}")
        named = [grant for grant in covering if grant["id"] in receipt["authority"]["rules"]]
        self.expect(approvals or named or not covering, "grant", "the receipt names no grant that covers it")
        for grant in named:
            self.spending.charge(grant, proposal, now)
