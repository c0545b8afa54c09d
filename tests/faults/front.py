"""`gate serve` in front of the rig, with agents that propose over HTTP and executors for every release."""

import http.client
import itertools
import json
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from gate.server.callers import Role, add_person
from tests.server.served import Served
from tests.support.logbook import ENDINGS

_AGENTS, _EXECUTORS = 2, 8
_PAUSE_SECONDS = 0.3
_WORK = "/v1/work/answer?wait=1&limit=10&lease=15&start=earliest"


class Front:
    """Its callers do as the docs say: they repeat a request until they have an answer."""

    def __init__(self, rig):
        self._rig, self._agents = rig, list(rig.policy["agents"])
        self._server = server = Served(rig.kafka.folder / "front", kafka=rig.kafka)
        server.tokens |= {it: add_person(server.people, it, roles=[Role("agent")]) for it in self._agents}
        self._numbers, self._pool = itertools.count(), ThreadPoolExecutor(_AGENTS + _EXECUTORS)
        self._has_proposed, self._is_over = threading.Event(), threading.Event()
        self._trap, self._proposing, self._executing = threading.Semaphore(0), [], []
        self._killed = threading.Event()
        self.told = {}
        """Proposal id: the route and the id of the ending that its agent was given."""
        self.deliveries = defaultdict(list)
        """Proposal id: for each delivery, its decision's id and when the executor asked."""
        self.reported = {}
        """Proposal id: when the server first accepted a result."""

    def __enter__(self):
        self._server.start()
        self._proposing = [self._pool.submit(self._propose) for _ in range(_AGENTS)]
        self._executing = [self._pool.submit(self._execute) for _ in range(_EXECUTORS)]
        return self

    def __exit__(self, *_):
        self._has_proposed.set()
        self._is_over.set()
        self._server.kill()
        self._pool.shutdown()

    def kill_during_work(self):
        self._killed.clear()
        self._trap.release()
        self._rig.wait(self._killed.is_set, "an executor to have work")
        self._server.start()

    def end_proposals(self):
        self._has_proposed.set()
        for it in self._proposing:
            it.result(240)

    def drain(self):
        """Once every case has ended. It waits out the leases whose replies were lost."""
        released = _owed(it.value for it in self._rig.kafka.records("answer"))
        left, since = None, time.monotonic()
        while (now := len(released - self.reported.keys())) and time.monotonic() < since + 60:
            left, since = now, since if now == left else time.monotonic()
            time.sleep(0.5)
        self._is_over.set()
        for it in self._executing:
            it.result(240)

    def judge(self, history, verdict):
        endings = {
            key.decode(): (topic, json.loads(value)["decision_id"])
            for topic, key, value, _ in history.outputs
            if topic in ENDINGS and key.startswith(b"http")
        }
        answers = [value for topic, _, value, _ in history.outputs if topic == "answer"]
        released = {it["proposal_id"]: it["decision_id"] for it in map(json.loads, answers)}
        verdict.problems |= {
            "HTTP agents misinformed": [it for it in self.told.items() if endings.get(it[0]) != it[1]],
            "releases lost before an executor": sorted(_owed(answers) - self.reported.keys()),
            "releases doubled after their result": [
                name
                for name, deliveries in self.deliveries.items()
                if any(asked > self.reported.get(name, asked) for _, asked in deliveries)
            ],
            "deliveries that were not released": [
                name
                for name, deliveries in self.deliveries.items()
                if {decision for decision, _ in deliveries} != {released.get(name)}
            ],
        }
        repeats = Counter(len(it) > 1 for it in self.deliveries.values())[True]
        return len(self.told), len(self.reported), repeats

    def _call(self, who, method, path, body=None):
        """The reply, and when the request that got it was made. None once the run is over."""
        while not self._is_over.is_set():
            asked = time.monotonic()
            try:
                reply = self._server.call(who, method, path, body)
            except (OSError, http.client.HTTPException):
                reply = None
            if reply and reply.status not in (503, 504):
                assert reply.status in (200, 202), (path, body, reply)
                return reply, asked
            time.sleep(_PAUSE_SECONDS)
        return None, None

    def _propose(self):
        while not self._has_proposed.wait(_PAUSE_SECONDS):
            number = next(self._numbers)
            action = {"name": "credit", "resource": "cart/held-1" if number % 10 == 9 else "cart/1"}
            proposal = {"id": f"http-{number}", "family": "chat", "confidence": 0.97}
            proposal["action"] = action | {"amount": 1}
            agent = self._agents[number % len(self._agents)]
            while reply := self._call(agent, "POST", "/v1/proposals?wait=5", proposal)[0]:
                if reply.status == 200:
                    self.told[proposal["id"]] = reply.body["route"], reply.body["decision_id"]
                    break

    def _execute(self):
        while (answer := self._call("backend", "GET", _WORK))[0]:
            work, asked = answer
            if work.body and self._trap.acquire(blocking=False):
                self._server.kill()
                self._killed.set()
            for decision in work.body:
                name, id = decision["proposal_id"], decision["decision_id"]
                self.deliveries[name].append((id, asked))
                result = {"id": f"done-{id}", "decision_id": id, "status": "done"}
                if self._call("backend", "POST", "/v1/results", result)[0]:
                    self.reported.setdefault(name, time.monotonic())


def _owed(values):
    """What must reach an executor. A text with a deadline goes to its waiting caller, and then lapses."""
    releases = map(json.loads, values)
    return {it["proposal_id"] for it in releases if "action" in it["proposal"] or not it.get("expires_at")}
