import asyncio
import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from gate.server.backend import Backend
from gate.server.callers import People, add_person
from gate.server.pages import sessions
from gate.server.pages.notices import Notice, packed, unpacked
from gate.transport.errors import ClientError
from gate.view.index import Index
from gate.view.retention import Keeping
from tests.server.served import RULES, Served, credit
from tests.support.kafka import Cluster, wait_until
from tests.support.office import path_of


def is_signed_in(visitor):
    return visitor.get("/").path == "/"


def sign_out(visitor):
    return visitor.post("/sign-out", form_token=visitor.get("/").field("form_token"))


def test_a_session_ends_on_signing_out_with_a_new_token_and_in_time(office, monkeypatch):
    left, elsewhere, revoked = office.visitor("first"), office.visitor("first"), office.visitor("second")
    copied = left.copy()
    assert is_signed_in(copied) and sign_out(left).path == "/sign-in"
    lines = office.people.read_text().splitlines()
    office.people.write_text("\n".join(line for line in lines if "second" not in line))
    assert not is_signed_in(revoked)
    add_person(office.people, "second")
    assert [is_signed_in(it) for it in (left, copied, revoked, elsewhere)] == [False, False, False, True]
    monkeypatch.setattr(sessions, "SESSION_SECONDS", 0)
    assert left.submit("/sign-in", token=office.tokens["first"]).path == "/sign-in"


@pytest.mark.parametrize("meanwhile", ["[broken", "another: {}"])
def test_signing_out_holds_even_while_the_people_file_does_not_have_the_person(office, meanwhile):
    visitor, text = office.visitor(), office.people.read_text()
    copied, form_token = visitor.copy(), visitor.get("/").field("form_token")
    office.people.write_text(meanwhile)
    visitor.post("/sign-out", form_token=form_token)
    office.people.write_text(text)
    assert not is_signed_in(visitor) and not is_signed_in(copied)


def test_signing_out_where_the_session_is_unknown_still_takes_the_cookie(office):
    visitor = office.visitor()
    form_token = visitor.get("/").field("form_token")
    office.close()
    behind = visitor.copy(office.open(index=None).url)
    assert behind.post("/sign-out", form_token="another site's").code == 403
    assert "other servers may not know" in behind.post("/sign-out", form_token=form_token).text
    office.close()
    assert not is_signed_in(behind.copy(office.open().url))


def test_a_person_s_oldest_session_makes_room(office, monkeypatch):
    monkeypatch.setattr(sessions, "SESSIONS_PER_PERSON", 2)
    visitors = [office.visitor(name) for name in ("second", "first", "first", "first")]
    assert [is_signed_in(it) for it in visitors] == [True, False, True, True]


def test_a_session_outlives_a_restart_but_not_a_change_to_its_record(office):
    honest, altered = office.visitor("first"), office.visitor("second")
    form_token = honest.get("/").field("form_token")
    office.close()
    index = Index(office.desk.folder / "console.sqlite")
    stored = json.dumps(index.rows("SELECT * FROM leases"))
    with index.writing() as db:
        db.execute("""UPDATE leases SET holder = replace(holder, '"second"', '"on-call"')""")
    index.close()
    assert "second" in stored and not any(it.value[:43] in stored for it in honest.cookies)
    url = office.open().url
    assert honest.copy(url).get("/").field("form_token") == form_token
    assert not is_signed_in(altered.copy(url))


@pytest.mark.kafka
def test_sessions_forms_and_notices_hold_between_servers_on_kafka(broker, tmp_path):
    flags = "--url", "http://127.0.0.1:8066"  # as behind one address
    with Cluster(broker, tmp_path) as kafka:
        kafka.create_topics(1).worker(RULES)
        with (
            Served(tmp_path / "one", RULES, *flags, kafka=kafka) as one,
            Served(tmp_path / "two", RULES, *flags, kafka=kafka, beside=one) as two,
        ):
            case, here = one.propose(credit(500, id="shared")).body, one.visitor()
            there = here.copy(two.url)
            wait_until(lambda: is_signed_in(there), "the other server to know the session")
            wait_until(
                lambda: here.get(path_of(case)).code == there.get(path_of(case)).code == 200, "the case"
            )
            form = {name: here.get(path_of(case)).field(name) for name in ("form_token", "digest")}
            there.follows_redirects = False
            assert there.post(path_of(case), verdict="approve", **form).code == 303
            back = there.copy(one.url)
            assert ["notice good" in back.get("/").html for _ in range(2)] == [True, False]

            one.kill()
            shutil.rmtree(one.state)
            one.start()
            assert is_signed_in(here)
            sign_out(here.copy(two.url))
            wait_until(lambda: not is_signed_in(here), "the other server to hear of the sign-out")


@pytest.fixture
def pair(tmp_path):
    """Two servers' sessions, and a log between them that can be down."""

    async def send(record):
        if both.is_down:
            raise ClientError("Kafka is down")
        both.log.append(record)
        for backend in both.backends:
            backend.index.add([record])

    token = add_person(tmp_path / "people.yaml", "first")
    people = People(tmp_path / "people.yaml")
    both = SimpleNamespace(is_down=False, log=[], person=people.with_token(token))
    with closing(Index(None)) as one, closing(Index(None)) as two:
        both.backends = [Backend(SimpleNamespace(send=send), it, Keeping()) for it in (one, two)]
        both.here, both.there = (sessions.Sessions(it, people) for it in both.backends)
        yield both


async def test_other_servers_hear_of_what_happened_while_kafka_was_down_once_it_is_back(pair):
    async def known(browser):
        return [await it.person(browser) is not None for it in (pair.here, pair.there)]

    left, pair.is_down = (await pair.here.begin(pair.person))[0], True
    came, is_shared = await pair.here.begin(pair.person)
    assert not is_shared and not await pair.here.end(left)
    await pair.backends[0].announce_again()
    assert [await known(left), await known(came)] == [[False, True], [True, False]]
    pair.is_down = False
    for _ in range(2):
        await pair.backends[0].announce_again()
    assert [await known(left), await known(came)] == [[False, False], [True, True]] and len(pair.log) == 3


async def test_only_a_session_s_first_sign_out_writes_to_the_log(pair):
    browser = (await pair.here.begin(pair.person))[0]
    assert not await pair.here.end(f"{sessions.new_browser()}.{browser[-16:]}")
    assert await pair.here.end(browser) and await pair.there.end(browser) and len(pair.log) == 2


async def test_unknown_cookies_that_come_together_share_a_look_at_the_log(pair):
    async def catch_up(seconds):
        looks.append(seconds)
        await asyncio.sleep(0)

    looks, pair.backends[0].follower = [], SimpleNamespace(problem=None, catch_up=catch_up)
    unknown = [f"{sessions.new_browser()}.{'0' * 16}" for _ in range(50)]
    assert await asyncio.gather(*map(pair.here.person, unknown)) == [None] * 50
    assert len(looks) == 2  # the first had begun before the others came


def test_a_notice_fits_a_cookie_and_is_for_one_browser():
    notices = [Notice("bad", "€" * 5_000), Notice("good", "Released a.b.")]
    cookie = packed(notices, "mine")
    [cut, whole] = unpacked(cookie, "mine")
    assert len(cookie) < 4_000 and notices[0].text.startswith(cut.text) and whole == notices[1]
    assert unpacked(cookie, "another") == unpacked("é", "mine") == unpacked("", "mine") == []
