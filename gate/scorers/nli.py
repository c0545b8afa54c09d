"""A natural language inference model. The only module that imports torch, and only when a model is loaded."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gate.extras import install_command
from gate.scorers.request import ScorerError

_MOST_TOKENS = 512
_SPECIAL_TOKENS = 16  # separators, and room for a cut piece that tokenises a little longer on its own
_BATCH_TOKENS = 1_024  # small, as the deadline is only looked at between batches


class Inference(NamedTuple):
    """The probabilities that a premise entails, and that it contradicts, a hypothesis."""

    entailment: float
    contradiction: float


def label_positions(labels: Mapping[int, str]) -> tuple[int, int | None]:
    """Where entailment and contradiction are among the outputs. Models differ, and some lack the second."""
    positions = {label.casefold(): int(position) for position, label in labels.items()}
    entailment = next((at for label, at in positions.items() if label.startswith("entail")), None)
    if entailment is None or len(positions) < 2:
        raise ScorerError(f"it is no entailment model: its config's labels are {', '.join(labels.values())}")
    return entailment, next((at for label, at in positions.items() if label.startswith("contradict")), None)


class NliModel:
    """For one thread at a time."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        try:
            import torch
            from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
        except ImportError as error:
            raise ScorerError(f"{error}; run: {install_command('entailment')}") from None
        source = {"revision": revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(name, **source)
        self._entailment, self._contradiction = label_positions(config.id2label)
        self._tokenizer = AutoTokenizer.from_pretrained(name, **source)
        # Safetensors only, as other weights are pickles. Half precision is slow on most CPUs.
        model = AutoModelForSequenceClassification.from_pretrained(name, use_safetensors=True, **source)
        self._model = model.float().to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._most_tokens: int = min(self._tokenizer.model_max_length, _MOST_TOKENS)
        self.claim_tokens = (self._most_tokens - _SPECIAL_TOKENS) // 3
        self.passage_tokens = self._most_tokens - _SPECIAL_TOKENS - self.claim_tokens

    def cut(self, text: str, tokens: int) -> list[str]:
        """The whole text in pieces of at most so many tokens. They overlap, to keep a sentence whole."""
        text = self._as_text(text)
        spans = self._tokenizer(
            text,
            add_special_tokens=False,
            return_offsets_mapping=True,
            verbose=False,
        )["offset_mapping"]
        if len(spans) <= tokens:
            return [text]
        starts = [*range(0, len(spans) - tokens, tokens * 3 // 4), len(spans) - tokens]
        return [text[spans[start][0] : spans[start + tokens - 1][1]] for start in starts]

    def judge(self, pairs: Sequence[tuple[str, str]], deadline: float) -> list[Inference]:
        """A verdict for each premise and hypothesis. Raises TimeoutError past the monotonic `deadline`."""
        if not pairs:
            return []
        encoded = self._tokenizer(
            [self._as_text(premise) for premise, _ in pairs],
            [self._as_text(hypothesis) for _, hypothesis in pairs],
            truncation=True,
            max_length=self._most_tokens,
        )
        lengths = [len(ids) for ids in encoded["input_ids"]]
        waiting = sorted(range(len(pairs)), key=lengths.__getitem__, reverse=True)  # like lengths pad least
        verdicts: dict[int, Inference] = {}
        while waiting:
            if time.monotonic() > deadline:
                raise TimeoutError
            size = max(1, _BATCH_TOKENS // lengths[waiting[0]])
            batch, waiting = waiting[:size], waiting[size:]
            inputs = {field: [values[at] for at in batch] for field, values in encoded.items()}
            verdicts.update(zip(batch, self._run(inputs), strict=True))
        return [verdicts[at] for at in range(len(pairs))]

    def _as_text(self, text: str) -> str:
        """Break up a "[SEP]" in somebody's text, which the model would take for the end of the premise."""
        for token in self._tokenizer.all_special_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _run(self, inputs: dict[str, list[list[int]]]) -> list[Inference]:
        import torch

        padded = self._tokenizer.pad(inputs, return_tensors="pt").to(self._model.device)
        with torch.inference_mode():
            rows = self._model(**padded).logits.softmax(-1).tolist()
        against = self._contradiction
        return [Inference(row[self._entailment], 0.0 if against is None else row[against]) for row in rows]
