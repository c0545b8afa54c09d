"""One request by one browser: who it is, what it sent, and how it is answered."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import jinja2
from aiohttp import web

from gate.messages.jsontext import fields_of
from gate.server.backend import ANSWER_SECONDS, Backend
from gate.server.callers import SIGNING_IN, Person
from gate.server.limited import OutOfReach
from gate.server.pages import arguments, text
from gate.server.pages.access import Access
from gate.server.pages.notices import Notice, packed, unpacked
from gate.server.pages.sessions import is_session
from gate.transport.errors import ClientError, Refused, Undecided
from gate.transport.outgoing import Outgoing, record_of
from gate.view import work
from gate.view.intake import ID_PREFIX
from gate.view.packing import Json
from gate.view.queue import Queue

_NOTICE_SECONDS = 60

_templates = jinja2.Environment(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader(it) for it in ("gate.server.pages", "gate.report")]),
    autoescape=True,
    finalize=text.plain,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(text.FILTERS, shown_arguments=arguments.shown)


def trouble(answer: Json, what: str) -> Notice:
    """For a message that the gate has not accepted."""
    if answer.get("kind") == "unanswered":
        return Notice(
            "warn",
            f"Your {what} was sent, but the gate has not answered yet. It counts once a worker accepts it: "
            f"look up {answer['id']} under Receipts.",
        )
    if answer.get("kind") == "unsent":
        return Notice("bad", f"Your {what} may not have been sent: {answer['error']}")
    return Notice("bad", f"The gate refused your {what}: {answer['error']}")


@dataclass
class PageRequest:
    access: Access
    http: web.Request
    browser: str
    """Its cookie."""
    person: Person | None = None
    granted: Backend | None = None
    """The part of the gate that is this person's."""
    form: dict[str, str] = field(default_factory=dict)

    @property
    def backend(self) -> Backend:
        assert self.granted is not None, "nothing of the gate is shown without signing in"
        return self.granted

    @property
    def signed_in(self) -> Person:
        assert self.person is not None, "only the sign-in page is reached without signing in"
        return self.person

    @property
    def form_token(self) -> str:
        return self.access.form_token(self.browser, self.person)

    @property
    def is_refresh(self) -> bool:
        """The page's script has asked, and nobody will read a notice."""
        return "X-Refresh" in self.http.headers

    @property
    def page_number(self) -> int:
        text = self.http.query.get("page", "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0

    def page(self, name: str, *notices: Notice, code: int = 200, **values: Any) -> web.Response:
        now = time.time()
        if self.person:
            values |= {
                "depth": Queue(self.backend.index, now, self.person.name).count(),
                "audit_count": work.audit_count(self.backend.index),
                "own_agents": self.person.agents_as(*SIGNING_IN),
                "problem": self.backend.problem,
                "can_sign_out": is_session(self.browser),
            }
        waiting = "" if self.is_refresh else self.access.cookie(self.http, "notices")
        html = _templates.get_template(f"{name}.html").render(
            notices=[] if self.is_refresh else [*unpacked(waiting, self.browser), *notices],
            person=self.person,
            form=self.form,
            form_token=self.form_token,
            now=now,
            has_provider=self.access.people.provider is not None,
            **values,
        )
        response = web.Response(text=html, status=code, content_type="text/html")
        if waiting:
            self.access.set_cookie(response, "notices", "", 0)
        return response

    async def send(self, topic: str, fields: Json) -> Json:
        """The gate's receipt. Or else an `error`, or the kind `unanswered` where there is no reply yet."""
        id = f"{ID_PREFIX}{uuid.uuid4().hex}"
        try:
            message = Outgoing.of(record_of(topic, {**fields, "id": id}, self.signed_in.key))
            receipt = await self.backend.ask(message, ANSWER_SECONDS)
        except Undecided:
            receipt = None
        except Refused as refusal:
            return {"kind": "refused", "error": refusal.error}
        except OutOfReach as error:
            return {"kind": "refused", "error": str(error)}
        except ClientError as error:
            return {"kind": "unsent", "error": str(error)}
        return fields_of(receipt.value) if receipt else {"kind": "unanswered", "id": id}

    def refuse(self, code: int, why: str) -> web.Response:
        return self.page("refused", Notice("bad", why), code=code)

    def redirect(self, path: str, *notices: Notice) -> web.Response:
        response = web.Response(status=303, headers={"Location": path})
        if notices:
            self.access.set_cookie(response, "notices", packed(notices, self.browser), _NOTICE_SECONDS)
        return response
