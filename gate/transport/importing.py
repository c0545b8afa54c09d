"""Sends many outcomes, and gathers what the gate says of each."""

import asyncio
from typing import Any

from gate.messages.jsontext import fields_of
from gate.messages.record import Record
from gate.transport.base import Transport
from gate.transport.errors import Refused

_AT_ONCE = 200


async def send_outcomes(transport: Transport, records: list[Record]) -> list[dict[str, Any]]:
    """Each one's receipt, or its dead letter with an `error`; empty without one. Closes the transport."""

    async def send(record: Record) -> dict[str, Any]:
        try:
            replies = {it.topic: fields_of(it.value) for it in await transport.send(record)}
        except Refused as refusal:
            return {"error": refusal.error}
        return replies.get("dead-letter") or replies.get("receipts", {})

    replies, step = [], _AT_ONCE if transport.answers_later else 1
    try:
        for start in range(0, len(records), step):
            replies += await asyncio.gather(*map(send, records[start : start + step]))
    finally:
        await transport.close()
    return replies
