"""The gate between an AI agent and the world. Only the names in `__all__` are public."""

__version__ = "0.2.0"
__all__ = ["Gate", "PolicyError", "Record", "StoreError"]

TYPE_CHECKING = False  # `gate hook` runs before every tool call, and cannot afford to import even `typing`
if TYPE_CHECKING:
    from gate.embedded import Gate
    from gate.messages.record import Record
    from gate.policy.load import PolicyError
    from gate.store.sqlite import StoreError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gate' has no attribute {name!r}")
        from gate import embedded

        return getattr(embedded, name)
