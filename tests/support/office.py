"""A console beside a real embedded gate, and a plain HTTP visitor who fills in its forms."""

import html
import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from gate.console import Site, serve
from gate.server.callers import REVIEWING, Role, add_person
from tests.support.desk import Emitted
from tests.support.kafka import ROOT, wait_until


class Page(NamedTuple):
    code: int
    path: str
    html: str
    headers: object

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", self.html)).split())

    @property
    def rows(self):
        return re.findall(r'data-row href="(/cases/[^"?]*|[^"]*)', self.html)

    def field(self, name):
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', self.html)[1])


class Visitor:
    def __init__(self, url, token=None, headers=()):
        self.url, self.headers = url, dict(headers)
        cookies, redirects = urllib.request.HTTPCookieProcessor(), urllib.request.HTTPRedirectHandler()
        self.cookies, self.follows_redirects, follow = cookies.cookiejar, True, redirects.redirect_request
        redirects.redirect_request = lambda *it: follow(*it) if self.follows_redirects else None
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies, redirects)
        if token:
            assert self.submit("/sign-in", token=token).path == "/"

    def copy(self, url=None):
        """With the cookies as they are now."""
        twin = Visitor(url or self.url, headers=self.headers)
        for cookie in self.cookies:
            twin.cookies.set_cookie(cookie)
        return twin

    def get(self, path):
        return self._open(path, None)

    def post(self, path, **fields):
        return self._open(path, urllib.parse.urlencode(fields).encode())

    def submit(self, path, **fields):
        """Open the page, and send its form."""
        page = self.get(path)
        hidden = {
            name: page.field(name) for name in ("form_token", "digest") if f'name="{name}"' in page.html
        }
        return self.post(path, **hidden | fields)

    def _open(self, path, data):
        try:
            response = self._opener.open(
                urllib.request.Request(self.url + path, data, self.headers), timeout=60
            )
        except urllib.error.HTTPError as error:
            response = error
        with response:
            path = response.url.removeprefix(self.url)
            return Page(response.status, path, response.read().decode(), response.headers)


def path_of(decision):
    return f"/cases/{decision['decision_id']}"


class Office:
    """`first` and `second` review, and `on-call` is an operator. `caused` is what the console set off."""

    def __init__(self, desk):
        self.desk, self.people, self.caused = desk, desk.folder / "people.yaml", Emitted()
        self.tokens = {name: add_person(self.people, name) for name in ("first", "second")}
        self.tokens["on-call"] = add_person(self.people, "on-call", roles=[*REVIEWING, Role.OPERATOR])
        self._serving = ExitStack()

    def open(self, index="console.sqlite", **site):
        index = index and self.desk.folder / index
        serving = serve(self.desk.gate, self.people, self.take, site=Site(port=0, **site), index=index)
        self.url = self._serving.enter_context(serving)
        return self

    def close(self):
        self._serving.close()

    def take(self, records):
        self.caused += [(record.topic, json.loads(record.value)) for record in records]

    def visitor(self, name="first"):
        return Visitor(self.url, self.tokens[name])


@contextmanager
def running(folder, *arguments, environment=None):
    """A process that prints its address. Gives the address, and the file that holds its standard output."""
    out, log = folder / "out.txt", folder / "log.txt"
    with out.open("w") as stdout, log.open("w") as stderr:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, cwd=ROOT, stdout=stdout, stderr=stderr)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r" at (http://\S+)\n", log.read_text() + out.read_text())

    try:
        yield wait_until(address, "the console to start")[1], out
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()
