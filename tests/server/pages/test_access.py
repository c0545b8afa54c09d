import pytest

from gate.console import ConsoleError, Site
from gate.server.pages.routes import ROUTES
from tests.support.office import Visitor, path_of

PROXY = {"proxy_header": "X-User", "proxy_addresses": ["127.0.0.1"]}


def test_no_page_and_no_form_works_without_signing_in(office):
    decision, stranger = office.desk.credit(500).decision, Visitor(office.url)
    form = {"form_token": stranger.get("/sign-in").field("form_token"), "digest": decision["digest"]}
    form |= {"verdict": "approve", "command": "withdraw", "agent": "bot"}
    assert stranger.submit("/sign-in", token="not-a-tökén").code == 401
    for method, route, _ in ROUTES:
        path = route.format(decision=decision["decision_id"])
        if method == "GET":
            assert stranger.get(path).path.partition("?")[0] == "/sign-in"
        else:
            assert stranger.post(path, **form).code == 401
    assert office.caused == []


def test_a_form_needs_this_visit_s_token_and_this_site_s_origin(office):
    decision, visitor = office.desk.credit(500).decision, office.visitor()
    path, others = path_of(decision), office.visitor().get("/").field("form_token")
    for token in ("", "é", others):
        assert visitor.submit(path, verdict="approve", form_token=token).code == 403
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        visitor.headers = headers
        assert visitor.submit(path, verdict="approve").code == 403
    assert office.caused == []
    visitor.headers = {"Origin": office.url, "Sec-Fetch-Site": "same-origin"}
    assert "Released" in visitor.submit(path, verdict="approve").text


def test_headers_forbid_inline_script_and_other_host_names_are_refused(office):
    for path in ("/sign-in", "/missing", "/static/console.js"):
        policy = Visitor(office.url).get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "HttpOnly" in Visitor(office.url).get("/sign-in").headers["Set-Cookie"]
    assert Visitor(office.url, headers={"Host": "other.example"}).get("/sign-in").code == 421
    assert Visitor(office.url).submit("/sign-in", token="x" * 5_000).code == 413
    assert office.url.startswith("http://127.0.0.1:")


def test_a_broken_people_file_lets_nobody_in(office):
    visitor, text = office.visitor(), office.people.read_text()
    office.people.write_text(text + "{")
    assert visitor.get("/").code == 503
    office.people.write_text(text)
    assert visitor.get("/").code == 200


def test_a_proxy_s_header_names_a_listed_person(new_office):
    office = new_office().open(**PROXY)
    path = path_of(office.desk.credit(500).decision)
    assert Visitor(office.url, headers={"X-User": "unlisted"}).get(path).path.partition("?")[0] == "/sign-in"
    visitor = Visitor(office.url, headers={"X-User": "second"})
    assert visitor.submit(path, verdict="approve", form_token="").code == 403
    visitor.submit(path, verdict="approve")
    assert office.caused.receipt["approved_by"] == ["second"]


@pytest.mark.parametrize("site", [{}, PROXY | {"proxy_addresses": ["127.0.0.2"]}])
def test_the_header_counts_only_from_the_proxy_s_address(new_office, site):
    headers = {"X-User": "first", "X-Forwarded-For": "127.0.0.2"}
    assert Visitor(new_office().open(**site).url, headers=headers).get("/").path == "/sign-in"


@pytest.mark.parametrize(
    ("site", "complaint"),
    [
        ({"proxy_header": "X-User"}, "go together"),
        (PROXY | {"proxy_addresses": ["0.0.0.0/0"]}, "every address"),
        (PROXY | {"proxy_addresses": ["proxy"]}, "--proxy-address"),
        ({"host": "0.0.0.0"}, "needs --url"),
        ({"url": "https://example.org/console"}, "no path"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(site, complaint):
    with pytest.raises(ConsoleError, match=complaint):
        Site(**site)


def test_a_mistyped_address_leads_back_to_the_queue(office):
    page = office.visitor().get("/quue")
    assert page.code == 404 and "There is no such page. Back to the queue" in page.text
