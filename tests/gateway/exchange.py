"""The two posts that LiteLLM makes for one call, with the settings that we ship."""

import uuid

import yaml

from gate.server.api.gateway.guardrail import PATH
from tests.gateway.litellm import EXAMPLES
from tests.gateway.shop import ASKING
from tests.support.kafka import wait_until

PASS = {"action": "NONE"}
HOLDING, WATCHING = (
    yaml.safe_load((EXAMPLES / it).read_text())["guardrails"][0]["litellm_params"][
        "additional_provider_specific_params"
    ]
    for it in ("gate.yaml", "shadow.yaml")
)


class Exchange:
    def __init__(self, servers, settings=HOLDING, who="bot", **fields):
        self.servers, self.who, self.id = servers, who, uuid.uuid4().hex
        self.fields = {
            "litellm_call_id": self.id,
            "litellm_trace_id": self.id,
            "model": "m-1",
            "request_data": {"user_api_key_hash": "key-1"},
            "additional_provider_specific_params": settings,
        } | fields

    def post(self, server, **fields):
        reply = server.call(None, "POST", PATH, self.fields | fields, {"x-api-key": server.tokens[self.who]})
        assert reply.status == 200, reply
        return reply.body

    def request(self, messages=ASKING, **fields):
        return self.post(self.servers[0], input_type="request", structured_messages=messages, **fields)

    def response(self, *calls, text=None):
        return self.post(
            self.servers[1], input_type="response", tool_calls=calls, texts=[text] if text else []
        )

    def both(self, *calls, messages=ASKING, text=None):
        assert self.request(messages) == PASS
        return self.response(*calls, text=text)

    def receipts(self, kind):
        """Of the thread that this exchange began."""
        found = self.servers[0].call("first", "GET", "/v1/receipts").body["receipts"]
        ours = {it["proposal_id"] for it in found if it.get("thread") == self.id}
        return [it for it in found if it["kind"] == kind and it["proposal_id"] in ours]

    def effects(self):
        return [it["status"] for it in wait_until(lambda: self.receipts("effect"), "an effect")]
