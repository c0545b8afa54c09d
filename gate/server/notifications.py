"""Tells people that a review waits, that one is about to expire, or that the gate has raised an alert.

What is still to be told follows from the index, so a restart or an outage loses nothing that still matters.
"""

import asyncio
import base64
import binascii
import hmac
import logging
import os
import re
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from http import HTTPStatus

import aiohttp

from gate.messages.jsontext import encode
from gate.scorers.http import retry_after
from gate.server.backend import Backend
from gate.server.callers import SIGNING_IN, People, Person
from gate.server.errors import ConsoleError
from gate.server.limited import backend_for
from gate.view.index import Index
from gate.view.packing import Json, read

LOOK_SECONDS = 1.0
QUIET_SECONDS = 15.0
"""After each message. What comes meanwhile goes into one."""
RETRY_SECONDS = (1.0, 5.0, 30.0, 120.0, 300.0)
SEND_SECONDS = 30.0
"""Standard Webhooks gives a receiver 15 to 30 s."""
_LONGEST_PAUSE = 3_600.0
_LISTED = 10
_ALERT_SECONDS = 86_400
_UNTOLD = "NOT EXISTS (SELECT 1 FROM told WHERE target = :target AND key = {})"
_TITLES = {"alert": "alert(s)", "deadline": "review(s) about to expire", "review": "new review(s)"}

_log = logging.getLogger(__name__)


class _Gone(Exception):
    """The receiver has said that it wants no more messages."""


@dataclass(frozen=True)
class Target:
    kind: str
    url: str = field(repr=False)
    secret: bytes = field(repr=False)
    has_content: bool
    team: str
    """An underscore and an entry of the people file, as variables spell it. Empty for every agent."""

    @property
    def variable(self) -> str:
        return f"GATE_{self.kind.upper()}_URL{self.team}"

    @property
    def name(self) -> str:
        return self.kind + self.team


def targets_from_environment(people: People) -> list[Target]:
    """From variables, as a webhook's address is a secret. Raises ConsoleError."""
    has_content = os.environ.get("GATE_NOTIFY_CONTENT", "").lower() in ("1", "true")
    targets = []
    for variable, url in os.environ.items():
        if url and (found := re.fullmatch(r"GATE_(WEBHOOK|SLACK)_URL(_.*|)", variable)):
            kind, team = found[1].lower(), found[2]
            if not url.startswith(("http://", "https://")):
                raise ConsoleError(f"{variable} must be an http or https address")
            target = Target(kind, url, _secret(team) if kind == "webhook" else b"", has_content, team)
            _reader(target, people)
            targets.append(target)
    return targets


def _reader(target: Target, people: People) -> Person | None:
    """Whose agents it is told of, as the file is now. Raises ConsoleError."""
    if not target.team:
        return None
    spelt = [(re.sub("[^A-Z0-9]", "_", f"_{name}".upper()), it) for name, it in people.entries().items()]
    found = [it for name, it in spelt if name == target.team and it.may_sign_in]
    if len(found) != 1:
        raise ConsoleError(
            f"{target.variable} must end in the name of one entry of the people file that reviews or "
            f"operates, in capitals and with _ for other characters; it fits {len(found)}"
        )
    if found[0].account and not found[0].is_limited:
        raise ConsoleError(
            f"{target.variable} would hear of every agent, as only the provider knows which of them "
            f"{found[0].name!r} may see; give that entry `agents`, or name a group's entry"
        )
    return found[0]


def _secret(team: str) -> bytes:
    variable = f"GATE_WEBHOOK_SECRET{team}"
    try:
        secret = base64.b64decode(os.environ.get(variable, "").strip().removeprefix("whsec_"), validate=True)
    except (binascii.Error, ValueError):
        secret = b""
    if len(secret) < 24:
        raise ConsoleError(
            f"{variable} must be at least 24 bytes in base64, as from `openssl rand -base64 32`"
        )
    return secret


async def notify(backend: Backend, people: People, target: Target, site: str) -> None:
    """Until cancelled, or until the receiver is gone. What it was not told is kept for the next start."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(SEND_SECONDS), trust_env=True) as session:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                reader = _reader(target, people)
                shown = (backend_for(backend, reader, *SIGNING_IN) if reader else backend).index
                # While the index is behind, it shows reviews that have long been closed.
                news = {} if backend.problem else await asyncio.to_thread(_news, shown, target, site)
                if news and await _deliver(session, target, _body(target, list(news.values()), site)):
                    await asyncio.to_thread(_mark, backend.index, target, list(news))
                    await asyncio.sleep(QUIET_SECONDS)
            except _Gone:
                _log.error(
                    "the %s answered 410 Gone, so nothing more is sent to it. Mend %s, and restart",
                    target.kind,
                    target.variable,
                )
                return
            except Exception as error:
                is_explained = isinstance(error, ConsoleError)
                _log.error("cannot notify the %s: %s", target.name, error, exc_info=not is_explained)
                await asyncio.sleep(QUIET_SECONDS)


def _news(index: Index, target: Target, site: str) -> dict[str, Json]:
    arguments, news = {"target": target.name, "now": time.time()}, {}
    untold = _UNTOLD.format("CAST(seq AS TEXT)")
    query = f"SELECT seq, value FROM alerts WHERE time > :now - {_ALERT_SECONDS} AND {untold}"
    for seq, value in index.rows(query, arguments):
        alert = read(value)
        fields = {it: alert.get(it) for it in ("event", "agent", "model", "family", "route", "cause", "time")}
        news[str(seq)] = {"type": "alert", **fields, "url": f"{site}/agents"}
    names = ("decision_id", "agent", "action", "reason", "expires_at", "summary")[
        : 6 if target.has_content else 5
    ]
    for kind, when in (("deadline", "warn_at <= :now"), ("review", "1")):
        untold = _UNTOLD.format(f"'{kind} ' || decision")
        query = "SELECT decision, agent, action, reason, expires, summary FROM queue WHERE expires > :now"
        for row in index.rows(f"{query} AND {when} AND {untold} ORDER BY later, safety", arguments):
            news[f"{kind} {row[0]}"] = {
                "type": kind,
                **dict(zip(names, row, strict=False)),
                "url": f"{site}/cases/{row[0]}",
            }
    return news


def _mark(index: Index, target: Target, keys: list[str]) -> None:
    with index.writing() as db:
        db.executemany("REPLACE INTO told VALUES (?, ?, ?)", [(target.name, it, time.time()) for it in keys])
        is_open = "substr(key, instr(key, ' ') + 1) IN (SELECT decision FROM queue)"
        db.execute(f"DELETE FROM told WHERE time < ? AND NOT {is_open}", [time.time() - 2 * _ALERT_SECONDS])


def _body(target: Target, events: list[Json], site: str) -> bytes:
    counts = Counter(it["type"] for it in events)
    listed = [it for kind in counts for it in [it for it in events if it["type"] == kind][:_LISTED]]
    if target.kind == "webhook":
        return encode({"type": "gate.news", "url": site, "counts": dict(counts), "events": listed})
    title = "The gate has " + ", ".join(f"{count:,} {_TITLES[kind]}" for kind, count in counts.items())
    blocks: list[Json] = [{"type": "section", "text": {"type": "mrkdwn", "text": f"*<{site}|{title}>*"}}]
    for event in listed:  # as plain text, in which an agent's words can neither link nor mention
        text = {"type": "plain_text", "text": _line(event), "emoji": False}
        blocks.append(
            {"type": "context", "elements": [{"type": "mrkdwn", "text": f"<{event['url']}|Open>"}, text]}
        )
    return encode({"text": title, "blocks": blocks, "unfurl_links": False})


def _line(event: Json) -> str:
    what = {"review": "Review", "deadline": "About to expire"}.get(event["type"]) or event[
        "event"
    ].capitalize()
    parts = (
        event.get(it) for it in ("agent", "model", "family", "route", "action", "reason", "cause", "summary")
    )
    return f"{what}: {' · '.join(filter(None, parts))}"


async def _deliver(session: aiohttp.ClientSession, target: Target, body: bytes) -> bool:
    """After the last try the news is gathered afresh, so that it is never given up on."""
    id = f"msg_{uuid.uuid4().hex}"
    for pause in RETRY_SECONDS:
        headers = {"Content-Type": "application/json"} | (
            _signature(target.secret, id, body) if target.secret else {}
        )
        try:
            async with session.post(target.url, data=body, headers=headers, allow_redirects=False) as reply:
                if 200 <= reply.status < 300:
                    return True
                if reply.status == HTTPStatus.GONE:
                    raise _Gone
                problem = f"it answered {reply.status}"
                pause = max(pause, min(retry_after(reply.headers), _LONGEST_PAUSE))
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = type(error).__name__  # its text may hold the address
        _log.warning("cannot notify the %s, and will try again: %s", target.name, problem)
        await asyncio.sleep(pause)
    return False


def _signature(secret: bytes, id: str, body: bytes) -> dict[str, str]:
    """As in the Standard Webhooks specification."""
    at = str(int(time.time()))
    digest = base64.b64encode(hmac.digest(secret, f"{id}.{at}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": at, "webhook-signature": f"v1,{digest}"}
