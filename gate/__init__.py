"""The gate between an AI agent and the world. Only the names in `__all__` are public."""

from gate.embedded import Gate
from gate.messages.record import Record
from gate.policy.load import PolicyError
from gate.store.sqlite import StoreError

__all__ = ["Gate", "PolicyError", "Record", "StoreError"]
