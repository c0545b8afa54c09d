"""The service that the examples' tool calls. It ignores the idempotency key, so a double shows."""

import json
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from tests.support.kafka import DEADLINE_SECONDS

STRANGER, REFUSED, BROKEN, SLOW = "customer/404", "customer/422", "customer/500", "customer/202"


class Shop(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.vouchers = []
        self.may_answer = Event()  # SLOW has its voucher at once, and its answer only then

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    @property
    def issued(self):
        """The amounts, sorted, since releases lie on several partitions."""
        return sorted(it["amount"] for it in self.vouchers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, _, name = self.path[1:].partition("/")
        if kind == "voucher":
            self._answer(200 if any(it["key"] == name for it in self.server.vouchers) else 404)
        else:
            self._answer({STRANGER: 404, BROKEN: 500}.get(self.path[1:], 200))

    def do_POST(self):
        voucher = json.loads(self.rfile.read(int(self.headers["Content-Length"])), parse_float=Decimal)
        status = {REFUSED: 422, BROKEN: 500}.get(voucher["customer"], 201)
        if status == 201:
            self.server.vouchers.append(voucher)
        if voucher["customer"] == SLOW:
            self.server.may_answer.wait(DEADLINE_SECONDS)
        self._answer(status)

    def _answer(self, status):
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()
