"""A schema registry that follows Confluent's API and its default rule, BACKWARD, and can be made to fail."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from uuid import UUID

from tests.registry.rules import avro_breaks, json_breaks

HANG = "hang"


def error(code, message=""):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class MockRegistry:
    def __init__(self, tls=None):
        self.schemas, self.subjects, self.calls = [], defaultdict(list), []
        self.fault = None
        """HANG, or the status, body and headers of every reply; or a function of the call to those."""
        self._closing, self._lock = threading.Event(), threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def add(self, schema, subject=None, kind="AVRO", references=()):
        """Its id, without any check."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        entry |= {"schemaType": kind} if kind != "AVRO" else {}
        entry |= {"references": [*references]} if references else {}
        if entry not in self.schemas:
            self.schemas.append(entry)
        number = self.schemas.index(entry) + 1
        if subject and number not in self.subjects[subject]:
            self.subjects[subject].append(number)
        return number

    def reply(self, call):
        self.calls.append(call)
        fault = self.fault(call) if callable(self.fault) else self.fault
        if fault == HANG:
            self._closing.wait()
            return error(500)
        with self._lock:
            return fault or self._answer(call.command, call.parts, call.body)

    def _answer(self, method, parts, body):
        match method, parts:
            case "GET", ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case "GET", ["schemas", "ids" | "guids" as kind, name]:
                number = int(name) if kind == "ids" else UUID(name).int
                return (200, self.schemas[number - 1]) if 0 < number <= len(self.schemas) else error(40403)
            case "GET", ["subjects", subject, "versions", version]:
                versions = self.subjects.get(subject, [])
                if (
                    not 0
                    < (version := len(versions) if version == "latest" else int(version))
                    <= len(versions)
                ):
                    return error(40402 if versions else 40401)
                return 200, self._version(subject, versions[version - 1])
            case "POST", ["subjects", subject]:
                return self._find(subject, body) or error(40403 if subject in self.subjects else 40401)
            case "POST", ["subjects", subject, "versions"]:
                return self._find(subject, body) or self._register(subject, body)
        return error(404, "HTTP 404 Not Found")

    def _version(self, subject, number):
        version = self.subjects[subject].index(number) + 1
        names = {"subject": subject, "version": version, "id": number, "guid": str(UUID(int=number))}
        return names | self.schemas[number - 1]

    def _find(self, subject, body):
        for number in self.subjects.get(subject, ()):
            if self.schemas[number - 1]["schema"] == body["schema"]:
                return 200, self._version(subject, number)
        return None

    def _register(self, subject, body):
        kind = body.get("schemaType", "AVRO")
        for last in (self.schemas[it - 1] for it in self.subjects.get(subject, [])[-1:]):
            if last.get("schemaType", "AVRO") != kind:
                return error(409, "Incompatible because of different schema type")
            check = json_breaks if kind == "JSON" else avro_breaks
            if breaks := check(json.loads(body["schema"]), json.loads(last["schema"])):
                return error(409, f"Schema being registered is incompatible with an earlier schema: {breaks}")
        return 200, self._version(subject, self.add(body["schema"], subject, kind, body.get("references")))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.parts = [unquote(it) for it in urlsplit(self.path).path.split("/")[1:]]
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, body, *headers = self.server.registry.reply(self)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            self.send_response(status)
            for name, value in [("Content-Length", len(body)), *headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except OSError:
            pass  # the caller has given up

    do_POST = do_GET

    def log_message(self, *_):
        pass
