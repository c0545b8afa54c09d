"""Collects an event's records, and the counts that the host turns into metrics after its commit."""

import base64
from collections import defaultdict
from typing import Any

from gate.controller.case import Case
from gate.messages import limits
from gate.messages.decode import Inbound, Refusal
from gate.messages.inputs import MODELS
from gate.messages.jsontext import encode
from gate.messages.outputs import FORMAT
from gate.messages.receipts import Receipt
from gate.messages.record import UNEDITED, Record

_ERROR_CHARACTERS = 2_000


class Emitter:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.counts: dict[tuple[str, ...], int] = defaultdict(int)
        self.explains_shadow = False

    def emit(
        self, topic: str, key: str | int, value: dict[str, Any], traceparent: bytes | None = None
    ) -> None:
        value["format"] = FORMAT
        self._add(topic, key, value, traceparent)

    def receipt(self, key: str | int, receipt: Receipt, traceparent: bytes | None = None) -> None:
        self._add("receipts", key, receipt, traceparent)

    def _add(self, topic: str, key: str | int, value: object, traceparent: bytes | None) -> None:
        headers = (("traceparent", traceparent),) if traceparent else ()
        self.records.append(Record(topic, str(key).encode(), encode(value), headers))

    def about(self, case: Case, topic: str, value: dict[str, Any], unedited: bytes | None = None) -> None:
        self.emit(topic, case.id, {"proposal_id": case.id, "agent": case.agent, **value}, case.traceparent)
        if unedited:  # not in the value, which must hold nothing of what was left out
            record = self.records.pop()
            self.records.append(record._replace(headers=(*record.headers, (UNEDITED, unedited))))

    def alert(self, alert: dict[str, Any], now: float) -> None:
        self.emit("alerts", alert["agent"], {"model": None, "family": None, **alert, "time": now})
        self.counts["alert", alert["agent"], alert["event"], alert["cause"]] += 1

    def dead_letter(self, inbound: Inbound, refusal: Refusal, now: float, *, with_value: bool = True) -> None:
        letter: dict[str, Any] = {
            "error": _printable(str(refusal)[:_ERROR_CHARACTERS]),
            "code": refusal.code.value,
            **refusal.details,
            "topic": _printable(inbound.topic[: limits.NAME_CHARACTERS]),
            "time": now,
        }
        for name in ("id", "agent"):
            value = (inbound.fields or {}).get(name)
            if type(value) in (str, int) and len(str(value)) <= limits.NAME_CHARACTERS:
                letter[name] = value
        if inbound.origin:
            letter["partition"], letter["offset"] = inbound.origin
        # Without an offset the bytes are the only copy, and no broker limits the letter's size.
        fits = with_value and len(inbound.value or b"") <= limits.MESSAGE_BYTES
        if inbound.value is not None and (fits or not inbound.origin):
            letter["value_base64"] = base64.b64encode(inbound.value).decode()
        # Commands for one agent are answered in order, as with their receipts.
        key = letter.get("agent" if inbound.topic == "control" else "id", "")
        self.emit("dead-letter", key, letter, inbound.traceparent)
        self.counts["dead_letter", inbound.topic if inbound.topic in MODELS else "unknown"] += 1

    def take_records(self) -> list[Record]:
        records, self.records = self.records, []
        return records


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
