"""An OpenTelemetry span for each committed decision, under the proposal's `traceparent`."""

import logging
import os
from collections.abc import Callable, Iterable

from gate.extras import install_command
from gate.messages.jsontext import read_trusted
from gate.messages.record import Record

_ATTRIBUTES = (
    *("agent", "proposal_id", "decision_id", "model", "family", "action"),
    *("route", "operation", "reason", "round", "p_correct", "shadow"),
)

_log = logging.getLogger(__name__)


def tracer() -> Callable[[Iterable[Record]], None] | None:
    """None unless GATE_TRACING is set. The function never raises, since the records are committed."""
    if os.environ.get("GATE_TRACING", "").lower() not in ("1", "true"):
        return None
    try:
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            _export_by_otlp()
    except ImportError:
        _log.error("GATE_TRACING is set, but no spans are made without: %s", install_command("otel"))
        return None
    spans, propagator = trace.get_tracer("metagate"), TraceContextTextMapPropagator()

    def note(records: Iterable[Record]) -> None:
        try:
            for record in records:
                if (
                    record.topic == "receipts"
                    and (receipt := read_trusted(record.value))["kind"] == "decision"
                ):
                    spans.start_span(
                        f"gate {receipt['route']}",
                        propagator.extract({name: it.decode() for name, it in record.headers}),
                        attributes={
                            f"gate.{it}": receipt[it] for it in _ATTRIBUTES if receipt.get(it) is not None
                        },
                        start_time=int(receipt["time"] * 1e9),
                    ).end()
        except Exception:
            _log.exception("cannot make a span")

    return note


def _export_by_otlp() -> None:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or "metagate"
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
