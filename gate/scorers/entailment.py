"""The entailment scorer: loads models and runs them, both away from the event loop."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from gate.policy.slow import SlowMonitor
from gate.scorers.meaning import MeaningReader
from gate.scorers.nli import NliModel
from gate.scorers.request import ScorerError, ScorerRequest, Scoring

log = logging.getLogger(__name__)

_MOST_MODELS = 4
RETRY_SECONDS = 30.0
_SHARE_FOR_LOADING = 0.9  # of a request's time; the rest lets its reply say why it failed


@dataclass(slots=True)
class _Load:
    model: "Future[NliModel]" = field(default_factory=Future)
    started_at: float = field(default_factory=time.monotonic)
    failed_at: float | None = None


class EntailmentScorer:
    def __init__(self) -> None:
        self._loads: dict[tuple[str, str | None], _Load] = {}  # the least recently used first
        # One thread: torch spreads each batch over the cores itself.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="gate-entailment")

    async def load(self, settings: SlowMonitor) -> NliModel:
        return await asyncio.wrap_future(self._start(settings).model)

    async def score(self, request: ScorerRequest, seconds: float) -> Scoring:
        deadline = time.monotonic() + seconds
        load = self._start(request.settings)
        try:
            async with asyncio.timeout(None if load.model.done() else seconds * _SHARE_FOR_LOADING):
                model = await asyncio.wrap_future(load.model)
        except TimeoutError:
            spent = time.monotonic() - load.started_at
            raise ScorerError(
                f"the model {request.settings.model} is still loading, after {spent:.0f} s"
            ) from None
        reader = MeaningReader(model, request.settings, deadline)
        return Scoring(await asyncio.wrap_future(self._thread.submit(reader.score, request.claims)))

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._loads.clear()

    def _start(self, settings: SlowMonitor) -> _Load:
        key = str(settings.model), settings.model_revision
        load = self._loads.pop(key, None)
        if load is None or (load.failed_at is not None and time.monotonic() - load.failed_at > RETRY_SECONDS):
            self._make_room()
            load = _Load()
            load.model.set_running_or_notify_cancel()  # a request that gives up must not cancel it
            # A daemon, so that a download cannot keep the process from stopping.
            threading.Thread(target=_load, args=(load, *key), name="gate-model-load", daemon=True).start()
        self._loads[key] = load
        return load

    def _make_room(self) -> None:
        if len(self._loads) >= _MOST_MODELS:
            idle = next((key for key, load in self._loads.items() if load.model.done()), None)
            if idle is None:
                raise ScorerError(f"{_MOST_MODELS} other models are loading")
            del self._loads[idle]


_loading = threading.Lock()  # transformers imports lazily and patches torch while it loads


def _load(load: _Load, name: str, revision: str | None) -> None:
    log.info("loading the model %r", name)
    try:
        with _loading:
            model = NliModel(name, revision)
    except Exception as error:
        load.failed_at = time.monotonic()
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        load.model.set_exception(ScorerError(f"cannot load the model {name}: {cause}"))
    else:
        log.info("loaded the model %r in %.1f s", name, time.monotonic() - load.started_at)
        load.model.set_result(model)
