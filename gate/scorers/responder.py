"""Turns a request into a reply, in time and whatever the scorer does."""

import hashlib
import logging
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from gate.messages import limits
from gate.messages.jsontext import canonical
from gate.monitors.slow import slow_problem
from gate.policy.slow import FACT, Fact, Service, SlowMonitor
from gate.scorers.entailment import EntailmentScorer
from gate.scorers.facts import Finder, Functions
from gate.scorers.http import HttpScorer
from gate.scorers.lanes import Lanes
from gate.scorers.llm import LlmJudge
from gate.scorers.request import Envelope, Scorer, ScorerError, ScorerRequest, read_lookup, read_request

log = logging.getLogger(__name__)

CONCURRENCY = 16
_ENVELOPE_BYTES = 12_288


class Responder:
    """Belongs to one event loop."""

    def __init__(
        self,
        allowed: Collection[str] | None = None,
        concurrency: int = CONCURRENCY,
        facts: Functions | None = None,
        known: Iterable[Service] = (),
    ) -> None:
        """`allowed`: the only URLs and models that a request may name. `concurrency`: calls to one URL.

        Without `allowed`, a token goes only where a `known` service sends it: those of the policy file.
        """
        self._allowed, self._tokens = allowed, {(it.token_env, it.url) for it in known}
        self._concurrency, self._finder = concurrency, Finder(facts or {})
        self.lanes = Lanes()
        self._entailment = EntailmentScorer()
        self._scorers: Mapping[str, Scorer] = {
            "entailment": self._entailment,
            "http": HttpScorer(),
            "llm": LlmJudge(),
        }

    async def load(self, monitors: Iterable[Service]) -> None:
        """Load the models now, so that no request waits for one. Raises ScorerError."""
        for settings in monitors:
            if isinstance(settings, SlowMonitor) and settings.scorer == "entailment":
                self._check_allowed(_target(settings))
                await self._entailment.load(settings)

    async def reply(self, envelope: Envelope, fields: Any, seconds: float | None = None) -> bytes:
        """`seconds` are left of the monitor's time-out. Raises only when it is cancelled."""
        try:
            if envelope.monitor.startswith(FACT):
                lookup = read_lookup(fields)
                target = lookup.settings.url or envelope.monitor
                async with self._turn(lookup.settings, target, envelope.agent, seconds):
                    return _encode(envelope, status="done", fact=await self._finder.find(lookup))
            return _encode(envelope, status="done", **await self._score(read_request(fields), seconds))
        except ScorerError as error:
            cause = str(error)
        except Exception as error:
            log.exception("monitor %r crashed on request %r", envelope.monitor, envelope.request_id)
            cause = f"the scorer crashed with {type(error).__name__}; see its log"
        cause = cause[: limits.RESOURCE_CHARACTERS].encode(errors="replace").decode()
        log.warning("monitor %r failed on request %r: %r", envelope.monitor, envelope.request_id, cause)
        return _encode(envelope, status="failed", error=cause)

    async def close(self) -> None:
        await self._finder.close()
        for scorer in self._scorers.values():
            await scorer.close()

    @asynccontextmanager
    async def _turn(
        self, settings: Service, target: str, agent: str, seconds: float | None
    ) -> AsyncIterator[float]:
        """Gives the seconds that are left."""
        self._check_allowed(target)
        if settings.token_env and self._allowed is None and (settings.token_env, target) not in self._tokens:
            raise ScorerError(
                f"{settings.token_env} is not sent to {target.partition('?')[0]}: start the scorer with a "
                "policy file that sends it there, or on Kafka list the URL in GATE_SCORER_ALLOW"
            )
        seconds = settings.timeout if seconds is None else min(seconds, settings.timeout)
        places = 1 if isinstance(settings, SlowMonitor) and settings.url is None else self._concurrency
        try:
            async with self.lanes.turn(target, agent, places, settings.timeout, seconds) as left:
                yield left
        except TimeoutError:
            lacking = "fact" if isinstance(settings, Fact) else "scores"
            raise ScorerError(f"no {lacking} within {max(seconds, 0):.3g} s") from None

    async def _score(self, request: ScorerRequest, seconds: float | None) -> dict[str, object]:
        settings = request.settings
        async with self._turn(settings, _target(settings), request.agent, seconds) as left:
            scores, reason = await self._scorers[settings.scorer].score(request, left)
        signals = {}
        for claim in request.claims:
            named = {f"{request.monitor}.{name}": value for name, value in scores.get(claim.id, {}).items()}
            if problem := slow_problem(request.monitor, settings, named):
                raise ScorerError(f"claim {claim.id!r} {problem}")
            signals[claim.id] = named
        if len(canonical(signals)) > limits.MESSAGE_BYTES - _ENVELOPE_BYTES:
            raise ScorerError("the scores do not fit in one message: use fewer signals or shorter names")
        return {"signals": signals} | ({"reason": reason[: limits.RESOURCE_CHARACTERS]} if reason else {})

    def _check_allowed(self, target: str) -> None:
        if self._allowed is not None and target not in self._allowed:
            raise ScorerError(
                f"{target.partition('?')[0]} is not among the URLs and models that this scorer allows"
            )


def _target(settings: SlowMonitor) -> str:
    return settings.url or str(settings.model)


def _encode(envelope: Envelope, **outcome: object) -> bytes:
    reply = {
        "agent": envelope.agent,
        "request_id": envelope.request_id,
        "monitor": envelope.monitor,
        **outcome,
    }
    # Named by its content: a second answer to one request is a repeat or a late reply, never a reused id.
    return canonical({"id": hashlib.sha256(canonical(reply)).hexdigest()[:32], **reply})
