"""What only a server with its own gate has: its crashes, its bounds, its metrics and its spans."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gate.console import ConsoleError
from gate.server.callers import Role, add_person
from tests.server.kills import kill_under_load
from tests.server.served import RULES, Served, credit
from tests.support.kafka import wait_until


def test_kills_under_load_lose_no_accepted_proposal_and_give_none_two_endings(tmp_path):
    tally = kill_under_load(tmp_path, kills=3)
    assert tally.accepted > 30 and (tally.lost, tally.doubled, tally.unreceipted, tally.undelivered) == (
        0,
        0,
        0,
        0,
    )


def test_overload_is_answered_and_a_wait_can_still_be_ended(tmp_path):
    with Served(tmp_path, RULES, "--waiters", 4, "--rate", 30) as server, ThreadPoolExecutor(4) as pool:
        cases = {who: server.propose(credit(500, id="p"), who).body for who in ("bot", "other-bot")}
        waits = [pool.submit(server.fetch, "p", who, 60) for who in cases for _ in range(2)]
        wait_until(
            lambda: "gate_http_open_requests 4" in server.call(None, "GET", "/metrics").body, "the waiters"
        )
        own, anothers = server.fetch("p", wait=1), server.fetch("p", "coder", 1)
        assert (own.status, anothers.status, anothers.headers["Retry-After"]) == (429, 503, "1")
        for case in cases.values():
            server.review(case)
        assert [it.result().status for it in waits] == [200] * 4
        wait_until(
            lambda: 429 in [server.call("grader", "GET", "/v1/caller").status for _ in range(100)],
            "the limit",
        )
        assert server.call("search", "GET", "/v1/caller").status == 200


def test_the_metrics_are_those_of_a_worker(embedded):
    embedded.propose(credit(5, id="counted"))
    text = embedded.call(None, "GET", "/metrics").body
    assert (
        'gate_decisions_total{agent="bot",family="chat",partition="0"' in text and "gate_withdrawals{" in text
    )
    assert 'gate_http_requests_total{operation="propose",status="200"}' in text


def test_a_token_counts_at_once_and_an_agent_has_no_other_role(embedded):
    done = embedded.gate(
        "bot",
        "serve",
        "add",
        "newcomer",
        "--role",
        "worker",
        "--role",
        "executor",
        "--people",
        embedded.people,
    )
    assert embedded.call(done.stdout.splitlines()[-1], "GET", "/v1/caller").body == {
        "name": "newcomer",
        "roles": ["executor", "worker"],
    }
    with pytest.raises(ConsoleError, match="no other role"):
        add_person(embedded.people, "both", roles=[Role.AGENT, Role.REVIEWER])


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_document(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Served(tmp_path) as server:
        staff = add_person(server.people, "staff", roles=[it for it in Role if it is not Role.AGENT])
        server.propose(credit(500))
        (tmp_path / "schemathesis.toml").write_text('[parameters]\nwait = "0"\n')
        for token, paths in ((server.tokens["bot"], "--include-path-regex"), (staff, "--exclude-path-regex")):
            command = [
                Path(sys.executable).with_name("schemathesis"),
                "run",
                f"{server.url}/openapi.json",
                paths,
                "proposals",
            ]
            command += [
                "--checks",
                checks,
                "--seed",
                "1",
                "--max-examples",
                "12",
                "--phases",
                "fuzzing",
                "--no-color",
            ]
            command += ["--suppress-health-check", "all", "--header", f"Authorization: Bearer {token}"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-4000:]


def test_a_decision_is_a_span_under_the_incoming_traceparent(tmp_path):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(
                span for it in sent.resource_spans for scope in it.scope_spans for span in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{collector.server_port}"
        with Served(tmp_path, GATE_TRACING="1", OTEL_EXPORTER_OTLP_ENDPOINT=address, no_proxy="*") as server:
            server.call(
                "bot",
                "POST",
                "/v1/proposals",
                credit(5, text="Secret."),
                {"traceparent": f"00-{trace}-{parent}-01"},
            )
            server.stop()
        collector.shutdown()
    [span] = spans
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("gate answer", trace, parent)
    assert "gate.decision_id" in str(span) and "Secret" not in str(span)
