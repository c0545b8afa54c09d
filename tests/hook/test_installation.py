"""`gate hook install`, `uninstall` and `status`, in a home that the test made."""

import json

import pytest
from typer.testing import CliRunner

from gate.cli.hook import app
from gate.hook import status
from tests.server.served import Served
from tests.support.kafka import free_port

THEIRS = {
    "env": {"NAME": "Zoë 项目"},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "other hook"}]}]},
    "permissions": {"deny": ["Bash(curl *)"]},
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "GATE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GATE_TOKEN", "dummy-token")
    monkeypatch.setattr(status, "MANAGED_SETTINGS", tmp_path / "managed.json")
    for name in (".claude", "my shop/src", "my shop/.claude", "other"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def gate(*words):
    return CliRunner().invoke(app, list(words))


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_it_adds_itself_once_and_leaves_the_rest_as_it_was(home, start):
    path, target = home / ".claude/settings.json", home / "dotfiles.json"
    target.write_text(text := start + json.dumps(THEIRS))
    target.chmod(0o640)
    path.symlink_to(target)
    assert gate("install", "my shop").exit_code == 0
    assert (home / ".claude/settings.json.before-gate").read_text() == text
    assert "already" in gate("install", "my shop").stdout
    assert gate("install", "my shop", "--console").exit_code == gate("install", "other").exit_code == 0
    assert "would run twice" in gate("install", "my shop/src").stderr
    settings = json.loads(path.read_text())
    assert settings["hooks"]["PreToolUse"][:1] == THEIRS["hooks"]["PreToolUse"]
    assert len(settings["hooks"]["PreToolUse"]) == 3 and "dummy-token" not in path.read_text()
    assert [it.stat().st_mode & 0o777 for it in home.glob(".config/metagate/tokens/*")] == [0o600] * 2
    assert [gate("uninstall", it).exit_code for it in ("my shop", "other", "other")] == [0, 0, 1]
    assert json.loads(path.read_text()) == THEIRS and not list(home.glob(".config/metagate/tokens/*"))
    assert path.is_symlink() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"model": "a",}', "line 1"),
        (b'// mine\n{"model": "a"}', "not plain JSON"),
        (b'{"env": {}, "env": {"A": "1"}}', "'env' is there twice"),
        ('{"model": "a"}'.encode("utf-16"), "not UTF-8"),
        (b'{"hooks": {"Stop": {"command": "a"}}}', "list of groups"),
        (b"[]", "must be an object"),
    ],
)
def test_a_file_that_it_could_not_write_back_whole_is_left_alone(home, content, cause):
    (path := home / ".claude/settings.json").write_bytes(content)
    done = gate("install")
    assert done.exit_code == 2 and cause in done.stderr and path.read_bytes() == content


def test_status_says_whether_it_is_active_here_and_why_not(home, monkeypatch):
    def why_not(folder="my shop"):
        done = gate("status", folder)
        assert done.exit_code == done.stdout.startswith("Not active"), done.output
        return done.stdout * done.exit_code

    with Served(home / "gate") as server:
        monkeypatch.setenv("GATE_URL", server.url)
        monkeypatch.setenv("GATE_TOKEN", server.tokens["coder"])
        (local := home / "my shop/.claude/settings.json").write_text(gate("settings").stdout)
        assert not why_not() and "gate hook install" in why_not("my shop/src")
        local.write_text(gate("settings", "--url", f"http://127.0.0.1:{free_port()}").stdout)
        assert "a gate or a token of its own" in why_not()
        gate("install", "my shop")
        assert "twice" in why_not() and not why_not("my shop/src")
        assert f"installed for {home / 'my shop'}, and not for" in why_not("other")
        assert f"that have it: {home / 'my shop'}" in gate("uninstall").stderr
        local.write_text('{"disableAllHooks": true}')
        assert "disableAllHooks" in why_not()
        local.unlink()
        path = home / ".claude/settings.json"
        path.write_text(path.read_text().replace('"*"', '"Bash"', 1))
        assert "misses PreToolUse" in why_not()
        monkeypatch.setenv("GATE_TOKEN", server.tokens["first"])
        gate("install", "my shop")
        assert "lacks the role agent" in why_not()
    assert "does not answer" in why_not()
