"""What LiteLLM posts, and whether its settings let the gate hold a response back."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec

from gate.server.api.errors import ApiError

_GUIDE = "See docs/guides/gateway.md"
_MARGIN_SECONDS = 5.0


def well_within(timeout: float) -> float:
    """So that whoever waits that long is still there to be told."""
    return timeout - min(timeout / 4, _MARGIN_SECONDS)


class Blocked(Exception):
    """Its text goes to LiteLLM's client, in place of the response."""


class Settings(msgspec.Struct):
    """LiteLLM sends none of its settings, so its file gives the same YAML block to itself and to the gate.

    The defaults are LiteLLM's.
    """

    mode: str | list[str] | dict[str, Any] = ""
    streaming_buffer_until_moderated: bool = False
    streaming_end_of_stream_only: bool = False
    streaming_transform_mode: str = "block_only"
    mask_response_content: bool = False
    stream_scope: str | dict[str, str] = "both"
    unreachable_fallback: str = "fail_closed"
    fail_on_error: bool = True
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None
    ungated_models: list[str] = []
    ungated_tools: list[str] = []

    def lacks(self) -> list[str]:
        """What must be set before a block keeps the whole response from the client."""
        needs = {
            "mode: [pre_call, post_call]": sorted(self.mode) == ["post_call", "pre_call"],
            "streaming_buffer_until_moderated: true": self.streaming_buffer_until_moderated,
            "streaming_transform_mode: block_only": self.streaming_transform_mode == "block_only",
            "mask_response_content: false": not self.mask_response_content,
            "stream_scope: both": self.stream_scope == "both",
            "unreachable_fallback: fail_closed": self.unreachable_fallback == "fail_closed",
            "fail_on_error: true": self.fail_on_error,
            "a timeout": self.timeout is not None,
        }
        return [setting for setting, is_met in needs.items() if not is_met]

    def advice(self) -> str:
        return (
            "The gate lets no call through, as LiteLLM could pass on what it holds back. In LiteLLM's "
            "configuration, the guardrail and its additional_provider_specific_params both need "
            f"{'; '.join(self.lacks())}. Only an agent that is known to be in shadow mode can do without. "
            f"{_GUIDE}."
        )

    @property
    def posts_whole_streams(self) -> bool:
        return self.streaming_buffer_until_moderated or self.streaming_end_of_stream_only

    @property
    def wait_seconds(self) -> float:
        return well_within(self.timeout or _MARGIN_SECONDS)


class Sender(msgspec.Struct):
    user_api_key_hash: str | None = None
    user_api_key_end_user_id: str | None = None


class Tool(msgspec.Struct):
    type: str | None = None


class Post(msgspec.Struct):
    input_type: Literal["request", "response"]
    litellm_call_id: str | None = None
    litellm_trace_id: str | None = None
    structured_messages: list[dict[str, Any]] | None = None
    texts: list[str] | None = None
    tools: list[Tool] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    model: str | None = None
    request_headers: dict[str, str] | None = None
    request_data: Sender | None = None
    additional_provider_specific_params: Settings | None = None

    @property
    def settings(self) -> Settings:
        return self.additional_provider_specific_params or Settings()

    @property
    def sender(self) -> Sender:
        return self.request_data or Sender()

    @property
    def client_seconds(self) -> float | None:
        """How long the client waits, which OpenAI's and Anthropic's SDKs say."""
        headers = {name.lower(): it for name, it in (self.request_headers or {}).items()}
        with suppress(ValueError):
            if 0 < (seconds := float(headers.get("x-stainless-read-timeout", ""))) < math.inf:
                return seconds
        return None

    @property
    def is_ungated(self) -> bool:
        return self.model in self.settings.ungated_models

    def require_visible_calls(self) -> None:
        """LiteLLM shows a guardrail only calls of functions, and only on its endpoints for conversations."""
        if not self.structured_messages:
            raise Blocked(
                "The gate sees no conversation on this endpoint, so it would see no tool call. If the model "
                f"makes none, as for embeddings, list it in the guardrail's ungated_models. {_GUIDE}."
            )
        for tool in self.tools or ():
            if tool.type != "function" and tool.type not in self.settings.ungated_tools:
                raise Blocked(
                    f"The gate cannot hold back a tool of the type {str(tool.type)[:100]!r}. Offer it as a "
                    f"function, or list that type in the guardrail's ungated_tools. {_GUIDE}."
                )


_decode = msgspec.json.Decoder(Post).decode


def read_post(body: bytes) -> Post:
    try:
        return _decode(body)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"the body is not a post of LiteLLM's generic guardrail: {error}") from None
