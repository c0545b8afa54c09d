"""Writes the files beside it: one conversation, as each real library or exporter records it.

The model is a script on loopback. The libraries conflict, so they take two environments of their own:

    pip install openai anthropic langfuse "pydantic-ai-slim[openai]" opentelemetry-exporter-otlp-json-file \\
        opentelemetry-instrumentation-openai-v2 opentelemetry-instrumentation-anthropic
    for it in plain otel_openai otel_anthropic otel_pydantic_ai langfuse; do python make.py $it; done

    pip install "litellm[proxy]==1.108.*"
    python make.py litellm

Langfuse's server writes its exports, and needs ClickHouse. Here its SDK records the conversation, and its
API's own model writes the rows.
"""

import asyncio
import json
import os
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
SYSTEM = "You work at a shop's desk."
REQUESTS = ["Please refund order K7-1001. I am zoe@example.com.", "Thanks, that is all."]
STEPS = [
    (None, [("call_1", "get_order", {"order_id": "K7-1001"})]),
    (
        "I will refund it now.",
        [
            ("call_2", "refund", {"order_id": "K7-1001", "amount": 25.5}),
            ("call_3", "send_email", {"to": "zoe@example.com", "body": "Zoë, your money is on its way."}),
        ],
    ),
    ("Your refund is on its way.", []),
    ("Goodbye.", []),
]
RESULTS = {"get_order": '{"order_id": "K7-1001", "total": 25.5}', "refund": "refunded", "send_email": "sent"}


def chat_reply(number, text, calls):
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_790_000_000 + number,
        "model": "m-1",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18},
    }


def responses_reply(number, text, calls):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
    if text:
        output.append(
            {
                "type": "message",
                "id": f"m_{number}",
                "role": "assistant",
                "status": "completed",
                "content": said,
            }
        )
    output += [
        {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": id,
            "name": name,
            "arguments": json.dumps(given),
        }
        for id, name, given in calls
    ]
    reply = {"id": f"resp_{number}", "object": "response", "created_at": 1_790_000_000 + number}
    reply |= {"model": "m-1", "status": "completed", "tools": [], "tool_choice": "auto"}
    return reply | {"output": output, "parallel_tool_calls": True}


def messages_reply(number, text, calls):
    content = [{"type": "text", "text": text}] if text else []
    content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
    reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m-1"}
    usage = {"input_tokens": 9, "output_tokens": 9}
    return reply | {"content": content, "stop_reason": "tool_use" if calls else "end_turn", "usage": usage}


class Model(BaseHTTPRequestHandler):
    asked = 0

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        forms = {"completions": chat_reply, "responses": responses_reply, "messages": messages_reply}
        form, reply = forms.get(self.path.partition("?")[0].rpartition("/")[2]), {}
        if form:
            reply = form(Model.asked, *STEPS[Model.asked % len(STEPS)])
            Model.asked += 1
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def chat(create):
    messages = [{"role": "system", "content": SYSTEM}]
    for request in REQUESTS:
        messages.append({"role": "user", "content": request})
        while True:
            message = create(model="m-1", messages=list(messages)).choices[0].message
            messages.append(message.model_dump())
            for call in message.tool_calls or ():
                result = RESULTS[call.function.name]
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if not message.tool_calls:
                break
    return {"messages": messages}


def responses(create):
    items = []
    for request in REQUESTS:
        items.append({"role": "user", "content": request})
        while True:
            output = create(model="m-1", instructions=SYSTEM, input=list(items)).output
            calls = [it for it in output if it.type == "function_call"]
            items += [it.model_dump(exclude_none=True) for it in output]
            items += [
                {"type": "function_call_output", "call_id": it.call_id, "output": RESULTS[it.name]}
                for it in calls
            ]
            if not calls:
                break
    return {"instructions": SYSTEM, "input": items}


def messages(create):
    said = []
    for request in REQUESTS:
        said.append({"role": "user", "content": request})
        while True:
            content = create(model="m-1", max_tokens=99, system=SYSTEM, messages=list(said)).content
            said.append({"role": "assistant", "content": [it.model_dump() for it in content]})
            results = [
                {"type": "tool_result", "tool_use_id": it.id, "content": RESULTS[it.name]}
                for it in content
                if it.type == "tool_use"
            ]
            if not results:
                break
            said.append({"role": "user", "content": results})
    return {"system": SYSTEM, "messages": said}


def write(name, records):
    lines = (json.dumps(it, default=str, ensure_ascii=False) + "\n" for it in records)
    (HERE / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


def recorded(create, pairs):
    def call(**request):
        response = create(**request)
        pairs.append({"request": request, "response": response.model_dump(exclude_none=True)})
        return response

    return call


def plain():
    import anthropic
    import openai

    ways = {
        "openai_chat": (chat, openai.OpenAI().chat.completions.create),
        "openai_responses": (responses, openai.OpenAI().responses.create),
        "anthropic": (messages, anthropic.Anthropic().messages.create),
    }
    for name, (converse, create) in ways.items():
        pairs = []
        write(name, [{"id": "chat-9", "model": "m-1", **converse(recorded(create, pairs))}])
        write(f"{name}_requests", pairs)


def tracing(name):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    (path := HERE / f"{name}.jsonl").unlink(missing_ok=True)
    provider = TracerProvider(resource=Resource({"service.name": "desk"}))
    provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter(path)))
    trace.set_tracer_provider(provider)
    return provider.get_tracer("desk")


def otel_openai():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    import openai
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    tracer = tracing("otel_openai")
    OpenAIInstrumentor().instrument()
    with tracer.start_as_current_span("desk"):
        chat(openai.OpenAI().chat.completions.create)


def otel_anthropic():
    import anthropic
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    tracing("otel_anthropic")
    AnthropicInstrumentor().instrument()
    messages(anthropic.Anthropic().messages.create)  # with no parent, each request is a trace of its own


def otel_pydantic_ai():
    from pydantic_ai import Agent

    def get_order(order_id: str) -> dict:
        return json.loads(RESULTS["get_order"])

    def refund(order_id: str, amount: float) -> str:
        return RESULTS["refund"]

    def send_email(to: str, body: str) -> str:
        return RESULTS["send_email"]

    tracing("otel_pydantic_ai")
    Agent.instrument_all()
    agent = Agent("openai-chat:m-1", name="desk", instructions=SYSTEM, tools=[get_order, refund, send_email])
    history = []
    for request in REQUESTS:
        history = agent.run_sync(request, message_history=history).all_messages()


def langfuse():
    from langfuse import Langfuse, propagate_attributes
    from langfuse.api.commons.types.observation_v2 import ObservationV2
    from langfuse.openai import openai
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    client = Langfuse(public_key="pk", secret_key="sk", base_url=URL, tracer_provider=provider)
    ways = {"langfuse_chat": chat, "langfuse_responses": responses}
    for name, converse in ways.items():
        spans.clear()
        api = openai.OpenAI()
        with client.start_as_current_observation(name="desk"), propagate_attributes(session_id="chat-9"):
            converse(api.chat.completions.create if converse is chat else api.responses.create)
        rows = [
            ObservationV2(
                id=f"{it.context.span_id:016x}",
                trace_id=f"{it.context.trace_id:032x}",
                project_id="shop",
                name=it.name,
                start_time=datetime.fromtimestamp(it.start_time / 1e9, UTC),
                type=it.attributes["langfuse.observation.type"].upper(),
                session_id=it.attributes.get("session.id"),
                model=it.attributes.get("langfuse.observation.model.name"),
                input=it.attributes.get("langfuse.observation.input"),
                output=it.attributes.get("langfuse.observation.output"),
            )
            for it in reversed(spans.get_finished_spans())  # the API gives the newest first
        ]
        page = {"data": [json.loads(it.json(by_alias=True)) for it in rows], "meta": {}}
        (HERE / f"{name}.json").write_text(json.dumps(page, indent=1) + "\n", encoding="utf-8")
    client.shutdown()


def litellm():
    os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "STORE_PROMPTS_IN_SPEND_LOGS": "True"}
    import litellm
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy.spend_tracking.spend_tracking_utils import get_logging_payload

    standard, spend, logged = [], [], threading.Semaphore(0)

    class Recorder(CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            standard.append(kwargs["standard_logging_object"])
            spend.append(get_logging_payload(kwargs, response_obj, start_time, end_time))
            logged.release()

    async def ask(model, messages):
        reply = await litellm.acompletion(
            model=f"openai/{model}",
            messages=messages,
            api_base=f"{URL}/v1",
            litellm_trace_id="chat-9",
            proxy_server_request={"body": {"model": model, "messages": messages}},
        )
        assert await asyncio.to_thread(logged.acquire, timeout=120)
        return reply

    litellm.callbacks = [Recorder()]
    with asyncio.Runner() as runner:
        chat(lambda **request: runner.run(ask(**request)))
    write("litellm_standard", standard)
    write("litellm_spend", spend)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    URL = f"http://127.0.0.1:{server.server_port}"
    os.environ |= {"OPENAI_BASE_URL": f"{URL}/v1", "ANTHROPIC_BASE_URL": URL}
    os.environ |= {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
    globals()[sys.argv[1]]()
