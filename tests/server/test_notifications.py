import base64
import hmac
import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gate.console import ConsoleError
from gate.server import notifications
from gate.server.callers import add_person
from tests.support.kafka import wait_until
from tests.support.office import path_of

SECRET = b"0123456789abcdef0123456789abcdef"


@pytest.fixture
def inbox(monkeypatch):
    """What was posted, as (path, headers, body). It answers with its `statuses` first."""

    class Inbox(list):
        statuses = []  # noqa: RUF012

        def events(self):
            return [event for _, _, body in self for event in json.loads(body)["events"]]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            posts.times.append(time.time())
            self.send_response(posts.statuses.pop(0) if posts.statuses else 200)
            self.send_header("Retry-After", posts.retry_after())
            self.end_headers()

    posts = Inbox()
    posts.times, posts.retry_after = [], str
    for name, value in {"LOOK_SECONDS": 0.02, "QUIET_SECONDS": 0.02, "RETRY_SECONDS": (0.02, 0.02)}.items():
        monkeypatch.setattr(notifications, name, value)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        posts.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("GATE_WEBHOOK_URL", posts.url)
        monkeypatch.setenv("GATE_WEBHOOK_SECRET", "whsec_" + base64.b64encode(SECRET).decode())
        yield posts
        server.shutdown()


def test_a_review_is_told_once_signed_with_a_link_and_without_content(inbox, new_office):
    inbox.statuses += [500]
    office = new_office(routes={"human": {"cost": 2, "duration": 1}}).open()
    case = office.desk.credit(500, "cart/secret", text="A secret.").decision
    wait_until(lambda: len(inbox) == 2, "a retry")
    (_, first, body), (_, headers, again) = inbox
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(SECRET, signed, "sha256")).decode()
    )
    assert (first["webhook-id"], body) == (headers["webhook-id"], again) and b"secret" not in body
    assert inbox.events()[0]["url"] == office.url + path_of(case)
    office.desk.control("withdraw", agent="bot")
    wait_until(lambda: len(inbox) == 3, "the alert")
    office.close()
    office.open().desk.now = time.time()
    office.desk.credit(500, deadline=office.desk.now + 6)
    wait_until(lambda: inbox.events()[-1]["type"] == "deadline", "the warning")
    kinds = [
        it["type"] for it in inbox.events()[2:] if it.get("decision_id") != inbox.events()[-1]["decision_id"]
    ]
    assert set(kinds) == {"alert"}


def test_a_flood_is_one_message_and_slack_gets_an_agents_words_as_text(inbox, new_office, monkeypatch):
    monkeypatch.delenv("GATE_WEBHOOK_URL")
    monkeypatch.setenv("GATE_SLACK_URL", inbox.url)
    monkeypatch.setenv("GATE_NOTIFY_CONTENT", "1")
    office = new_office()
    for _ in range(60):
        office.desk.propose(action={"name": "shout", "arguments": {"text": "<!channel>"}})
    office.open()
    message = json.loads(wait_until(lambda: inbox, "a message")[0][2])
    elements = [it for block in message["blocks"][1:] for it in block["elements"]]
    assert message["text"] == "The gate has 60 new review(s)" and len(message["blocks"]) == 11
    assert {it["type"] for it in elements if "<!channel>" in it["text"]} == {"plain_text"}


def test_a_webhook_needs_a_secret(inbox, new_office, monkeypatch):
    monkeypatch.setenv("GATE_WEBHOOK_SECRET", "short")
    with pytest.raises(ConsoleError, match="GATE_WEBHOOK_SECRET"):
        new_office().open()


def test_nothing_is_sent_after_gone_and_a_restart_tells_what_was_missed(inbox, new_office, caplog):
    inbox.statuses += [410]
    office = new_office().open()
    case = office.desk.credit(500).decision
    wait_until(lambda: "410 Gone" in caplog.text, "the error")
    office.desk.control("withdraw", agent="bot")
    time.sleep(0.3)
    assert len(inbox) == 1
    office.close()
    office.open()
    wait_until(lambda: len(inbox) == 2, "the news")
    assert path_of(case) in inbox[1][2].decode()


@pytest.mark.parametrize("asked", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_a_receiver_is_left_alone_for_as_long_as_it_asks(inbox, new_office, asked):
    inbox.statuses, inbox.retry_after = [429], asked
    new_office().open().desk.credit(500)
    wait_until(lambda: len(inbox.times) == 2, "a retry")
    assert inbox.times[1] - inbox.times[0] > 0.9


def test_a_team_s_address_hears_only_of_its_own_agents(inbox, new_office, monkeypatch):
    office = new_office(grants=[{"id": "small", "agent": "*", "action": "credit", "max_amount": 100}])
    monkeypatch.setenv("GATE_WEBHOOK_URL_SHOP_TEAM", f"{inbox.url}/shop")
    with pytest.raises(ConsoleError, match="GATE_WEBHOOK_SECRET_SHOP_TEAM"):
        office.open()
    monkeypatch.setenv("GATE_WEBHOOK_SECRET_SHOP_TEAM", base64.b64encode(SECRET).decode())
    with pytest.raises(ConsoleError, match="it fits 0"):
        office.open()
    listed = office.people.read_text()
    office.people.write_text(listed + "shop-team: {openid: id-1}")
    with pytest.raises(ConsoleError, match="only the provider knows"):
        office.open()
    office.people.write_text(listed)
    add_person(office.people, "shop-team", agents=["bot"])
    office.open()
    for agent in ("other-bot", "bot"):
        office.desk.credit(500, agent=agent)
        office.desk.control("withdraw", agent=agent)

    def told(path):
        bodies = [json.loads(body) for to, _, body in list(inbox) if to == path]
        return sorted((it["agent"], it["type"]) for body in bodies for it in body["events"])

    wait_until(lambda: len(told("/")) == 4 and len(told("/shop")) >= 2, "the news")
    assert told("/shop") == [("bot", "alert"), ("bot", "review")]
