"""One real broker with an authorizer and a listener for each protocol, and certificates made for it."""

import base64
import hashlib
import ipaddress
import json
import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    CompactArray,
    CompactBytes,
    CompactString,
    Int8,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.kafka import Cluster, free_port, running_broker

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
SECRET = "horse-battery"
"""A part of every password."""

_MODULES = "org.apache.kafka.common.security"
_NAME = CompactString("utf-8")


class _ScramResponse(Response):
    API_KEY, API_VERSION = 51, 0
    SCHEMA = Schema(
        ("throttle", Int32),
        (
            "results",
            CompactArray(("user", _NAME), ("code", Int16), ("message", _NAME), ("tags", TaggedFields)),
        ),
        ("tags", TaggedFields),
    )


class _ScramFields(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 51, 0, _ScramResponse, True
    SCHEMA = Schema(
        ("deletions", CompactArray(("user", _NAME), ("mechanism", Int8), ("tags", TaggedFields))),
        (
            "upsertions",
            CompactArray(
                ("user", _NAME),
                ("mechanism", Int8),
                ("iterations", Int32),
                ("salt", CompactBytes),
                ("salted_password", CompactBytes),
                ("tags", TaggedFields),
            ),
        ),
        ("tags", TaggedFields),
    )


class _AddScramUser(Request[_ScramFields]):
    """AlterUserScramCredentials, which aiokafka lacks."""

    API_KEY = 51

    def __init__(self, user, bits):
        salt = os.urandom(16)
        salted = hashlib.pbkdf2_hmac(f"sha{bits}", password_of(user).encode(), salt, 4096)
        self._user = user, bits // 256, 4096, salt, salted, {}

    def build(self, fields):
        return fields([], [self._user], {})


def password_of(user):
    return f"{user}-{SECRET}"


def issue(path, name, authority=None, password=None):
    """Writes NAME.crt, NAME.key and both in NAME.pem. Without an authority, it makes one."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    issuer, signer = authority or (subject, key)
    now, loopback = datetime.now(UTC), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    usage = x509.KeyUsage(True, *[False] * 4, authority is None, *[False] * 3)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
    )
    for extension, is_critical in [
        (x509.BasicConstraints(authority is None, None), True),
        (usage, True),
        (x509.SubjectAlternativeName([loopback]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ]:
        builder = builder.add_extension(extension, is_critical)
    certificate = builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    lock = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    for suffix, data in {"crt": certificate, "key": private, "pem": private + certificate}.items():
        (path / f"{name}.{suffix}").write_bytes(data)
    return subject, key


class SecureBroker:
    """`kafka` is the administrator's view. The methods give the settings of one way to log in."""

    def __init__(self, folder, ports, authority, kafka):
        self.folder, self.kafka, self._ports, self._authority = folder, kafka, ports, authority

    def listener(self, protocol):
        trust = {"tls_ca_file": self.folder / "ca.crt"} if protocol.endswith("SSL") else {}
        address = f"127.0.0.1:{self._ports[protocol]}"
        return {"bootstrap": address, "prefix": self.kafka.prefix, "security_protocol": protocol, **trust}

    def password(self, user, mechanism="PLAIN", protocol="SASL_SSL"):
        login = {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password_of(user)}
        return self.listener(protocol) | login

    def scram(self, user, bits):
        [(_, code, message, _)] = self.kafka.run(
            self.kafka.admin._send_request(_AddScramUser(user, bits))
        ).results
        assert not code, message
        return self.password(user, f"SCRAM-SHA-{bits}")

    def token(self, user, seconds=3600):
        """Unsigned, as Kafka's own validator for development wants it."""
        claims = {"sub": user, "iat": int(time.time()) - 7200, "exp": int(time.time()) + seconds}
        parts = [base64.urlsafe_b64encode(json.dumps(it).encode()) for it in ({"alg": "none"}, claims)]
        path = self.folder / f"{user}.token"
        path.write_bytes(b"".join(part.rstrip(b"=") + b"." for part in parts) + b"\n")
        login = {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_token_file": path,
            "sasl_extensions": "pool=a-1,zone=b",
        }
        return self.listener("SASL_SSL") | login

    def certificate(self, user):
        """Its principal is CN=user."""
        issue(self.folder, user, self._authority, password_of(user))
        files = {"tls_cert_file": self.folder / f"{user}.crt", "tls_key_file": self.folder / f"{user}.key"}
        return self.listener("SSL") | files | {"tls_key_password": password_of(user)}

    @contextmanager
    def logged_in(self, login):
        """Commands and workers that start in this block have these credentials."""
        before = self.kafka.environment
        self.kafka.environment = before | {f"GATE_{name.upper()}": str(it) for name, it in login.items()}
        try:
            yield self.kafka
        finally:
            self.kafka.environment = before


@contextmanager
def secure_broker(folder, plain_users):
    authority = issue(folder, "ca")
    issue(folder, "broker", authority)
    ports = {name: free_port() for name in (*PROTOCOLS, "CONTROLLER")}
    listeners = ",".join(f"{name}://127.0.0.1:{ports[name]}" for name in PROTOCOLS)
    users = " ".join(f'user_{user}="{password_of(user)}"' for user in plain_users)
    logins = {
        "sasl_ssl.plain": f"plain.PlainLoginModule required {users}",
        "sasl_ssl.scram-sha-256": "scram.ScramLoginModule required",
        "sasl_ssl.scram-sha-512": "scram.ScramLoginModule required",
        "sasl_ssl.oauthbearer": "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=b",
        "sasl_plaintext.plain": f"plain.PlainLoginModule required {users}",
    }
    settings = [
        f"listeners={listeners},CONTROLLER://127.0.0.1:{ports['CONTROLLER']}",
        f"advertised.listeners={listeners}",
        f"controller.quorum.voters=1@127.0.0.1:{ports['CONTROLLER']}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT," + ",".join(f"{it}:{it}" for it in PROTOCOLS),
        "num.network.threads=1",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'broker.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder / 'ca.crt'}",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        *(f"listener.name.{name}.sasl.jaas.config={_MODULES}.{login};" for name, login in logins.items()),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:admin",  # the first is whoever uses the PLAINTEXT listener
    ]
    with (
        running_broker(folder / "kafka", ports["PLAINTEXT"], *settings),
        Cluster(f"127.0.0.1:{ports['PLAINTEXT']}", folder) as kafka,
    ):
        yield SecureBroker(folder, ports, authority, kafka)
