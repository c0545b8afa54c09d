"""`gate status` over several workers, whose answers here are real reports served from a local server."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from typer.testing import CliRunner

from gate.cli.main import app


@pytest.fixture
def status_of():
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answers[int(self.path.split("/")[1])]).encode())

        def log_message(self, *_):
            pass

    def status_of(*served):
        answers[:] = served
        workers = [f"--worker=127.0.0.1:{server.server_port}/{at}" for at in range(len(served))]
        return CliRunner().invoke(app, ["status", "--json", *workers], catch_exceptions=False)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield status_of
        server.shutdown()


def worker(desk, partition, agent):
    report = desk.gate.status()
    report["agents"] = {agent: report["agents"][agent]}
    return {"partition_count": 2, "not_ready": [], "partitions": {partition: report}}


def test_workers_are_merged_and_the_newer_report_of_a_partition_wins(desk, status_of):
    stale = worker(desk, "0", "bot")
    desk.control("withdraw", agent="bot")
    result = status_of(worker(desk, "0", "bot"), stale, worker(desk, "1", "other-bot"))
    assert (result.exit_code, json.loads(result.stdout)["agents"]) == (0, desk.gate.status()["agents"])


def test_a_worker_that_was_left_out_is_an_error(desk, status_of):
    result = status_of(worker(desk, "0", "bot"))
    assert result.exit_code == 1 and "nothing from partition 1" in result.stderr
    assert list(json.loads(result.stdout)["agents"]) == ["bot"]


def test_different_policies_are_an_error(desk, status_of):
    old = worker(desk, "0", "bot")
    desk.set_policy(audit_rate=0.5)
    result = status_of(old, worker(desk, "1", "other-bot"))
    assert result.exit_code == 1 and "0 has revision 0, 1 has revision 1" in result.stderr


@pytest.mark.parametrize("answer", ["ok", {"partitions": 3}, {"partitions": {"0": {}}}])
def test_another_service_is_not_taken_for_a_worker(status_of, answer):
    result = status_of(answer)
    assert (result.exit_code, result.stdout) == (1, "") and "not a gate worker's" in result.stderr
