"""Chromium, npm's oidc-provider and two servers on Kafka. People type the second server's address."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from gate.server.callers import Role, add_person
from tests.server.served import RULES, Served, credit
from tests.support.kafka import ROOT, Cluster, free_port, wait_until
from tests.support.needs import missing
from tests.support.office import Visitor, path_of

pytestmark = [pytest.mark.sso, pytest.mark.kafka]

SECRET = "a dummy+secret"
GROUPS = """\
shop: {group: shop-team, roles: [reviewer], agents: [bot]}
support: {group: support-team, roles: [reviewer, operator], agents: [other-bot]}
labels: {group: graders, roles: [reporter, operator], agents: [bot]}
"""
POLICY = RULES | {"grants": [{"id": "small", "agent": "*", "action": "credit", "max_amount": 100}]}


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    installed = ROOT / os.environ.get("GATE_TEST_OIDC_PROVIDER", ".venv/oidc-provider")
    if not (shutil.which("node") and (installed / "node_modules/oidc-provider").is_dir()):
        missing("an OpenID provider: make test-sso")
    folder, provider_port, port = tmp_path_factory.mktemp("sso"), free_port(), free_port()
    url, issuer = f"http://127.0.0.1:{port}", f"http://localhost:{provider_port}"  # two sites, to a browser
    people = folder / "people.yaml"
    people.write_text(GROUPS)
    tokens = {it: add_person(people, it, roles=[Role.AGENT]) for it in ("bot", "other-bot")}
    tokens["first"] = add_person(people, "first", openid="none")
    settings = {"ISSUER": issuer, "CLIENT_ID": "console", "CLIENT_SECRET": SECRET}
    settings |= {"AUDIENCE": "urn:gate", "NAME_CLAIM": "sub"}
    options = {f"GATE_OIDC_{name}": it for name, it in settings.items()} | {"no_proxy": "*"}
    options["beside"] = SimpleNamespace(people=people, tokens=tokens)
    script, log = Path(__file__).with_name("provider.mjs"), folder / "provider.log"
    command = [shutil.which("node"), script, installed, str(provider_port), f"{url}/sign-in/callback"]
    with (
        Cluster(broker, folder) as kafka,
        log.open("w") as out,
        subprocess.Popen(command, env={}, stdout=out, stderr=out) as provider,
    ):
        try:
            kafka.create_topics(1).worker(POLICY)
            wait_until(lambda: "listening" in log.read_text(), log.read_text)
            with (
                Served(folder / "two", POLICY, "--url", url, kafka=kafka, port=port, **options) as two,
                Served(folder / "one", POLICY, "--url", url, kafka=kafka, **options) as one,
            ):
                yield SimpleNamespace(one=one, two=two, issuer=issuer, provider=provider)
        finally:
            provider.kill()
            print(log.read_text())


def held(site, id, agent):
    """A case that both servers know."""
    case = site.one.propose(credit(500, id=id), agent).body
    for reviewer in (site.one.visitor(), site.two.visitor()):
        wait_until(lambda it=reviewer: it.get(path_of(case)).code == 200, "the case")
    return case


def answer_of_provider(site, address, account):
    """Where it sends back a browser that has signed in there."""
    visitor = Visitor(site.issuer)
    page = visitor.get(address.removeprefix(site.issuer))
    visitor.follows_redirects = False
    resume = visitor.get(f"{page.path}?account={account}").headers["Location"]
    return visitor.get(resume.removeprefix(site.issuer)).headers["Location"]


def tokens_for(site, account, resource):
    """As a program would get them."""
    verifier, client = "v" * 43, {"client_id": "console", "redirect_uri": f"{site.two.url}/sign-in/callback"}
    asked = client | {"response_type": "code", "scope": "openid api", "resource": resource}
    asked |= {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
    code = dict(parse_qsl(urlsplit(answer_of_provider(site, f"/auth?{urlencode(asked)}", account)).query))[
        "code"
    ]
    form = client | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    basic = {"Authorization": "Basic " + base64.b64encode(f"console:{quote(SECRET)}".encode()).decode()}
    reply = Visitor(site.issuer, headers=basic).post("/token", **form, resource=resource)
    return json.loads(reply.html)


def sign_in(browser, account):
    browser.shows("Sign in to review")
    browser.click("#provider")
    browser.shows("Which account?")
    browser.fill("account", account)
    browser.click("button")


def test_a_sign_in_holds_between_servers_and_over_a_restart(site, browser):
    own, others, driver = held(site, "own", "bot"), held(site, "others", "other-bot"), browser.driver
    driver.get(site.one.url + path_of(own))
    sign_in(browser, "id-1")
    browser.shows("own by bot")
    assert driver.current_url == site.two.url + path_of(own)

    browser.press("a")
    site.two.kill()
    shutil.rmtree(site.two.state)
    site.two.start()
    browser.send()
    browser.shows("Review queue")
    assert site.one.fetch("own", wait=60).body["route"] == "answer"
    receipts = site.one.call("first", "GET", "/v1/receipts").body["receipts"]
    assert [it["reviewer"] for it in receipts if it["kind"] == "review"] == ["openid:id-1"]

    pages = []
    for id in (others["decision_id"], f"{'0' * 32}-00000000-1"):
        driver.get(f"{site.one.url}/cases/{id}")
        browser.shows("This case is no longer open")
        pages.append(driver.page_source.replace(id, ""))
    assert pages[0] == pages[1] and "openid:id-1" in pages[0]

    copied = Visitor(site.two.url, headers={"Cookie": "{name}={value}".format(**driver.get_cookies()[0])})
    assert copied.get("/").path == "/"
    browser.click("header button")
    browser.shows("Sign in to review")
    wait_until(lambda: copied.get("/").path == "/sign-in", "the other server to hear of the sign-out")


def test_somebody_in_no_mapped_group_is_told_so(site, browser):
    browser.driver.get(site.two.url)
    sign_in(browser, "id-3")
    browser.shows("the account id-3 may not enter, as none of its groups has a role here")
    browser.driver.get(site.two.url)
    browser.shows("Sign in to review")


def test_a_code_works_once_and_only_for_the_login_that_asked(site):
    def begin(visitor):
        visitor.follows_redirects = False
        address = visitor.get("/sign-in/provider").headers["Location"]
        visitor.follows_redirects = True
        return dict(parse_qsl(urlsplit(answer_of_provider(site, address, "id-1")).query))

    visitor, other = Visitor(site.one.url), Visitor(site.one.url)
    answer, others = begin(visitor), begin(other)
    swapped = visitor.get(f"/sign-in/callback?{urlencode(answer | {'code': others['code']})}")
    assert swapped.code == 401 and "invalid_grant" in swapped.text
    again, back = visitor.copy(site.two.url), f"/sign-in/callback?{urlencode(answer)}"
    assert visitor.get(back).path == "/"
    page = again.get(back)
    assert page.code == 401 and "invalid_grant" in page.text and again.get("/").path == "/sign-in"


def test_the_api_takes_the_provider_s_tokens_for_its_audience_until_they_expire(site):
    def caller(token):
        return site.one.call(token, "GET", "/v1/caller")

    tokens, others = tokens_for(site, "id-2", "urn:gate"), held(site, "not-for-support", "bot")
    token = tokens["access_token"]
    limits = {"reviewer": ["other-bot"], "operator": ["other-bot"]}
    assert caller(token).body == {"name": "openid:id-2", "roles": ["operator", "reviewer"], "agents": limits}
    assert site.two.review(others, who=token).status == 404
    assert (
        site.two.review(held(site, "for-support", "other-bot"), who=token).body["reviewer"] == "openid:id-2"
    )
    for wrong in (tokens["id_token"], tokens_for(site, "id-2", "urn:other")["access_token"]):
        assert caller(wrong)[:2] == (401, {"error": "the token is for another audience"})
    assert caller(tokens_for(site, "id-3", "urn:gate")["access_token"]).status == 403
    brief = tokens_for(site, "id-2", "urn:gate:brief")["access_token"]
    wait_until(lambda: caller(brief).status == 401, "the token to expire")
    assert "has expired" in caller(brief).body["error"]


def test_somebody_in_two_groups_has_each_role_only_for_that_group_s_agents(site):
    token, server = tokens_for(site, "id-4", "urn:gate")["access_token"], site.one
    seen, own = held(site, "only-seen", "bot"), held(site, "reviewed", "other-bot")
    assert server.call(token, "GET", "/v1/proposals/only-seen?agent=bot").status == 202
    assert {it["agent"] for it in server.work(token, "human", "wait=30&limit=100")} == {"other-bot"}
    assert server.review(seen, who=token, agent="bot").status == 403
    assert server.review(own, who=token).status in (200, 202)
    for agent, id, statuses in (("bot", "only-seen", (200, 202)), ("other-bot", "reviewed", (403,))):
        label = {"agent": agent, "proposal_id": id, "source": "audit", "correct": True}
        assert server.call(token, "POST", "/v1/outcomes", label).status in statuses


def test_a_server_starts_and_takes_its_own_tokens_while_the_provider_is_down(site):
    token = tokens_for(site, "id-2", "urn:gate")["access_token"]
    site.provider.kill()
    site.provider.wait()
    site.one.kill()
    site.one.start()
    reply, page = site.one.call(token, "GET", "/v1/caller"), Visitor(site.one.url).get("/sign-in/provider")
    assert reply.status == page.code == 503
    assert f"cannot reach {site.issuer}" in reply.body["error"] and "Tokens still work" in page.text
    assert site.one.call("first", "GET", "/v1/caller").status == 200
    assert site.one.visitor().get("/").path == "/"
