"""One request by one browser: who it is, what it sent, and how it is answered."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2
from aiohttp import web

from gate.console import text
from gate.console.access import Access
from gate.console.link import Link
from gate.console.people import Person

_MOST_NOTICES = 1_000

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("gate.console"),
    autoescape=True,
    finalize=text.plain,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(text.FILTERS)


class Notice(NamedTuple):
    tone: str
    """good, warn or bad."""
    text: str


@dataclass
class Console:
    link: Link
    access: Access
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """What each browser is yet to be told. It is kept here, so that no link can fake one."""


@dataclass
class Visit:
    console: Console
    request: web.Request
    id: str
    person: Person | None = None
    form: dict[str, str] = field(default_factory=dict)

    @property
    def link(self) -> Link:
        return self.console.link

    @property
    def signed_in(self) -> Person:
        assert self.person is not None, "only the sign-in page is reached without signing in"
        return self.person

    @property
    def form_token(self) -> str:
        return self.console.access.form_token(self.id, self.person)

    def page(self, name: str, *notices: Notice, code: int = 200, **values: Any) -> web.Response:
        now = time.time()
        if self.person:
            values |= {
                "depths": self.link.index.queue_depths(now),
                "audit_count": self.link.index.audit_count(),
                "problem": self.link.problem,
                "can_sign_out": self.console.access.is_session(self.id),
            }
        html = _templates.get_template(f"{name}.html").render(
            notices=[*self.console.notices.pop(self.id, []), *notices],
            person=self.person,
            form=self.form,
            form_token=self.form_token,
            now=now,
            **values,
        )
        return web.Response(text=html, status=code, content_type="text/html")

    def refuse(self, code: int, why: str) -> web.Response:
        return self.page("refused", Notice("bad", why), code=code)

    def redirect(self, path: str, *notices: Notice) -> web.Response:
        if notices:
            waiting = self.console.notices
            waiting[self.id] = list(notices)
            if len(waiting) > _MOST_NOTICES:
                del waiting[next(iter(waiting))]
        return web.Response(status=303, headers={"Location": path})
