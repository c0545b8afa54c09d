"""What no real provider does on request: wrong signatures, wrong claims and outages, from a mock."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from gate.authority.signatures import public_key_of
from gate.console import ConsoleError
from gate.keys import create_key
from gate.server.callers import People
from gate.server.openid import provider as real
from gate.server.openid.accounts import NotAdmitted, ProviderDown
from gate.server.openid.settings import OpenIdSettings
from gate.server.pages import signing_in
from tests.support.office import Visitor, path_of

GROUPS = "shop: {group: shop-team, agents: [bot]}\nlabels: {group: graders, roles: [reporter]}\n"


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Mock(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answers)
        self.url, self.key, self.asked = f"http://127.0.0.1:{self.server_port}", new_key(), []
        self.is_down, self.id_token, self.profile = False, None, {"sub": "id-1"}
        self.refusal = None
        names = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
        self.metadata = {"issuer": self.url} | {it: f"{self.url}/{it}" for it in names}

    def token(self, key=None, algorithm="ES256", kind="JWT", **changes):
        now = int(time.time())
        claims = {"iss": self.url, "sub": "id-1", "aud": "console", "iat": now, "exp": now + 3600}
        claims = {k: it for k, it in (claims | {"groups": ["shop-team"]} | changes).items() if it is not None}
        return jwt.encode({"alg": algorithm, "kid": self.key.kid, "typ": kind}, claims, key or self.key)

    def begin(self, visitor, wanted="/", **changes):
        """The path to which the provider would send the browser back."""
        visitor.follows_redirects = False
        address = visitor.get(f"/sign-in/provider?{urlencode({'next': wanted})}").headers["Location"]
        visitor.follows_redirects, asked = True, dict(parse_qsl(urlsplit(address).query))
        self.id_token = self.token(**{"nonce": asked["nonce"]} | changes)
        return f"/sign-in/callback?code=c&state={asked['state']}"

    def sign_in(self, office, **changes):
        visitor = Visitor(office.url)
        return visitor, visitor.get(self.begin(visitor, **changes))


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        mock = self.server
        mock.asked.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answers = {
            "/jwks_uri": {"keys": [mock.key.as_dict(private=False)]},
            "/token_endpoint": mock.refusal or {"id_token": mock.id_token, "access_token": "opaque"},
            "/userinfo_endpoint": mock.profile,
        }
        self.send_response(502 if mock.is_down else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answers.get(self.path, mock.metadata)).encode())

    do_POST = do_GET


@pytest.fixture
def mock(monkeypatch):
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {"issuer": server.url, "client_id": "console", "client_secret": "dummy"}
        for name, value in (settings | {"audience": "api", "name_claim": "sub"}).items():
            monkeypatch.setenv(f"GATE_OIDC_{name.upper()}", value)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(real, "_ANSWER_SECONDS", 60)  # the machine may be loaded
        yield server
        server.shutdown()


@pytest.fixture
def open_office(mock, new_office):
    """`first` has a token, and the account id-7."""

    def opened(fields="", **policy):
        office = new_office(**policy)
        first = office.people.read_text().splitlines()[0].removesuffix("}")
        office.people.write_text(f'{first}, "openid": "id-7"{fields}}}\n{GROUPS}')
        return office.open()

    return opened


def test_only_a_sound_id_token_signs_in(mock, open_office):
    office, past = open_office(), int(time.time()) - 1
    public = OctKey.import_key(json.dumps(mock.key.as_dict(private=False)))
    for changes, why in [
        ({"aud": "api"}, "another audience"),
        ({"aud": ["console", "api"], "azp": "api"}, "azp"),
        ({"iss": mock.url + "/"}, "another issuer"),
        ({"exp": past}, "has expired"),
        ({"exp": None}, "no expiry"),
        ({"nbf": past + 3600}, "nbf"),
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"sub": "a b"}, "needs the claim sub"),
        ({"key": new_key()}, "not signed"),
        ({"key": public, "algorithm": "HS256"}, "not signed"),
        ({"groups": ["others"]}, "none of its groups"),
        ({"groups": None}, "named no groups"),
        ({"groups": ["graders"]}, "no reviewer's or operator's"),
    ]:
        visitor, page = mock.sign_in(office, **changes)
        assert page.code == 401 and why in page.text and visitor.get("/").path == "/sign-in", changes
    assert "openid:id-1" in mock.sign_in(office, groups="shop-team", name="first", email="first")[1].text


def test_the_log_alone_says_what_the_provider_sent(mock, open_office, caplog):
    office = open_office()
    assert "/shop-team" not in mock.sign_in(office, groups=["/shop-team"])[1].text
    assert "Its groups are ['/shop-team']" in caplog.text
    mock.sign_in(office, groups=None, memberOf=["shop-team"])
    assert "GATE_OIDC_GROUPS_CLAIM" in caplog.text and "'memberOf'" in caplog.text
    back = mock.begin(visitor := Visitor(office.url))
    visitor.get(back.replace("code=c", "error=access_denied&error_description=Not+assigned"))
    assert "Not assigned" in caplog.text
    mock.refusal = {"error": "invalid_client", "error_description": "The secret has expired"}
    assert "GATE_OIDC_CLIENT_SECRET" in visitor.get(back).text and "secret has expired" in caplog.text


def test_groups_may_come_from_the_same_person_s_profile(mock, open_office):
    office, mock.profile = open_office(), {"sub": "id-1", "groups": ["shop-team"]}
    assert mock.sign_in(office, groups=None)[1].path == "/"
    assert "another person's profile" in mock.sign_in(office, groups=None, sub="id-2")[1].text


def test_an_answer_counts_only_in_the_browser_that_asked_and_in_time(mock, open_office, monkeypatch):
    office = open_office()
    visitor, other = Visitor(office.url), Visitor(office.url)
    back = mock.begin(visitor, "/audits")
    other.get("/sign-in")
    assert "another browser" in other.get(back).text
    for path in (back.replace("state=", "state=9"), "/sign-in/callback?state=%C3%A9", "/sign-in/callback"):
        assert "another browser" in visitor.get(path).text
    assert "another issuer" in visitor.get(f"{back}&iss=elsewhere").text
    assert "access_denied" in visitor.get(back.replace("code=c", "error=access_denied")).text
    assert "/token_endpoint" not in mock.asked
    assert visitor.get(back).path == "/audits"
    assert "is over" in visitor.get(back).text
    monkeypatch.setattr(signing_in, "LOGIN_SECONDS", 0)
    assert "took more than" in other.get(mock.begin(other)).text


def test_a_sign_in_ends_on_one_of_the_console_s_pages(mock, open_office):
    office = open_office()
    for wanted in ("//other.example", "https://other.example", "/\\other.example", "/sign-out"):
        back = mock.begin(visitor := Visitor(office.url), wanted)
        visitor.follows_redirects = False
        assert visitor.get(back).headers["Location"] == "/"


def test_a_session_ends_with_its_group_when_shut_out_and_with_the_client_secret(
    mock, open_office, monkeypatch
):
    office = open_office()
    visitor, text = mock.sign_in(office)[0], office.people.read_text()
    for edited in (text.replace("shop-team", "another"), text + "gone: {openid: id-1, roles: []}"):
        office.people.write_text(edited)
        assert visitor.get("/").path == "/sign-in"
    office.people.write_text(text)
    for secret, path in (("dummy", "/"), ("another", "/sign-in")):
        office.close()
        monkeypatch.setenv("GATE_OIDC_CLIENT_SECRET", secret)
        assert visitor.copy(office.open().url).get("/").path == path


def test_a_session_lasts_as_long_as_the_setting_says(mock, open_office, monkeypatch):
    monkeypatch.setenv("GATE_OIDC_SESSION_MINUTES", "5")
    visitor, clock = mock.sign_in(open_office())[0], time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 301)
    assert visitor.get("/").path == "/sign-in"


def test_an_outage_stops_only_new_sign_ins_at_the_provider(mock, open_office):
    office = open_office()
    inside, late = mock.sign_in(office)[0], Visitor(office.url)
    back, mock.is_down = mock.begin(late), True
    assert late.get(back).code == 503
    office.close()
    page = Visitor(office.open().url).get("/sign-in/provider")
    assert page.code == 503 and "answered 502" in page.text and "Tokens still work" in page.text
    assert office.visitor().get("/").path == inside.copy(office.url).get("/").path == "/"


def test_one_person_with_a_token_and_an_account_approves_once(mock, open_office):
    office = open_office()
    path = path_of(office.desk.propose(action={"name": "erase", "resource": "user/1"}).decision)
    for visitor in (office.visitor("first"), mock.sign_in(office, sub="id-7")[0]):
        assert "1 of 2" in visitor.submit(path, verdict="approve").text
    assert "Released" in mock.sign_in(office)[0].submit(path, verdict="approve").text
    assert office.caused.on("receipts")[-1]["approved_by"] == ["first", "openid:id-1"]


def test_an_operator_of_one_agent_does_not_review_it_for_reviewing_another(mock, open_office):
    office = open_office()
    office.people.write_text(GROUPS.replace("[bot]", "[other-bot]") + "ops: {group: ops, roles: [operator]}")
    visitor = mock.sign_in(office, groups=["shop-team", "ops"])[0]
    page = visitor.submit(path_of(office.desk.credit(500).decision), verdict="approve", label="right")
    assert "needs the role reviewer for the agent 'bot'" in page.text and office.caused == []
    assert "Withdrew bot" in visitor.submit("/agents", command="withdraw", agent="bot").text


def test_the_policy_s_roster_and_keys_hold_for_accounts(mock, open_office, tmp_path):
    keys = [public_key_of(create_key(tmp_path / "first.key"))]
    roster = {"first": {"keys": keys}, "openid:id-2": {}}
    office = open_office(f', "key": "{tmp_path / "first.key"}"', reviewers=roster)
    for id, told in (("id-1", "is not among those"), ("id-2", "Released"), ("id-7", "Released")):
        path = path_of(office.desk.credit(500).decision)
        assert told in mock.sign_in(office, sub=id)[0].submit(path, verdict="approve").text


async def test_a_bearer_token_needs_the_api_s_audience_and_a_signature(mock, monkeypatch):
    provider = real.Provider(OpenIdSettings.load())
    assert (await provider.account_by_token(mock.token(aud="api"))).id == "id-1"
    header = base64.urlsafe_b64encode(json.dumps({"alg": "none", "kid": mock.key.kid}).encode()).decode()
    unsigned = f"{header.rstrip('=')}.{mock.token(aud='api').split('.')[1]}."
    for token in (mock.token(), mock.token(aud=None), unsigned, "..", "é.é.é", "W10.W10.W10", "MQ.MQ.MQ"):
        with pytest.raises(NotAdmitted):
            await provider.account_by_token(token)
    with pytest.raises(NotAdmitted, match="could be an ID token"):
        await provider.account_by_token(mock.token(aud=["api", "console"]))
    assert await provider.account_by_token(mock.token(aud=["api", "console"], kind="at+jwt"))
    monkeypatch.delenv("GATE_OIDC_AUDIENCE")
    with pytest.raises(NotAdmitted, match="GATE_OIDC_AUDIENCE"):
        await real.Provider(OpenIdSettings.load()).account_by_token(mock.token(aud="api"))


async def test_keys_are_read_again_for_a_new_one_but_not_for_every_stranger(mock, monkeypatch):
    provider, old = real.Provider(OpenIdSettings.load()), mock.token(aud="api")
    monkeypatch.setattr(real, "PAUSE_SECONDS", 3600)
    await provider.account_by_token(old)
    mock.key = new_key()
    with pytest.raises(NotAdmitted):
        await provider.account_by_token(mock.token(aud="api"))
    assert mock.asked.count("/jwks_uri") == 1
    monkeypatch.setattr(real, "PAUSE_SECONDS", 0)
    await provider.account_by_token(mock.token(aud="api"))
    with pytest.raises(NotAdmitted):
        await provider.account_by_token(old)
    mock.is_down = True
    await provider.account_by_token(mock.token(aud="api"))
    monkeypatch.setattr(real, "KEPT_SECONDS", 0)
    with pytest.raises(ProviderDown):
        await provider.account_by_token(mock.token(aud="api"))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"issuer": "https://other.example"}, "calls itself"),
        ({"token_endpoint": "http://a.example"}, "https"),
    ],
)
async def test_a_provider_that_describes_itself_wrongly_is_not_used(mock, change, why):
    mock.metadata |= change
    with pytest.raises(ProviderDown, match=why):
        await real.Provider(OpenIdSettings.load()).account_by_token(mock.token(aud="api"))


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("ISSUER", "http://id.example", "GATE_OIDC_ISSUER: must be an https"),
        ("ISSUER", "", "GATE_OIDC_ISSUER: is required"),
        ("CLIENT_SECRET", "", "GATE_OIDC_CLIENT_SECRET: is required"),
        ("SESSION_MINUTE", "5", "GATE_OIDC_SESSION_MINUTE is none of .*GATE_OIDC_SESSION_MINUTES"),
        ("NAME_CLAIM", "email", "must be 'sub', 'oid' or 'uid'"),
        ("NAME_CLAIM", "", "could approve twice"),
        ("AUDIENCE", "console", "an ID token would open the API"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(mock, monkeypatch, tmp_path, name, value, complaint):
    monkeypatch.setenv(f"GATE_OIDC_{name}", value)
    with pytest.raises(ConsoleError, match=complaint) as raised:
        People(tmp_path / "people.yaml", may_be_empty=True)
    assert "dummy" not in str(raised.value)


def test_the_console_s_own_address_must_be_private(mock, new_office):
    with pytest.raises(ConsoleError, match="https address in --url"):
        new_office().open(url="http://gate.example")
