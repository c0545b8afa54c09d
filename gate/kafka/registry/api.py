"""The calls of Confluent's API that the gate makes. Only an answer in the registry's own form is believed."""

import base64
import ssl
from contextlib import suppress
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import msgspec

from gate.kafka.errors import StreamError
from gate.kafka.registry.settings import GROUP, TOKEN, RegistrySettings
from gate.kafka.tls import tls_context
from gate.messages.encoding import text_of

REQUEST_SECONDS = 5.0
_ANSWER_BYTES = 4 * 2**20
_MESSAGE_CHARACTERS = 1_000
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_NOT_FOUND = (40401, 40402, 40403)  # a subject, a version and a schema
_ADVICE = {
    401: f"it wants another login; check {GROUP}_USER_INFO or the token",
    403: "this login lacks the right",
    404: f"that is not a registry's answer; check {GROUP}_URL, and any proxy",
}

Answer = TypeVar("Answer")


class Unavailable(StreamError):
    """Nothing was learned, so asking again may help."""

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status
        """0 if no answer came, or the addresses gave different ones."""


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    """Absent for Avro."""
    references: list[Reference] | None = None


class _Registered(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Error(msgspec.Struct):
    error_code: int
    message: str = ""


class Registry:
    """Calls are rare, so each has a connection of its own. Any of them may raise `Unavailable`."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._tls()  # a bad file is a mistake at the start, and only an outage later

    async def schema(self, name: str) -> Schema | None:
        """By its id or its GUID."""
        if name.isdigit():
            return await self._ask(Schema, f"schemas/ids/{name}")
        try:
            return await self._ask(Schema, f"schemas/guids/{name}")
        except Unavailable as error:
            if error.status != 404:
                raise
        # Older registries lack that path. It is no outage if it is still missing while they answer another.
        await self._ask(list[str], "schemas/types")
        try:
            return await self._ask(Schema, f"schemas/guids/{name}")
        except Unavailable as error:
            if error.status != 404:
                raise
        return None

    async def referenced(self, reference: Reference) -> Schema | None:
        return await self._ask(
            Schema, f"{_path(reference.subject)}/versions/{reference.version}?deleted=true"
        )

    async def find(self, subject: str, kind: str, schema: str) -> int | None:
        found = await self._ask(_Registered, _path(subject), {"schemaType": kind, "schema": schema})
        return None if found is None else found.id

    async def register(self, subject: str, kind: str, schema: str) -> int:
        path = f"{_path(subject)}/versions"
        if found := await self._ask(_Registered, path, {"schemaType": kind, "schema": schema}):
            return found.id
        raise Unavailable(f"the schema registry does not find /{path}", 404)

    async def _ask(self, kind: type[Answer], path: str, body: dict[str, str] | None = None) -> Answer | None:
        """None if the registry says that there is no such thing. Each address is tried in turn."""
        causes, status = [], 0
        for url in self._settings.registry_urls:
            try:
                return self._read(kind, path, body is not None, *await self._exchange(f"{url}/{path}", body))
            except Unavailable as error:
                causes.append(f"the schema registry at {url} {error}")
                status = error.status if len(causes) == 1 or error.status == status else 0
        raise Unavailable("; ".join(causes), status)

    def _read(self, kind: type[Answer], path: str, is_post: bool, status: int, text: bytes) -> Answer | None:
        with suppress(ValueError, RecursionError):
            if status == 200:
                return msgspec.json.decode(text, type=kind)
            error = msgspec.json.decode(text, type=_Error)
            if status == 404 and error.error_code in _NOT_FOUND:
                return None
            if is_post and status in (409, 422):
                raise StreamError(f"the schema registry refuses /{path}: {self._shown(error.message)}")
        # Its own words are left out, as they could quote a credential.
        advice = _ADVICE.get(status) or {
            2: "that is not a registry's answer",
            3: "no redirect is followed",
        }.get(status // 100)
        raise Unavailable(f"answers {status} for /{path}" + (f": {advice}" if advice else ""), status)

    async def _exchange(self, url: str, body: dict[str, str] | None) -> tuple[int, bytes]:
        import aiohttp  # slow to import, and most commands have no registry

        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            options: dict[str, Any] = {"data": data, "headers": self._headers(), "ssl": self._tls() or True}
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS)) as session,
                session.request(method, url, allow_redirects=False, **options) as response,
            ):
                text = b""
                while len(text) <= _ANSWER_BYTES and (piece := await response.content.read(2**20)):
                    text += piece
                return response.status, text if len(text) <= _ANSWER_BYTES else b""
        except StreamError as error:
            raise Unavailable(f"cannot be asked: {error}") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Unavailable(_cause_of(error)) from None

    def _headers(self) -> dict[str, str]:
        settings = self._settings
        headers = {
            "Accept": f"{_MEDIA_TYPE}, application/json",
            "Content-Type": _MEDIA_TYPE,
            "target-sr-cluster": settings.schema_registry_logical_cluster,
            "Confluent-Identity-Pool-Id": settings.schema_registry_identity_pool,
        }
        if user_info := settings.registry_user_info:
            headers["Authorization"] = f"Basic {base64.b64encode(user_info.encode()).decode()}"
        elif token := self._token():
            headers["Authorization"] = f"Bearer {token}"
        return {name: value for name, value in headers.items() if value}

    def _token(self) -> str | None:
        """The file is read for each call, so that whoever issues the token can rotate it."""
        token, file = self._settings.schema_registry_token, self._settings.schema_registry_token_file
        if file is None:
            return token.get_secret_value() if token else None
        with suppress(OSError, UnicodeError):
            if TOKEN.fullmatch(text := text_of(file.read_bytes()).strip()):
                return text
        raise StreamError(f"{GROUP}_TOKEN_FILE cannot be read, or holds more or less than a token")

    def _tls(self) -> ssl.SSLContext | None:
        it = self._settings
        if not (it.schema_registry_ca_file or it.schema_registry_cert_file):
            return None
        files = it.schema_registry_ca_file, it.schema_registry_cert_file, it.schema_registry_key_file
        return tls_context(GROUP, *files, it.schema_registry_key_password)

    def _shown(self, message: str) -> str:
        for secret in filter(None, [*self._settings.registry_secrets, self._token()]):
            message = message.replace(secret, "[hidden]")
        return repr(message[:_MESSAGE_CHARACTERS])


def _path(subject: str) -> str:
    return f"subjects/{quote(subject, safe='')}"


def _cause_of(error: Exception) -> str:
    """By its kind alone, as the text of some quotes the request."""
    import aiohttp

    if isinstance(error, TimeoutError):
        return f"does not answer within {REQUEST_SECONDS:g} s"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"has a TLS certificate that is not trusted for this name; check {GROUP}_CA_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "fails the TLS handshake; check that this port speaks TLS"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot be reached ({type(error.os_error).__name__})"
    return f"breaks off the call ({type(error).__name__}); it may want https, or {GROUP}_CERT_FILE"
