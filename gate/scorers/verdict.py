"""Reads a judge's verdict from a chat completion. What is unclear is an error, and never a pass."""

import json
import re
from collections.abc import Iterator
from math import exp
from typing import Any

from gate.messages import limits
from gate.messages.jsontext import read_json
from gate.scorers.request import ScorerError

_BARE_VERDICT = 0.95
_MOST_OBJECTS = 100
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "")
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length")
_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_THOUGHT_START = re.compile(rf"[<\[]{_THOUGHT}[>\]]|<\|channel\|>analysis", re.I)
_THOUGHT_END = re.compile(rf"[<\[]/{_THOUGHT}[>\]]|<\|channel\|>final<\|message\|>", re.I)
_CUT_IN_ITS_REASON = re.compile(
    r'(?:```\w*\s*)?\{\s*"verdict"\s*:\s*"(pass|fail)"\s*,\s*"reason"\s*:\s*"((?:[^"\\]|\\.)*+)\\?', re.I
)
_BEFORE_VERDICT = re.compile(r'"verdict"\s*:\s*"', re.I)
_MARKUP = re.compile(r"`+(?:json)?|</?\w+>|<\|\w+\|>", re.I)
_RESERVATION = re.compile(
    r"\b(?:fail\w*|no|not|never|cannot|but|however|actually|wait|would|wrong|example)\b|n['\u2019]t\b|\?",
    re.I,
)


class CutShort(Exception):
    """The judge ran out of tokens before its verdict, as one that thinks first may."""


def read_verdict(response: Any) -> tuple[float, str]:
    """The chance that the verdict is a pass, and the reason. Raises CutShort or ScorerError."""
    try:
        choice = response["choices"][0]
        word, reason = _verdict(choice)
        passes = _chance_of_pass((choice.get("logprobs") or {}).get("content") or [])
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise ScorerError(
            "the judge's reply is no chat completion with a clear verdict of pass or fail"
        ) from None
    if passes is None:
        passes = _BARE_VERDICT if word == "pass" else 1 - _BARE_VERDICT
    passes = max(passes, 0.5) if word == "pass" else min(passes, 0.49)  # never against its own word
    return passes, reason[: limits.RESOURCE_CHARACTERS]


def _verdict(choice: dict[str, Any]) -> tuple[str, str]:
    text, finish = _answer(choice["message"].get("content")), (choice.get("finish_reason") or "").lower()
    if finish in _OUT_OF_TOKENS:
        if cut := _CUT_IN_ITS_REASON.fullmatch(text):
            return cut[1].lower(), cut[2]
        raise CutShort
    if finish not in _FINISHED or choice["message"].get("refusal"):
        raise ValueError
    found = [it for it in _objects(text) if "verdict" in it[0]]
    (word,) = {fields["verdict"].strip().lower() for fields, _, _ in found}
    fields, start, end = found[-1]
    if word != "fail" and not (word == "pass" and _is_its_own_word(text[:start], text[end:])):
        raise ValueError
    return word, str(fields.get("reason") or "")


def _answer(content: Any) -> str:
    """Without the thought before it, in which the judge may try out either verdict."""
    if isinstance(content, list):
        content = "".join(it["text"] for it in content if it["type"] == "text")
    text: str = (content or "").strip()
    # Some chat templates open the thought in the prompt, so that only its end is seen.
    if not text.startswith(("{", "`")) and (end := _THOUGHT_END.search(text)):
        return text[end.end() :].strip()
    return "" if _THOUGHT_START.match(text) else text


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """The outermost JSON objects, with keys in lower case, and where each starts and ends."""
    end = 0
    for _ in range(_MOST_OBJECTS):
        if (start := text.find("{", end)) < 0:
            return
        try:
            end = json.JSONDecoder(strict=False).raw_decode(text, start)[1]
        except ValueError:
            if text[start + 1 :].lstrip().startswith('"'):
                raise  # a broken object, of which the verdict may be a part
            end = start + 1
            continue
        given = read_json(" ".join(text[start:end].split()).encode())[0]
        if len(fields := {name.lower(): it for name, it in given.items()}) < len(given):
            raise ValueError
        yield fields, start, end
    raise ValueError


def _is_its_own_word(before: str, after: str) -> bool:
    """A judge may quote a pass, from the proposal or as an example, or take one back."""
    if _THOUGHT_START.search(before) or _THOUGHT_END.search(after):
        return False
    is_fenced = before.rstrip().lower().endswith(("```", "```json"))
    before, after = (_MARKUP.sub("", it).strip(" \t\r") for it in (before, after))
    stands_apart = (not before or before[-1] in "\n:.!") and (not after or after[0] == "\n")
    lead_in = re.split(r"[.!\n]", before.strip().rstrip(".!"))[-1]
    return (
        stands_apart
        and (is_fenced or not before.strip() or not after.strip())
        and not re.search(r"\bfail", before, re.I)
        and not _RESERVATION.search(f"{lead_in} {after}")
    )


def _chance_of_pass(tokens: list[dict[str, Any]]) -> float | None:
    """From the token at which the last verdict's word begins. Earlier ones belong to the thought."""
    said = "".join(it["token"] for it in tokens)
    start, at = max((it.end() for it in _BEFORE_VERDICT.finditer(said)), default=len(said)), 0
    for token in tokens:
        if at + len(token["token"]) > start:
            break
        at += len(token["token"])
    else:
        return None
    chances = {"pass": 0.0, "fail": 0.0}
    rivals = {it["token"]: it["logprob"] for it in (*(token.get("top_logprobs") or ()), token)}
    for text, logprob in rivals.items():
        begun = text[start - at :].lower().strip('", ')
        for word in chances:
            if begun and word.startswith(begun) and logprob is not None:
                chances[word] += exp(min(float(logprob), 0.0))
    total = sum(chances.values())
    if not all(chances.values()):  # the other word is not among the likeliest: give it all the rest
        return min(chances["pass"], 1.0) or max(1 - chances["fail"], 0.0) if total else None
    return chances["pass"] / total
