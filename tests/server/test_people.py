import pytest

from gate.console import ConsoleError
from gate.server.callers import People, Role, add_person
from gate.server.openid.accounts import Account, NotAdmitted

GROUPS = """\
shop: {group: shop-team, roles: [reviewer], agents: [bot]}
shop-on-call: {group: on-call, roles: [operator], agents: [bot]}
support: {group: support-team, roles: [reviewer, operator], agents: [other-bot]}
everything: {group: auditors, roles: [reviewer]}
first: {openid: id-1, roles: [operator]}
gone: {openid: id-2, roles: []}
"""


def people_of(tmp_path, text):
    (tmp_path / "people.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return People(tmp_path / "people.yaml")


def test_the_file_is_private_and_holds_no_token(tmp_path):
    path = tmp_path / "people.yaml"
    token = add_person(path, "no: é", agents=["bot"])
    assert token not in path.read_text() and path.stat().st_mode & 0o077 == 0
    person = People(path).with_token(token)
    assert (person.name, person.agents_as(Role.REVIEWER)) == ("no: é", {"bot"})
    assert People(path).with_token("") is None
    with pytest.raises(ConsoleError, match="already"):
        add_person(path, "no: é")


def test_each_role_holds_only_for_the_agents_of_the_groups_that_give_it(tmp_path):
    people = people_of(tmp_path, GROUPS)

    def reach(*groups):
        return people.with_account(Account("id-9", frozenset(groups))).reach

    assert reach("shop-team", "support-team") == {"reviewer": {"bot", "other-bot"}, "operator": {"other-bot"}}
    assert reach("auditors", "shop-team", "on-call") == {"reviewer": None, "operator": {"bot"}}
    for groups in ((), ("shop",), ("Shop-Team",)):
        with pytest.raises(NotAdmitted, match="id-9 may not enter"):
            reach(*groups)


def test_an_account_takes_a_listed_name_only_by_its_id_and_no_rights_with_it(tmp_path):
    people, groups = people_of(tmp_path, GROUPS), frozenset(["shop-team"])
    linked = people.with_account(Account("id-1", groups))
    assert (linked.name, linked.reach) == ("first", {"reviewer": {"bot"}})
    assert people.with_account(Account("first", groups)).name == "openid:first"
    assert people.named("shop") is None  # or a proxy's header could name a group
    for account in (Account("id-1", frozenset()), Account("id-2", groups)):
        with pytest.raises(NotAdmitted):
            people.with_account(account)


def test_an_account_may_be_listed_as_the_console_shows_it(tmp_path):
    people, groups = people_of(tmp_path, GROUPS.replace("openid: id", "openid: openid:id")), {"shop-team"}
    assert people.with_account(Account("id-1", frozenset(groups))).name == "first"
    with pytest.raises(NotAdmitted, match="shut out"):
        people.with_account(Account("id-2", frozenset(groups)))


def test_a_person_s_own_limit_also_holds_for_their_account(tmp_path):
    people = people_of(tmp_path, GROUPS + "limited: {openid: id-3, agents: [bot]}")
    groups = frozenset(["auditors", "support-team"])
    assert people.with_account(Account("id-3", groups)).reach == {"reviewer": {"bot"}}
    with pytest.raises(NotAdmitted, match="id-3 may not enter"):
        people.with_account(Account("id-3", groups - {"auditors"}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_the_clean_one(tmp_path, encoding):
    clean = people_of(tmp_path, GROUPS).entries()
    assert people_of(tmp_path, GROUPS.replace("\n", "\r\n").encode(encoding)).entries() == clean


def test_what_the_first_releases_read_still_reads(tmp_path):
    text = "a: &a {operator: yes}\nb: {<<: *a, roles: , token: , key: }\nc: {operator: off, roles: null}"
    people = people_of(tmp_path, text)
    assert people.named("a").roles == people.named("b").roles == {"reviewer", "reporter", "operator"}
    assert people.named("c").roles == {"reviewer", "reporter"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "lists nobody"),
        ("[a]", "map names"),
        ("a: {token: plain}", "a.token: must be sha256"),
        ("a: {operater: true}", "a.operater"),
        ("a: {agent: [bot]}", "a.agent: unknown field"),
        ("a: {key: missing.key}", "missing.key"),
        (f"a: &same {{token: 'sha256:{'0' * 64}'}}\nb: *same", "same token"),
        ("a: {openid: x}\nb: {openid: x}", ":2: b: has the same openid"),
        ("a: {agents: [bot]}\na: {}", "given twice"),
        ("a:\n  agents:\n#   - bot", "a.agents: is empty"),
        ("a: {agents: []}", "a.agents: is empty"),
        ("a: {group: }", "a.group: is empty"),
        ("a: {openid: 12345}", "put it in quotes"),
        ("a: {openid: 'id-1 '}", "a.openid: is no account's id"),
        ("a: {group: g, roles: }", "a: its roles are blank"),
        ("a: {openid: x, roles: }", "a: its roles are blank"),
        ("a: {roles: [executor], agents: [bot]}", "are for the roles"),
        ("a: {group: g, roles: [agent]}", "are for the roles"),
        ("a: {group: g, openid: x}", "a group has no token"),
        ("'openid:x': {}", "could be mistaken"),
        ("team: {group: g}\na: {roles: [reviewer]}", "a: could approve once under this name and again"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, complaint):
    with pytest.raises(ConsoleError, match=complaint):
        people_of(tmp_path, text)
