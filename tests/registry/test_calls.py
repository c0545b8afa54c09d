"""Logins, TLS, and what counts as the registry's answer."""

import asyncio
import base64
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gate.kafka.errors import StreamError
from gate.kafka.manifest import INPUTS, OUTPUTS
from gate.kafka.registry import api
from gate.kafka.registry.api import Registry, Unavailable
from gate.kafka.registry.subjects import output_frames
from gate.kafka.registry.writers import Writers
from gate.kafka.settings import Settings
from tests.kafka.secure_broker import issue
from tests.registry.mock import HANG, MockRegistry, error
from tests.support.commands import gate
from tests.support.kafka import free_port

SECRET = "s3cret/p@ss:word"
URL = "https://127.0.0.1:1"


def settings(url, **more):
    return Settings.load(**{f"schema_registry_{name}": it for name, it in ({"url": url} | more).items()})


async def authorization(registry, url, **more):
    await Registry(settings(url, **more)).schema("1")
    return registry.calls[-1].headers["Authorization"]


async def test_each_kind_of_login(registry, tmp_path):
    basic = "Basic " + base64.b64encode(f"gate:{SECRET}".encode()).decode()
    assert await authorization(registry, registry.url, user_info=f"gate:{SECRET}\n") == basic
    in_url = registry.url.replace("//", "//gate:s3cret%2Fp%40ss%3Aword@")
    assert await authorization(registry, in_url) == basic
    assert "s3cret" not in repr(settings(in_url)) + repr(settings(in_url).registry_urls)
    cloud = {"logical_cluster": "lsrc-1", "identity_pool": "pool-1"}
    assert await authorization(registry, registry.url, token="abc", **cloud) == "Bearer abc"
    assert registry.calls[-1].headers["target-sr-cluster"] == "lsrc-1"
    assert registry.calls[-1].headers["Confluent-Identity-Pool-Id"] == "pool-1"

    (file := tmp_path / "token").write_text("")
    client = Registry(settings(registry.url, token_file=file))
    with pytest.raises(Unavailable, match="TOKEN_FILE"):
        await client.schema("1")
    for token, encoding in [("first", "utf-8"), ("second", "utf-8-sig"), ("third", "utf-16")]:
        file.write_text(f"{token}\r\n", encoding)
        await client.schema("1")
        assert registry.calls[-1].headers["Authorization"] == f"Bearer {token}"


async def test_a_private_authority_and_a_client_certificate(tmp_path):
    authority = issue(tmp_path, "ca")
    issue(tmp_path, "server", authority)
    issue(tmp_path, "client", authority, SECRET)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.crt")
    tls.load_cert_chain(tmp_path / "server.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    trust = {"ca_file": tmp_path / "ca.crt"}
    identity = {"cert_file": tmp_path / "client.crt", "key_file": tmp_path / "client.key"}
    with MockRegistry(tls) as registry:
        registry.add('"string"')
        assert await Registry(settings(registry.url, **trust, **identity, key_password=SECRET)).schema("1")
        for given, remedy in [({}, "CA_FILE"), (trust, "CERT_FILE")]:
            with pytest.raises(Unavailable, match=remedy):
                await Registry(settings(registry.url, **given)).schema("1")
        with pytest.raises(StreamError, match="GATE_SCHEMA_REGISTRY_KEY_PASSWORD"):
            Registry(settings(registry.url, **trust, **identity))


FAULTS = {
    **{str(code): (error(code, SECRET), f"answers {code}") for code in (401, 403, 409, 422, 429, 500, 503)},
    "hang": (HANG, "does not answer"),
    "page": ((200, b"<html>Sign in</html>"), "not a registry's answer"),
    "other-json": ((200, {"status": "ok"}), "not a registry's answer"),
    "deep": ((200, b'{"a":' * 100_000), "not a registry's answer"),
    "endless": ((200, {"schema": "x" * 5_000_000}), "not a registry's answer"),
    "proxy-404": ((404, b"default backend - 404"), "any proxy"),
    "wrong-path": (error(404), "check GATE_SCHEMA_REGISTRY_URL"),
}


@pytest.mark.parametrize(("fault", "cause"), FAULTS.values(), ids=FAULTS)
async def test_nothing_but_the_registrys_own_word_is_an_answer(registry, monkeypatch, fault, cause):
    if fault == HANG:
        monkeypatch.setattr(api, "REQUEST_SECONDS", 0.05)
    registry.fault = fault
    with pytest.raises(Unavailable, match=cause) as raised:
        await Registry(settings(registry.url, user_info=f"gate:{SECRET}")).schema("1")
    assert SECRET not in str(raised.value)


async def test_no_redirect_is_followed(registry):
    with MockRegistry() as elsewhere:
        registry.fault = 307, b"", ("Location", f"{elsewhere.url}/schemas/ids/1")
        with pytest.raises(Unavailable, match="no redirect is followed"):
            await Registry(settings(registry.url, token="abc")).schema("1")
        assert elsewhere.calls == []


async def test_the_next_address_is_tried(registry):
    registry.add('"string"')
    with MockRegistry() as broken:
        broken.fault = error(503)
        assert await Registry(settings(f"{broken.url}, {registry.url}/")).schema("1")
    with pytest.raises(Unavailable, match="cannot be reached"):
        await Registry(settings(f"http://127.0.0.1:{free_port()}")).schema("1")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"url": "registry:8081"}, "must be a URL"),
        ({"url": f"https://gate:{SECRET}@registry"}, "goes in GATE_SCHEMA_REGISTRY_USER_INFO"),
        ({"url": "https://gate:123/s3cret@registry"}, "must be a URL"),
        ({"url": URL, "user_info": "s3cret"}, "USER:PASSWORD"),
        ({"url": URL, "token": "Bearer s3cret"}, "the token alone"),
        ({"url": "https://gate:s3cret@registry", "token": "s3cret"}, "give one login"),
        ({"url": "http://registry", "ca_file": __file__}, "need https"),
        ({"url": URL, "frame": "answers"}, "must be all, none"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(given, cause):
    with pytest.raises(StreamError, match=cause) as raised:
        settings(**given)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("ending", ["", "_FRAMES", "_PASSWORD", "_USERINFO"])
def test_a_mistyped_variable_is_refused_and_those_of_kubernetes_are_not(ending, monkeypatch):
    for name in ("_SERVICE_HOST", "_SERVICE_PORT_HTTP", "_PORT", "_PORT_8081_TCP_ADDR", "_UI_PORT", "_TOKEN"):
        monkeypatch.setenv(f"GATE_SCHEMA_REGISTRY{name}", "s3cret")
    assert settings(URL).registry_secrets == ["s3cret"]
    monkeypatch.setenv(name := f"GATE_SCHEMA_REGISTRY{ending}", "s3cret")
    with pytest.raises(StreamError, match=f"{name}: there is no such setting.* USER_INFO, ") as raised:
        settings(URL)
    assert "s3cret" not in str(raised.value)


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "gate.kafka.registry.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(StreamError, match=r"needs fastavro; run: .* pip install .*\[registry\]"):
        Writers(settings(URL))


def test_commands_without_a_registry_load_nothing_for_one():
    program = "import sys, gate.kafka.clients, gate.kafka.registry.subjects; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"aiohttp", "fastavro"} & {*loaded.stdout.split()}


async def test_only_the_chosen_outputs_are_registered_and_framed(registry):
    assert await output_frames(Settings(), "gate.") == {}
    assert await output_frames(settings(registry.url, frame="none"), "gate.") == {}
    frames = await output_frames(settings(registry.url, frame="alerts, answer"), "shop.")
    assert frames == {"answer": b"\0\0\0\0\1", "alerts": b"\0\0\0\0\2"}
    assert registry.subjects == {"shop.answer-value": [1], "shop.alerts-value": [2]}


def test_a_command_registers_for_workers_that_may_only_read(registry):
    def frames(**more):
        return asyncio.run(output_frames(settings(registry.url, **more), "shop."))

    def refuse_writes(call):
        return error(403) if call.parts[-1] == "versions" else None

    with pytest.raises(StreamError, match="AUTO_REGISTER is off; run `gate topics register`"):
        frames(auto_register=False)
    registry.fault = refuse_writes
    with pytest.raises(Unavailable, match="run `gate topics register`"):
        frames()
    assert registry.subjects == {}

    registry.fault = None
    cluster = SimpleNamespace(environment={"GATE_SCHEMA_REGISTRY_URL": registry.url, "GATE_PREFIX": "shop."})
    assert (
        "shop.answer-value has the schema 1" in gate(cluster, "topics", "register", "--inputs", "avro").stdout
    )
    assert registry.subjects.keys() == {f"shop.{it}-value" for it in (*INPUTS, *OUTPUTS)}
    refused = gate(cluster, "topics", "register", "--inputs", "json")
    assert refused.exit_code == 1 and "different schema type" in refused.stderr
    registry.fault = refuse_writes
    assert frames() == frames(auto_register=False) != {}
