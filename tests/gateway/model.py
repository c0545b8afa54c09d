"""A scripted model with OpenAI's chat completions API, on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PIECE_CHARACTERS = 6


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}


class Model(ThreadingHTTPServer):
    """Gives `reply`, an assistant's message, to every request. A stream ends only on `may_finish`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.may_finish = threading.Event()
        self.says("Hello.")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def says(self, text=None, *calls, has_end=True):
        self.reply = {"role": "assistant", "content": text} | ({"tool_calls": list(calls)} if calls else {})
        self.has_end = has_end
        self.requests.clear()
        self.may_finish.set()


def _pieces(text):
    return [text[at : at + _PIECE_CHARACTERS] for at in range(0, len(text), _PIECE_CHARACTERS)]


def _deltas(reply):
    yield {"role": "assistant"}
    yield from ({"content": it} for it in _pieces(reply["content"] or ""))
    for index, it in enumerate(reply.get("tool_calls", ())):
        yield {"tool_calls": [it | {"index": index, "function": it["function"] | {"arguments": ""}}]}
        for piece in _pieces(it["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        model, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(request)
        reply, head = model.reply, {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": "scripted"}
        finish = "tool_calls" if "tool_calls" in reply else "stop"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            choices = [{"index": 0, "message": reply, "finish_reason": finish}]
            whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}
            self.wfile.write(json.dumps(whole).encode())
            return

        def send(delta, reason=None):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            chunk = head | {"object": "chat.completion.chunk", "choices": choices}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        for delta in _deltas(reply):
            send(delta)
        model.may_finish.wait(60)
        if model.has_end:
            send({}, finish)
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass
