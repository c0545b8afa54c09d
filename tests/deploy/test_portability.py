import json
import re
import shlex
import subprocess
import sys
from importlib import metadata

import pytest
from aiokafka.conn import OAuthAuthenticator
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

from gate import extras
from gate.kafka.errors import StreamError
from gate.kafka.settings import Settings
from tests.support.kafka import ROOT

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER", "sasl_token_file": __file__}
SCRIPTS = sorted((ROOT / "deploy/kafka").iterdir())
AFTER_BASH_3 = (
    r";;?&|&>>|\|&|\b(mapfile|readarray|coproc|wait -n)\b|(declare|local) -[Agnlu]|\$\{\w+(,|\^|@|\[-)"
)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda it: it.name)
def test_the_scripts_keep_to_the_bash_of_macos(script):
    assert not re.search(AFTER_BASH_3, script.read_text())
    for flag in ("--port", "--dir", "--set"):
        done = subprocess.run([script, flag], capture_output=True, text=True)
        assert done.returncode == 2 and f"{flag} needs a value" in done.stderr


def without_fcntl(*arguments):
    script = "import sys; sys.modules['fcntl'] = None; from gate.cli.main import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, capture_output=True, text=True
    )


@pytest.mark.parametrize("service", ["worker", "monitors", "traffic"])
def test_without_fcntl_a_service_names_the_systems_that_it_runs_on(service):
    done = without_fcntl(service)
    assert done.returncode == 2 and "needs Linux or macOS" in done.stderr and "Traceback" not in done.stderr


def test_without_fcntl_the_other_commands_work():
    assert "worker" in without_fcntl("--help").stdout
    assert "is valid" in without_fcntl("policy", "check", "examples/policy.yaml").stdout


def test_a_clone_installs_an_extra_from_itself():
    command = shlex.split(extras.install_command("feedback"))
    assert command == [sys.executable, "-m", "pip", "install", "--editable", f"{ROOT}[feedback]"]


def test_an_installed_copy_installs_an_extra_from_where_it_came(tmp_path, monkeypatch):
    def requirement(**origin):
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        return shlex.split(extras.install_command("x"))[4:]

    monkeypatch.setattr(extras, "_BESIDE_PACKAGE", tmp_path)
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))
    clone, url = tmp_path / "Olga's clone", "https://example.com/metagate"
    assert requirement() == requirement(url=clone.as_uri()) == ["/path/to/your/clone[x]"]
    clone.mkdir()
    assert requirement(url=clone.as_uri()) == [f"{clone}[x]"]
    assert requirement(url=url) == [f"metagate[x] @ {url}"]
    assert requirement(url=url, vcs_info={"vcs": "git", "commit_id": "ab"}) == [f"metagate[x] @ git+{url}@ab"]


def test_nothing_installs_the_project_by_its_name():
    files = [ROOT / "README.md", ROOT / "Makefile", ROOT / "deploy/Dockerfile"]
    for folder in ("gate", "docs", "examples", "benchmarks", "deploy"):
        files += [it for it in (ROOT / folder).rglob("*") if it.suffix in (".py", ".md", ".toml", ".txt")]
    by_name = re.compile(r"""(pip3? install|pipx? \w+|uv add|uvx)( -\S+)* ['"]?metagate(?!\S* @)""")
    assert not [it for it in files if "node_modules" not in it.parts and by_name.search(it.read_text())]


@pytest.mark.parametrize("text", ["cluster", "a=1,a=2", "auth=x", "a-b=1", "a=1\x01auth=x", "a=", "a=1,"])
def test_oauth_extensions_that_a_broker_would_misread_are_refused(text):
    with pytest.raises(StreamError, match="GATE_SASL_EXTENSIONS: must be NAME=VALUE"):
        Settings.load(**OAUTH, sasl_extensions=text)


def test_oauth_extensions_need_oauth():
    with pytest.raises(StreamError, match="GATE_SASL_EXTENSIONS needs"):
        Settings.load(sasl_extensions="a=1")


async def test_oauth_extensions_are_in_the_login_of_every_client(tmp_path):
    (tmp_path / "token").write_text("abc\n")
    login = OAUTH | {"sasl_token_file": tmp_path / "token"}
    settings = Settings.load(**login, sasl_extensions="logicalCluster=lkc-1, identityPoolId=pool-2")
    fausts = credentials_to_aiokafka_auth(settings.faust_arguments()["broker_credentials"])
    for arguments in (settings.client_arguments(), fausts):
        provider = arguments["sasl_oauth_token_provider"]
        sent, _ = await OAuthAuthenticator(sasl_oauth_token_provider=provider).step(None)
        assert sent == b"n,,\1auth=Bearer abc\1logicalCluster=lkc-1\1identityPoolId=pool-2\1\1"
