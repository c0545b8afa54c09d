"""Gates an agent's final answer, and gives what may go out in its place."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from gate.client.blocking import Client
from gate.client.messages import Decision, Declined, Proposal
from gate.client.tools import ToolGate
from gate.messages.inputs import GUARDED
from gate.transport.errors import ClientError

WITHHELD = "I cannot give you my answer, because it did not pass review."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnswerGate:
    gate: ToolGate
    withheld: str

    @classmethod
    def of(cls, gate: ToolGate, answers: bool | str) -> "AnswerGate | None":
        """`answers` may be the text that stands in for an answer that is not released."""
        return None if answers is False else cls(gate, WITHHELD if answers is True else answers)

    def text(self, text: str, context: Any, **seen: Any) -> str:
        try:
            return self._shown(self._decide(text, context, seen)) if text.strip() else text
        except ClientError as error:
            return self._shown(error)

    async def text_async(self, text: str, context: Any, **seen: Any) -> str:
        try:
            return self._shown(await self._decide_async(text, context, seen)) if text.strip() else text
        except ClientError as error:
            return self._shown(error)

    def require(self, output: Any, context: Any, **seen: Any) -> None:
        """For a structured answer, which no sentence can stand in for. Raises a `ClientError`."""
        text = _as_prose(output)
        _require_unchanged(self._decide(text, context, seen), text)

    async def require_async(self, output: Any, context: Any, **seen: Any) -> None:
        text = _as_prose(output)
        _require_unchanged(await self._decide_async(text, context, seen), text)

    def _proposal(self, text: str, context: Any, seen: dict[str, Any]) -> Proposal:
        fields = self.gate.fields(context, seen)
        metadata = {**(fields.get("metadata") or {}), GUARDED: True}  # no executor is to send it as well
        plain = "".join(text)  # LangChain's is a subclass, which the encoder refuses
        return cast(Proposal, fields | {"text": plain, "metadata": metadata})

    def _decide(self, text: str, context: Any, seen: dict[str, Any]) -> Decision:
        if not isinstance(client := self.gate.client, Client):
            raise TypeError("an AsyncClient gates async runs; Client gates both kinds")
        return client.decide(timeout=self.gate.timeout, **self._proposal(text, context, seen))

    async def _decide_async(self, text: str, context: Any, seen: dict[str, Any]) -> Decision:
        client, proposal = self.gate.client, self._proposal(text, context, seen)
        if isinstance(client, Client):
            return await client._call(
                client._inner.decide(timeout=self.gate.timeout, **proposal)
            ).wait_async()
        return await client.decide(timeout=self.gate.timeout, **proposal)

    def _shown(self, ending: Decision | ClientError) -> str:
        if isinstance(ending, Decision) and ending.is_released and ending.text is not None:
            return ending.text
        _log.warning("an answer was withheld: %s", ending.reason if isinstance(ending, Decision) else ending)
        return self.withheld


def as_data(text: str) -> Any:
    """A structured answer as the model wrote it. The framework will refuse one that is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _require_unchanged(decision: Decision, text: str) -> None:
    if not decision.is_released:
        raise Declined(f"the answer was declined ({decision.reason})", decision)
    if decision.text != text:
        raise Declined("the answer was changed, and a structured answer cannot take an edit", decision)


def _as_prose(output: Any) -> str:
    """One value a line. As JSON, its sentences would be quotations, which the monitors leave alone."""
    return "\n".join(_lines(output, "")) or "(empty)"


def _lines(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
            yield from _lines(item, f"{path}.{name}" if path else str(name))
    else:
        yield f"- {path or 'answer'}: {value}"
