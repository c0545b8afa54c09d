"""Propose, serve a route and review, on Kafka, over HTTP or embedded. Only `__all__` is public."""

from gate.client.adapters import from_anthropic, from_mcp, from_openai
from gate.client.asynchronous import AsyncClient
from gate.client.blocking import Client
from gate.client.checker import llm_checker
from gate.client.messages import Decision, Declined, Failed, Pending, Proposal
from gate.self_model import SelfModel, self_assessment_schema, self_model_prompt
from gate.transport.errors import ClientError, Refused, Undecided

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "Decision",
    "Declined",
    "Failed",
    "Pending",
    "Proposal",
    "Refused",
    "SelfModel",
    "Undecided",
    "from_anthropic",
    "from_mcp",
    "from_openai",
    "llm_checker",
    "self_assessment_schema",
    "self_model_prompt",
]
